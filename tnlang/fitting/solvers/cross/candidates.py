"""The trees that are worth trying, over the legs of a network."""

from __future__ import annotations

import math

from tnlang.fitting.solvers.cross.clusters import Clusters, chain, halves
from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.model.trees import Tree, as_tree
from tnlang.transforms.rebuilding import rebuilt

# A leg up to the first size needs no node of its own, and one up to the second is not factored.
_SHORT_LEG, _LONGEST_WHOLE_LEG = 4, 64


def digit_sizes(length: int) -> list[int]:
    """The prime factors of a long leg, as far as they are small; the largest first.

    >>> digit_sizes(360), digit_sizes(60), digit_sizes(2 * 1009)
    ([5, 3, 3, 2, 2, 2], [60], [1009, 2])
    """
    sizes = []
    for prime in range(2, _LONGEST_WHOLE_LEG) if length > _LONGEST_WHOLE_LEG else ():
        while length % prime == 0 and length > prime:
            sizes.append(prime)
            length //= prime
    return [length, *reversed(sizes)]


def factorable(length: int) -> int:
    """The length, or one a little longer if it has a large prime factor.

    >>> factorable(1000), factorable(1009)
    (1000, 1024)
    """
    if digit_sizes(length)[0] <= _LONGEST_WHOLE_LEG:
        return length
    grain = 1 << length.bit_length() - 5
    return -(-length // grain) * grain


class Candidates:
    """Trees whose legs are the digits of a network's legs."""

    def __init__(self, net: Network, may_factor: bool) -> None:
        self._extents: dict[str, int] = {}
        digits: dict[str, list[str]] = {}
        for number, leg in enumerate(legs_of(net), 1):
            sizes = digit_sizes(net.extents[leg]) if may_factor else [net.extents[leg]]
            digits[leg] = [f"i[{number},{place}]" for place in range(1, len(sizes) + 1)]
            self._extents.update(zip(digits[leg], sizes, strict=True))
        self._output = tuple(
            [tuple([d for leg in axis for d in digits[leg]]) for axis in net.output]
        )
        bits = {digit: 1 << number for number, digit in enumerate(self._extents)}
        self._digits = {bit: digit for digit, bit in bits.items()}
        # The digits of each leg, from the finest up.
        self._runs = [[bits[digit] for digit in reversed(run)] for run in digits.values()]
        numbers = {leg: number for number, leg in enumerate(digits)}
        held = [numbers[i] for node in net.nodes for i in node.indices if i in numbers]
        self.given = chain([1 << number for number in dict.fromkeys(held)])

    @property
    def first(self) -> Tree:
        """The legs in the order of their nodes."""
        return self.over(self.given)

    @property
    def least_parameters(self) -> int:
        return sum([size for size in self._extents.values() if size > 1]) or 1

    def over(self, clusters: Clusters) -> Tree:
        """A tree over the whole legs. Each one's digits hang from it in a chain, coarsest first."""
        masks = list(map(sum, self._runs))
        trunk = [sum([m for n, m in enumerate(masks) if cluster >> n & 1]) for cluster in clusters]
        return self._tree(frozenset(trunk).union(*map(chain, self._runs)))

    def by_scale(self) -> list[Tree]:
        """If several legs are factored: one chain in which digits of like weight are together."""
        if sum([len(run) > 1 for run in self._runs]) < 2:
            return []
        fineness = {
            bit: math.prod([self._extents[self._digits[above]] for above in run[place + 1 :]])
            for run in self._runs
            for place, bit in enumerate(run)
        }
        return [self._tree(chain(sorted(fineness, key=lambda bit: -fineness[bit])))]

    def _tree(self, clusters: Clusters) -> Tree:
        nodes: list[list[str]] = []
        outlets = dict(self._digits)

        def add(cluster: int, *indices: str) -> None:
            outlets[cluster] = f"r[{len(nodes) + 1}]"
            nodes.append([*indices, outlets[cluster]])

        for bit, digit in self._digits.items():
            if self._extents[digit] > _SHORT_LEG or len(clusters) == 1:
                add(bit, digit)
        for cluster, (first, second) in halves(clusters).items():
            add(cluster, outlets[first], outlets[second])
        nodes[-1].pop()
        held = {f"G[{number}]": tuple(indices) for number, indices in enumerate(nodes, 1)}
        extents = dict.fromkeys(outlets.values(), 1) | self._extents
        return centred(rebuilt(Network((), (), (), ()), held, extents, self._output))


def centred(net: Network) -> Tree:
    """A plain tree, rooted at its centre, since errors grow on the way to the root."""
    tree = rooted(net)
    tree = rooted(tree.network, max(tree.depth, key=tree.depth.__getitem__))
    middle = max(tree.depth, key=tree.depth.__getitem__)
    for _ in range(tree.depth[middle] // 2):
        middle = tree.parent(middle)
    return rooted(tree.network, middle)


def rooted(net: Network, root: str | None = None) -> Tree:
    tree = as_tree(net, root)
    assert tree is not None
    return tree
