"""Estimators for scikit-learn. They need the `sklearn` extra.

A sample may be a tensor, or a row that holds one flattened, as a `Pipeline` passes it on.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tnlang.errors import DataError
from tnlang.extras import needs_extra
from tnlang.fitting import Samples, fit
from tnlang.ir import Network
from tnlang.search import search
from tnlang.sketching import RandomProjection
from tnlang.syntax import NetworkLike, as_network, parse

with needs_extra("sklearn"):
    from sklearn.base import (
        BaseEstimator,
        ClassNamePrefixFeaturesOutMixin,
        MultiOutputMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["TensorNetworkRegressor", "TensorizedRandomProjection"]


class TensorNetworkRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least squares with a weight that is a tensor network, given or searched for.

    `network` is a network or the path of a spec, whose leading axes take the features and whose
    others take the targets; `overrides` replaces its `let`, `dim` and `rank` values by name. It is
    fitted as it is, unless a `method` or a `budget` asks for a search that starts from it. With no
    network, the search starts afresh on samples of shape `input_shape`, by default that of `X[0]`.
    `tol` and `time_limit` are as in `tn.fit` and `tn.search`.

    Fitting sets `model_`, `intercept_` and `coef_`, which is the dense weight.
    """

    def __init__(
        self,
        network: NetworkLike | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        input_shape: Sequence[int] | None = None,
        fit_intercept: bool = True,
        method: str | None = None,
        budget: int | None = None,
        tol: float | None = None,
        time_limit: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.network = network
        self.overrides = overrides
        self.input_shape = input_shape
        self.fit_intercept = fit_intercept
        self.method = method
        self.budget = budget
        self.tol = tol
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, self._sample_shape = _as_rows(X)
        features, targets = validate_data(
            self, rows, y, dtype=np.float64, multi_output=True, y_numeric=True
        )
        self._target_shape = targets.shape[1:]
        net = self._network()
        self._feature_axes, target_axes = self._axes(net)
        # Centring takes the intercept out of the problem, whatever the weight's structure.
        mean_features = features.mean(axis=0) * self.fit_intercept
        mean_targets = targets.mean(axis=0) * self.fit_intercept
        samples = Samples(
            (features - mean_features).reshape(-1, *self._feature_axes),
            (targets - mean_targets).reshape(-1, *target_axes),
        )
        options: Any = {
            "tol": self.tol,
            "time_limit": self.time_limit,
            "seed": _seed(self.random_state),
        }
        if net is not None and self.method is None and self.budget is None:
            self.model_ = fit(samples, net, **options)
        else:
            method: Any = self.method or "auto"
            self.model_ = search(samples, net, method=method, budget=self.budget, **options)
        self.intercept_ = mean_targets - self._weighted(mean_features[None])[0]
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        return self._weighted(_rows_like_fitted(self, X)) + self.intercept_

    @property
    def coef_(self) -> NDArray[Any]:
        """As in `LinearRegression`: of shape (n_features,), or (n_targets, n_features)."""
        check_is_fitted(self)
        return self.model_.to_dense().reshape(self.n_features_in_, *self._target_shape).T

    def _weighted(self, rows: NDArray[Any]) -> NDArray[Any]:
        samples = rows.reshape(-1, *self._feature_axes)
        return self.model_.predict(samples).reshape(-1, *self._target_shape)

    def _network(self) -> Network | None:
        if self.network is None:
            if self.overrides:
                raise DataError("overrides need a network to apply to")
            return None
        net = as_network(self.network)
        return parse(net.source or str(net), **self.overrides) if self.overrides else net

    def _axes(self, net: Network | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shapes that a sample and its targets take, to meet the network's axes."""
        if net is None or net.open_dims or self.input_shape is not None:
            return _input_shape(self.input_shape, self._sample_shape), self._target_shape
        sizes = self.n_features_in_, math.prod(self._target_shape)
        for split in range(1, len(net.shape) + 1):
            axes = net.shape[:split], net.shape[split:]
            if tuple(map(math.prod, axes)) == sizes and _regroups(axes[0], self._sample_shape):
                return axes
        raise DataError(
            f"the network has shape {net.shape}, which does not split into "
            f"features of shape {self._sample_shape} followed by {sizes[1]} target(s)"
        )


class TensorizedRandomProjection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Project each sample to `n_components` numbers with a random network, nearly keeping lengths.

    Samples are read as tensors of shape `input_shape`, by default that of `X[0]`. `kind`, `rank`
    and `cores` are as in `tn.RandomProjection`, which fitting stores as `projection_`.
    """

    def __init__(
        self,
        n_components: int = 100,
        *,
        input_shape: Sequence[int] | None = None,
        kind: str | NetworkLike = "tt",
        rank: int | None = None,
        cores: Literal["normal", "rademacher"] = "normal",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components = n_components
        self.input_shape = input_shape
        self.kind = kind
        self.rank = rank
        self.cores = cores
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows, self._sample_shape = _as_rows(X)
        validate_data(self, rows)
        self.projection_ = RandomProjection(
            _input_shape(self.input_shape, self._sample_shape),
            k=self.n_components,
            kind=self.kind,
            rank=self.rank,
            cores=self.cores,
            seed=_seed(self.random_state),
        )
        self._n_features_out = self.n_components
        return self

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        rows = _rows_like_fitted(self, X)
        return self.projection_(rows.reshape(-1, *self.projection_.shape))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _as_rows(X: Any) -> tuple[Any, tuple[int, ...]]:
    """Flatten samples that are tensors. A table stays as it is, with its column names."""
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    rows = np.reshape(X, (shape[0], math.prod(shape[1:]))) if len(shape) > 2 else X
    return rows, tuple(shape[1:])


def _rows_like_fitted(estimator: Any, X: ArrayLike) -> NDArray[Any]:
    check_is_fitted(estimator)
    rows, shape = _as_rows(X)
    fitted = estimator._sample_shape
    if len(shape) > 1 and len(fitted) > 1 and shape != fitted:
        raise DataError(f"the samples have shape {shape}, but those in fit had shape {fitted}")
    return validate_data(estimator, rows, dtype=[np.float64, np.float32], reset=False)


def _input_shape(wanted: Sequence[int] | None, given: tuple[int, ...]) -> tuple[int, ...]:
    if wanted is not None and math.prod(wanted) != math.prod(given):
        raise DataError(
            f"input_shape {tuple(wanted)} holds {math.prod(wanted)} numbers, "
            f"but X has {math.prod(given)} features"
        )
    return given if wanted is None else tuple(wanted)


def _regroups(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether one shape comes from the other by fusing axes, as a transposed one does not."""
    cuts, other_cuts = ({1, *accumulate(shape, mul)} for shape in (first, second))
    return cuts <= other_cuts or other_cuts <= cuts


def _seed(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    # None asks for fresh entropy, and not for NumPy's global state.
    return int(np.random.default_rng(random_state).integers(2**31))
