"""Fitting networks to data: loops that alternate transforms and compiled kernels."""

from tnlang.fitting.fitting import fit
from tnlang.fitting.given import Entries, Loss, Samples

__all__ = ["Entries", "Loss", "Samples", "fit"]
