"""Dropping the slices of bonds that lose least for each parameter that they save.

A bond makes the tensor a sum of terms, one for each slice. The term that goes is the one that the
others, reweighted, replace best. On an edge of singular vectors, that is the truncated SVD.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from tnlang.model.blocks import Block, contract
from tnlang.model.environments import gram_factors
from tnlang.model.simple_form import simple_form
from tnlang.model.tensor import Tensor
from tnlang.model.unfolding import others, size_of
from tnlang.runtime import Memo
from tnlang.search.moves import carrying
from tnlang.search.moves.move import Move

# A loss below this is rounding, and the move that saves most should go first.
NO_LOSS = 1e-15


class Cut(NamedTuple):
    """One slice fewer: the share of the squared norm that this loses, and the terms that stay."""

    loss: float
    kept: list[int]
    weights: np.ndarray


# For some bonds, the cut to each lower rank. Those still apply after other bonds have been cut.
Cuts = Mapping[str, Mapping[int, Cut]]


def cuts_of(model: Tensor, bonds: Iterable[str]) -> Cuts:
    memo, extents = Memo(), model.network.extents
    return {bond: _cuts(_gram_of_terms(model, bond, memo)) for bond in bonds if extents[bond] > 1}


def truncated(cuts: Cuts, ranks: Mapping[str, int], model: Tensor) -> Tensor:
    for bond, rank in ranks.items():
        (_, kept, weights), slices = cuts[bond][rank], {}
        for node, own in carrying.slices_of(model, bond).items():
            slices[node] = own[:, kept] * (1 if slices else weights)
        model = carrying.with_slices(model, bond, slices)
    return model


def one_slice_less(model: Tensor, cuts: Cuts) -> list[Move]:
    net, found = model.network, []
    for bond in cuts:
        ends, rank = net.ends[bond], net.extents[bond] - 1
        kind = carrying.kind_of(ends)
        change = f"cut {kind} to rank {rank}" if rank > 1 else f"remove {kind}"
        saved = sum([size_of(net, others(net, node, [bond])) for node in ends])
        price = (cuts[bond][rank].loss + NO_LOSS) / saved
        found.append(Move(change, ends, saved, price, partial(truncated, cuts, {bond: rank})))
    return found


def trimmed_ranks(model: Tensor, cuts: Cuts, slack: float, budget: float) -> dict[str, int]:
    """The ranks that change if the cheapest slices go, for as long as the slack or budget say."""
    net = model.network
    ranks = {bond: net.extents[bond] for bond in cuts}
    sizes = {name: array.size for name, array in model.arrays.items()}

    def loss(bond: str) -> float:
        return cuts[bond][ranks[bond] - 1].loss

    def price(bond: str) -> float:
        saved = sum([sizes[node] for node in net.ends[bond]]) / ranks[bond]
        return loss(bond) / (min(saved, excess) if excess > 0 else saved)

    while True:
        excess = sum(sizes.values()) - budget
        bonds = [bond for bond in ranks if ranks[bond] > 1 and (excess > 0 or loss(bond) <= slack)]
        if not bonds:
            return {bond: rank for bond, rank in ranks.items() if rank < net.extents[bond]}
        bond = min(bonds, key=price)
        slack -= loss(bond)
        for node in net.ends[bond]:
            sizes[node] -= sizes[node] // ranks[bond]
        ranks[bond] -= 1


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


def _cuts(gram: np.ndarray) -> dict[int, Cut]:
    gram = gram / (gram.sum().real or 1.0)
    inverse = np.linalg.inv(gram + np.diag(1e-12 * gram.diagonal().real + 1e-30))
    kept, weights, cuts = list(range(len(gram))), np.ones(len(gram), gram.dtype), {}
    while len(kept) > 1:
        losses = abs(weights[kept]) ** 2 / abs(inverse.diagonal()[kept])
        term = kept.pop(int(losses.argmin()))
        column = inverse[:, term] / inverse[term, term]
        weights = weights - column * weights[term]
        inverse = inverse - np.outer(column, inverse[term])
        cuts[len(kept)] = Cut(float(losses.min()), list(kept), weights[kept])
    return cuts
