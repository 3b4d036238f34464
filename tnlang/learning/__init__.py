"""Fitting networks to data: loops that alternate transforms and compiled kernels."""

from tnlang.learning.data import Entries, Loss, Samples
from tnlang.learning.fitting import fit
from tnlang.learning.model import Model, load_model

__all__ = ["Entries", "Loss", "Model", "Samples", "fit", "load_model"]
