from . import drawing as drawing
from . import exchange as exchange
from . import formats as formats
from . import sketching as sketching
from . import transforms as transforms
from .errors import DataError as DataError
from .errors import Error as Error
from .errors import LimitError as LimitError
from .errors import SpecError as SpecError
from .fitting import Entries as Entries
from .fitting import Loss as Loss
from .fitting import Samples as Samples
from .fitting import fit as fit
from .formats import from_einsum as from_einsum
from .formats import to_einsum as to_einsum
from .ir import Network as Network
from .model import Model as Model
from .model import load_model as load_model
from .runtime import Program as Program
from .runtime import compile as compile
from .runtime import einsum as einsum
from .runtime import random_arrays as random_arrays
from .search import search as search
from .sketching import RandomProjection as RandomProjection
from .syntax import load as load
from .syntax import parse as parse

__version__: str
