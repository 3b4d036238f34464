"""Random projections as a transformer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from tnlang.sketching import RandomProjection
from tnlang.sklearn.inputs import as_rows, rows_like_fitted, seed_of, shape_of_input
from tnlang.syntax import NetworkLike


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
        rows, self._sample_shape = as_rows(X)
        validate_data(self, rows)
        self.projection_ = RandomProjection(
            shape_of_input(self.input_shape, self._sample_shape),
            k=self.n_components,
            kind=self.kind,
            rank=self.rank,
            cores=self.cores,
            seed=seed_of(self.random_state),
        )
        self._n_features_out = self.n_components
        return self

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        rows = rows_like_fitted(self, X)
        return self.projection_(rows.reshape(-1, *self.projection_.shape))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
