"""Random projections whose rows are random networks.

The names, shapes and deviations of a map's nodes fix its values, so they must never change.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from numbers import Integral
from typing import Any, Literal

from tnlang import formats
from tnlang.checks import whole_number
from tnlang.errors import DataError, LimitError, SpecError, suggestion
from tnlang.ir import (
    Expression,
    Index,
    Input,
    Network,
    Node,
    Random,
    Size,
    apply,
    bind_shapes,
)
from tnlang.ir.draft import Draft
from tnlang.ir.names import is_name
from tnlang.ir.renaming import side_by_side
from tnlang.ir.shapes import fits_shape
from tnlang.syntax import NetworkLike, as_network
from tnlang.transforms.composing import contract, stacked

KINDS = ("tt", "cp", "ring", "stack", "mpo", "gaussian")
Law = Literal["normal", "rademacher"]

_LEAST_DEFAULT_RANK = 10
_MOST_DEFAULT_RANK = 10**5
_LARGEST_GROUP = 16  # of small modes that share a core when the rank is left to us
_DEFAULT_VARIANCE = 3 * math.e**2 - 1  # k Var of a train whose rank is its length, at most


def project(
    net: NetworkLike,
    k: int,
    *,
    kind: NetworkLike = "tt",
    rank: int | None = None,
    cores: Law = "normal",
    axes: Sequence[int] | None = None,
    seed: int = 0,
    name: str = "sketch",
) -> Network:
    """A random projection of a network's value to `k` numbers, with the same inputs.

    Each row of the map is a random network: one of `KINDS`, or any network of the right shape.
    `axes` projects only those axes, and the others lead in the result.

    >>> project(formats.cp((3,) * 25, rank=4), k=200, rank=10).shape
    (200,)
    """
    net = as_network(net)
    chosen = chosen_axes(axes, len(net.output))
    shape = [net.shape[axis] for axis in chosen]
    if None in shape:
        raise SpecError(
            f"axis {chosen[shape.index(None)]} has no size yet; give its dim a value, "
            "or leave it out of `axes`"
        )
    random_map = projection_map(shape, k, kind=kind, rank=rank, cores=cores, seed=seed, name=name)
    return contract(net, chosen, random_map)


def projection_map(
    shape: Sequence[int],
    k: int,
    *,
    kind: NetworkLike,
    rank: int | None,
    cores: Law,
    seed: int,
    name: str,
) -> Network:
    """The map itself: a network of random nodes, of shape `(k, *shape)`."""
    shape, k, seed = as_shape(shape), whole_number("k", k), whole_number("seed", seed, least=0)
    if cores not in ("normal", "rademacher"):
        raise DataError(f"cores must be 'normal' or 'rademacher', not {cores!r}")
    if not (isinstance(name, str) and is_name(name)):
        raise DataError(f"name must be a plain name, such as 'sketch2', not {name!r}")
    rank = None if rank is None else whole_number("rank", rank)
    if isinstance(kind, str) and kind in KINDS:
        rows = _standard_rows(kind, shape, k, rank)
    else:
        rows = stacked(_users_row(kind, shape), k, "k")
    return _randomized(rows, Random(cores, 1, seed), name)


def default_rank(kind: str, shape: Sequence[int]) -> int:
    """A rank that keeps k Var below about 21, whatever the order."""
    count = len(_groups(shape))
    if kind != "cp":
        return max(count, _LEAST_DEFAULT_RANK)
    rank = max((3**count - 3) // int(_DEFAULT_VARIANCE - 2) + 1, _LEAST_DEFAULT_RANK)
    if rank > _MOST_DEFAULT_RANK:
        raise LimitError(
            f"a usable CP map of {len(shape)} modes needs a rank of about 3^{count} / 19; "
            "use kind='tt', or give a rank if you want a CP map all the same"
        )
    return rank


def chosen_axes(axes: Any, order: int) -> tuple[int, ...]:
    """The axes to project, counted from 0; negative ones count from the end."""
    if axes is None:
        return tuple(range(order))
    listed = list(axes) if isinstance(axes, Iterable) else [axes]
    if not listed or not all(isinstance(n, Integral) and -order <= int(n) < order for n in listed):
        raise DataError(f"axes must be some of the {order} axes, counted from 0, not {axes!r}")
    chosen = tuple([int(axis) % order for axis in listed])
    if len(set(chosen)) < len(chosen):
        raise DataError(f"axes names an axis twice: {axes!r}")
    return chosen


def as_shape(shape: Any) -> tuple[int, ...]:
    sizes = list(shape) if isinstance(shape, Iterable) else [shape]
    if not sizes:
        raise DataError("a scalar has no axis to project")
    return tuple([whole_number("each size of the shape", size) for size in sizes])


def _groups(shape: Sequence[int]) -> list[list[int]]:
    """Runs of small modes. Fewer cores need a lower rank, which more than pays for their size."""
    groups: list[list[int]] = []
    for size in shape:
        if groups and math.prod(groups[-1]) * size <= _LARGEST_GROUP:
            groups[-1].append(size)
        else:
            groups.append([size])
    return groups


def _standard_rows(kind: str, shape: tuple[int, ...], k: int, rank: int | None) -> Network:
    """A network of inputs whose first axis counts the rows."""
    if kind == "gaussian":
        row = formats.dense(shape)
        flat = Node("T", (row.nodes[0].indices,))  # an array has at most 64 axes
        return stacked(replace(row, nodes=(flat,)), k, "k")
    groups = [[size] for size in shape] if rank else _groups(shape)
    if rank is None:
        rank = default_rank(kind, shape)
        if kind == "stack":
            rank = next((n for n in range(min(rank, k), 10 * rank) if k % n == 0), rank)
    structure = {"cp": formats.cp, "ring": formats.ring}.get(kind, formats.tt)
    row = _with_modes(structure([math.prod(group) for group in groups], rank), groups)
    if kind == "mpo":
        return _with_open_end(row, k, "k", ())
    if kind != "stack":
        return stacked(row, k, "k")
    if k % rank:
        raise DataError(f"a stack needs a rank that divides k, but {rank} does not divide {k}")
    trains = stacked(row, k // rank, "trains")
    return _with_open_end(replace(trains, output=trains.output[1:]), rank, "rows", trains.output[0])


def _with_modes(row: Network, groups: list[list[int]]) -> Network:
    """The row with each of its legs split into the modes of a group."""
    draft = Draft(row)
    modes: list[str] = []
    for (leg,), group in zip(row.output, groups, strict=True):
        if len(group) > 1:
            del draft.sizes[str(row.index_by_name[leg].size)]
            modes += draft.split(leg, *group)
        else:
            modes.append(leg)
    return draft.finish(tuple(zip(modes)))


def _with_open_end(train: Network, size: int, dim: str, outer: tuple[str, ...]) -> Network:
    """A train with one more leg on its last node, to count rows within the `outer` legs."""
    *nodes, last = train.nodes
    return Network(
        (*train.sizes, Size(dim, "dim", size)),
        (*train.indices, Index("end", "leg", dim)),
        (*nodes, replace(last, axes=(*last.axes, ("end",)))),
        ((*outer, "end"), *train.output),
    )


def _users_row(kind: Any, shape: tuple[int, ...]) -> Network:
    is_path = isinstance(kind, os.PathLike) or (isinstance(kind, str) and kind.endswith(".tn"))
    if not (is_path or isinstance(kind, Network)):
        raise DataError(
            f"kind must be {', '.join(map(repr, KINDS))}, a network or a .tn file, not {kind!r}"
            + suggestion(str(kind), KINDS)
        )
    row = as_network(kind)
    for node in row.nodes:
        if not isinstance(node.content, Input):
            raise SpecError(
                f"every node of a row is drawn afresh, so it must be an input, but '{node.name}' "
                "is tied, constant or random"
            )
    if not fits_shape(shape, row.shape):
        raise DataError(f"the row has shape {row.shape}, but the axes to project are {shape}")
    row = bind_shapes(row, {}, shape)
    for node in row.nodes:
        if None in row.shape_of(node.axes):
            raise SpecError(f"node '{node.name}' of the row has a dim with no value")
    return row


def _randomized(rows: Network, law: Random, name: str) -> Network:
    """Draw every node, at the scale that makes the map keep squared norms on average.

    That scale is 1 / sqrt(size) for each index but the modes. One node takes each summed
    index's share, because their product leaves the range of floats at a modest order.
    """
    (rows,) = side_by_side((f"{name}_", rows))
    shares: dict[str, list[Expression]] = {node.name: [] for node in rows.nodes}
    for index in rows.indices:
        if index.kind != "leg":
            shares[rows.ends[index.name][0]].append(index.size)
    nodes = [
        Node(f"{name}[{n}]", node.axes, replace(law, deviation=_inverse_root(shares[node.name])))
        for n, node in enumerate(rows.nodes, 1)
    ]
    scale = _inverse_root([rows.index_by_name[leg].size for leg in rows.output[0]])
    return Network(rows.sizes, rows.indices, tuple(nodes), rows.output, (scale,))


def _inverse_root(sizes: list[Expression]) -> Expression:
    if not sizes:
        return 1
    return apply("/", 1, apply("sqrt", reduce(partial(apply, "*"), sizes)))
