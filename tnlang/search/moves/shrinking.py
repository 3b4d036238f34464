"""Cutting bonds and splitting nodes, by the least loss for each parameter saved.

A bond makes the tensor a sum of terms, one for each slice. Those go first that the others,
reweighted, replace best. On an edge of singular vectors, that is the truncated SVD.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from tnlang.ir import Network
from tnlang.model.blocks import Block, contract
from tnlang.model.environments import gram_factors
from tnlang.model.simple_form import simple_form
from tnlang.model.svd import triangular_factor
from tnlang.model.tensor import Tensor, squared_norm
from tnlang.model.unfolding import Groups, others, size_of
from tnlang.runtime import Memo
from tnlang.search.moves import carrying
from tnlang.search.moves.move import Move
from tnlang.search.spectra import tails
from tnlang.transforms.moves import fresh_name

# A loss below this is rounding, and the move that saves most should go first.
_NO_LOSS = 1e-15
_MOST_INDICES_ALL_SPLITS, _SPLITS_PER_NODE = 7, 2

# For some bonds: their terms, the most needed first, and the triangular factor of those terms.
# These still apply after other bonds have been cut.
Cuts = Mapping[str, tuple[np.ndarray, np.ndarray]]


def cuts_of(model: Tensor, bonds: Iterable[str]) -> Cuts:
    memo, extents = Memo(), model.network.extents
    return {bond: _ranked(_gram_of_terms(model, bond, memo)) for bond in bonds if extents[bond] > 1}


def loss_of(cuts: Cuts, bond: str, rank: int) -> float:
    """The share of the squared norm that goes with a bond's last step down to that rank."""
    return float(abs(cuts[bond][1][rank].sum()) ** 2)


def truncated(cuts: Cuts, ranks: Mapping[str, int], model: Tensor) -> Tensor:
    for bond, rank in ranks.items():
        order, factor = cuts[bond]
        slices = {n: own[:, order[:rank]] for n, own in carrying.slices_of(model, bond).items()}
        weights = np.linalg.solve(factor[:rank, :rank], factor[:rank].sum(axis=1))
        first = model.network.ends[bond][0]
        model = carrying.with_slices(model, bond, slices | {first: slices[first] * weights})
    return model


def one_slice_less(model: Tensor, cuts: Cuts) -> list[Move]:
    net, found = model.network, []
    for bond in cuts:
        ends, rank = net.ends[bond], net.extents[bond] - 1
        kind = carrying.kind_of(ends)
        change = f"cut {kind} to rank {rank}" if rank > 1 else f"remove {kind}"
        saved = sum([size_of(net, others(net, node, [bond])) for node in ends])
        price = (loss_of(cuts, bond, rank) + _NO_LOSS) / saved
        found.append(Move(change, ends, saved, price, partial(truncated, cuts, {bond: rank})))
    return found


def splits(model: Tensor, node: str) -> list[Move]:
    """The few splits of a balanced model's node that lose least for each parameter saved."""
    energy, found = squared_norm(model.arrays[node]) or 1.0, []
    halves = node, fresh_name(model.network, "G")
    for shared, moved, kept in _partitions(model.network, node):
        matrices = carrying.unfolded(model, node, [shared, moved, kept])
        blocks, rows, columns = matrices.shape
        ranks = np.arange(1, (rows * columns - 1) // (rows + columns) + 1)
        if len(ranks):
            saved = blocks * (rows * columns - ranks * (rows + columns))
            prices = (tails(matrices, 1.0)[ranks] / energy + _NO_LOSS) / saved
            best = int(prices.argmin())
            split = partial(
                carrying.split_node, node=node, moved=moved, rank=best + 1, shared=shared
            )
            found.append(Move("split a node", halves, int(saved[best]), prices[best], split))
    return sorted(found, key=lambda move: move.price)[:_SPLITS_PER_NODE]


def trimmed_ranks(model: Tensor, cuts: Cuts, slack: float, budget: float) -> dict[str, int]:
    """The ranks that change if the cheapest slices go, for as long as the slack or budget say."""
    net = model.network
    ranks = {bond: net.extents[bond] for bond in cuts}
    sizes = {name: array.size for name, array in model.arrays.items()}
    losses = {bond: loss_of(cuts, bond, rank - 1) for bond, rank in ranks.items()}

    def price(bond: str) -> float:
        saved = sum([sizes[node] for node in net.ends[bond]]) / ranks[bond]
        return losses[bond] / (min(saved, excess) if excess > 0 else saved)

    while True:
        excess = sum(sizes.values()) - budget
        bonds = [b for b in ranks if ranks[b] > 1 and (excess > 0 or losses[b] <= slack)]
        if not bonds:
            return {bond: rank for bond, rank in ranks.items() if rank < net.extents[bond]}
        bond = min(bonds, key=price)
        slack -= losses[bond]
        for node in net.ends[bond]:
            sizes[node] -= sizes[node] // ranks[bond]
        ranks[bond] -= 1
        losses[bond] = loss_of(cuts, bond, ranks[bond] - 1)


def _gram_of_terms(model: Tensor, bond: str, memo: Memo) -> np.ndarray:
    """The inner products of the terms, from the Gram matrix of one of the bond's ends."""
    form, node = simple_form(model.network), model.network.ends[bond][0]
    indices, array = carrying.block_of(Tensor(form.network, form.spread(model.arrays)), node)
    blocks, mirror = [Block(indices, array.conj())], {index: index for index in indices}
    for links, gram in gram_factors(model, node, memo):
        mirror |= {link: f"<{link}>" for link in links}
        shape = [form.network.extents[link] for link in links]
        blocks.append(Block((*links, *[mirror[link] for link in links]), gram.reshape(shape * 2)))
    return contract([*blocks, Block(tuple(mirror.values()), array)], [bond, mirror[bond]])


def _ranked(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A term is needed as far as it lies outside the span of the others."""
    gram = gram / (abs(gram.sum()) or 1.0)
    sizes = np.sqrt(abs(gram.diagonal())) + 1e-30
    values, vectors = np.linalg.eigh(gram / np.outer(sizes, sizes))
    values = values.clip(min=1e-14)
    order = np.argsort(abs(vectors) ** 2 @ (1 / values) / sizes**2)
    return order, triangular_factor((vectors.T.conj() * np.sqrt(values)[:, None] * sizes)[:, order])


def _partitions(net: Network, node: str) -> Iterator[Groups]:
    """A node's indices as a hyperedge for both halves or none, and the halves."""
    indices = net.node_by_name[node].indices
    edges = [(i,) for i in indices if net.index_by_name[i].kind != "leg" and len(net.ends[i]) == 2]
    for shared in [(), *((index,) for index in indices if len(net.ends[index]) > 2)]:
        rest = others(net, node, shared)
        largest = len(rest) // 2 if len(rest) <= _MOST_INDICES_ALL_SPLITS else 2
        for count in range(1, largest + 1):
            for moved in itertools.combinations(rest, count):
                kept = tuple([index for index in rest if index not in moved])
                is_mirrored = len(moved) == len(kept) and rest[0] in moved
                # Splitting a lone edge off would only truncate it.
                if not is_mirrored and moved not in edges and kept not in edges:
                    yield shared, moved, kept
