from . import drawing as drawing
from . import exchange as exchange
from . import formats as formats
from . import sketching as sketching
from . import transforms as transforms
from .errors import DataError as DataError
from .errors import Error as Error
from .errors import LimitError as LimitError
from .errors import SpecError as SpecError
from .formats import from_einsum as from_einsum
from .formats import to_einsum as to_einsum
from .ir import Network as Network
from .learning import Entries as Entries
from .learning import Loss as Loss
from .learning import Model as Model
from .learning import Samples as Samples
from .learning import fit as fit
from .learning import load_model as load_model
from .learning.search import search as search
from .runtime import Program as Program
from .runtime import compile as compile
from .runtime import einsum as einsum
from .runtime import random_arrays as random_arrays
from .sketching import RandomProjection as RandomProjection
from .syntax import load as load
from .syntax import parse as parse

__version__: str
