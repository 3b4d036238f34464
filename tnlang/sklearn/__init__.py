"""Estimators for scikit-learn. They need the `sklearn` extra.

A sample may be a tensor, or a row that holds one flattened, as a `Pipeline` passes it on.
"""

from tnlang.extras import needs_extra

with needs_extra("sklearn"):
    from tnlang.sklearn.estimators import TensorNetworkClassifier, TensorNetworkRegressor
    from tnlang.sklearn.projection import TensorizedRandomProjection

__all__ = ["TensorNetworkClassifier", "TensorNetworkRegressor", "TensorizedRandomProjection"]
