"""Least squares and the SVD, for columns and matrices that are given as networks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tnlang.checks import whole_number
from tnlang.errors import DataError
from tnlang.model.tensor import Tensor, one_node
from tnlang.runtime import compile
from tnlang.sketching.operands import as_operand, holds_models
from tnlang.sketching.projection import RandomProjection
from tnlang.syntax import NetworkLike
from tnlang.transforms.composing import contract
from tnlang.transforms.projecting import Law, project

_ROWS_PER_COLUMN = 50  # a Gaussian map then adds about 1% to the residual
_LEAST_ROWS = 200


def least_squares(
    columns: Any,
    target: Any,
    k: int | None = None,
    *,
    kind: NetworkLike = "tt",
    rank: int | None = None,
    cores: Law = "normal",
    seed: int = 0,
) -> np.ndarray:
    """Coefficients c that nearly minimize |sum(c[n] * columns[n]) - target|.

    The columns and the target are models or arrays of one shape, and only their projections to
    `k` numbers are formed: by default 50 for each column, and at least 200.

    >>> columns = np.arange(24.0).reshape(2, 3, 4)
    >>> least_squares(columns, 2 * columns[0] - columns[1]).round(6)
    array([ 2., -1.])
    """
    shape = as_operand(target, "the target").network.shape
    if holds_models(columns):
        given = (len(columns), *as_operand(columns[0], "item 0").network.shape)
    else:
        given = as_operand(columns, "the columns").network.shape
    if not given or given[1:] != shape or not given[0]:
        raise DataError(
            f"the columns must be one or more tensors of the target's shape {shape}, "
            f"but together they have shape {given}"
        )
    count = given[0]
    k = (
        max(_ROWS_PER_COLUMN * count, _LEAST_ROWS)
        if k is None
        else whole_number("k", k, least=count)
    )
    rp = RandomProjection(shape, k, kind=kind, rank=rank, cores=cores, seed=seed)
    matrix, right_side = _finite(rp(columns), "the columns"), _finite(rp(target), "the target")
    # Equal lengths keep a short column from passing for rounding error.
    lengths = np.abs(matrix).max(axis=1)
    lengths[lengths == 0] = 1
    return np.linalg.lstsq(matrix.T / lengths, right_side)[0] / lengths


def randomized_svd(
    matrix: Any,
    components: int,
    *,
    row_axes: int = 1,
    oversampling: int = 10,
    power_iterations: int = 2,
    kind: NetworkLike = "tt",
    rank: int | None = None,
    cores: Law = "normal",
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The leading `components` of a model's SVD, as `U, s, Vh`. The matrix is never formed.

    Its rows are the first `row_axes` axes, and its columns the rest. The test vectors are the
    rows of a random projection over the legs of its columns.

    >>> randomized_svd(np.diag([1.0, 3.0, 2.0]), 2)[1].round(6)
    array([3., 2.])
    """
    tensor = as_operand(matrix, "the matrix")
    net, arrays = tensor.network, tensor.arrays
    row_axes, components = (
        whole_number("row_axes", row_axes),
        whole_number("components", components),
    )
    if row_axes >= len(net.output):
        raise DataError(f"row_axes={row_axes} leaves no columns in a tensor of shape {net.shape}")
    rows, columns = sum(net.output[:row_axes], ()), sum(net.output[row_axes:], ())
    flat = Tensor(replace(net, output=(rows, columns)), arrays)
    most = min(flat.network.shape)
    if components > most:
        raise DataError(
            f"a matrix of shape {flat.network.shape} has {most} components, not {components}"
        )
    width = min(components + whole_number("oversampling", oversampling, least=0), most)
    iterations = whole_number("power_iterations", power_iterations, least=0)
    sketch = project(
        replace(net, output=(rows, *zip(columns))),
        width,
        kind=kind,
        rank=rank,
        cores=cores,
        axes=range(1, 1 + len(columns)),
        seed=seed,
        name="test_vectors",
    )
    times, transpose_times = _product(flat, 1, width), _product(flat, 0, width)
    basis = np.linalg.qr(_finite(compile(sketch, effort=1)(arrays), "the matrix")).Q
    for _ in range(iterations):
        across = np.linalg.qr(transpose_times(basis.conj())).Q
        basis = np.linalg.qr(times(across.conj())).Q
    right, values, left = np.linalg.svd(transpose_times(basis.conj()), full_matrices=False)
    return basis @ left[:components].T, values[:components], right[:, :components].T


def _product(matrix: Tensor, axis: int, width: int) -> Callable[[np.ndarray], np.ndarray]:
    """A function that sums one axis of a matrix against `width` columns."""
    block = one_node("<block>", (matrix.network.shape[axis], width))
    net = contract(matrix.network, [axis], replace(block, output=block.output[::-1]))
    program = compile(net, effort=4)
    return lambda columns: program({**matrix.arrays, "<block>": columns})


def _finite(values: Any, what: str) -> np.ndarray:
    if not np.isfinite(np.asarray(values)).all():
        raise DataError(f"{what} must be finite, but there is a NaN or an inf")
    return np.asarray(values)
