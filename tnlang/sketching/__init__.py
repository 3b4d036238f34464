"""Random projections of arrays and networks, their variance, and solvers built on them."""

from tnlang.sketching.projection import RandomProjection, choose_k
from tnlang.sketching.solvers import least_squares, randomized_svd

__all__ = ["RandomProjection", "choose_k", "least_squares", "randomized_svd"]
