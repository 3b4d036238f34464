"""Fitting networks to data: loops that alternate transforms and compiled kernels."""

from tnlang.fitting.data.factored_samples import product_features
from tnlang.fitting.fit import fit
from tnlang.fitting.targets import Entries, Function, Loss, Samples

__all__ = ["Entries", "Function", "Loss", "Samples", "fit", "product_features"]
