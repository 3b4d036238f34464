"""One network laid on the graph of another, with nothing multiplied out.

Each node of the host is a site that holds some blocks, and each of its bonds carries a bundle of
their indices. That describes a product of trains, or a ring seen as a train, at no cost.
"""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Mapping
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tnlang.ir import Network
from tnlang.model.blocks import (
    Block,
    Blocks,
    blocks_of,
    contract,
    ends_of,
    extents_of,
    moderate_blocks,
    renamed,
    scaled_blocks,
)
from tnlang.model.magnitudes import magnitude, times
from tnlang.model.tensor import Tensor
from tnlang.model.trees import Tree, as_tree


class Sites(NamedTuple):
    host: Network  # plain; the sizes of its bonds mean nothing here
    blocks: dict[str, list[Block]]
    bundles: dict[str, tuple[str, ...]]  # for each bond of the host
    extents: dict[str, int]  # of the host's indices, once their bundles are fused

    def volume(self, node: str) -> int:
        """The numbers in a site, multiplied out."""
        return math.prod([self.extents[index] for index in self.host.node_by_name[node].indices])

    def copied(self) -> Sites:
        """With arrays that nobody else can change."""
        blocks = self.blocks.items()
        return self._replace(
            blocks={n: [Block(i, a.copy()) for i, a in held] for n, held in blocks}
        )

    def scaled(self, factor: complex | Fraction) -> Sites:
        firsts = scaled_blocks({n: held[0] for n, held in self.blocks.items() if held}, factor)
        changed = {name: [block, *self.blocks[name][1:]] for name, block in firsts.items()}
        return self._replace(blocks=self.blocks | changed)

    def formed(self) -> Blocks:
        """Each site multiplied out."""
        arrays, exponent = {}, 0
        for node in self.host.nodes:
            blocks, shift = moderate_blocks(self.blocks[node.name])
            arrays[node.name], exponent = self._core(node.indices, blocks), exponent + shift
        arrays = times(arrays, magnitude(1, exponent)) if exponent else arrays
        return {node.name: Block(node.indices, arrays[node.name]) for node in self.host.nodes}

    def _core(self, indices: tuple[str, ...], blocks: list[Block]) -> np.ndarray:
        output: list[str] = []
        for index in indices:
            for label in self.bundles.get(index, (index,)):
                if label in output:  # it passes through, from one bundle to another
                    size = self.extents[label]
                    eye = np.eye(size, dtype=np.float32)
                    blocks.append(Block((label, label := f"<{len(output)}>"), eye))
                output.append(label)
        return contract(blocks, output).reshape([self.extents[index] for index in indices])


def own_sites(host: Network, tensor: Tensor) -> Sites:
    """A plain tensor on its own graph, which may have gained or lost bonds of rank 1."""
    blocks = blocks_of(Tensor(host, tensor.arrays))
    bundles: dict[str, tuple[str, ...]] = {
        index.name: (index.name,) for index in host.indices if index.kind != "leg"
    }
    return Sites(host, {name: [block] for name, block in blocks.items()}, bundles, host.extents)


def matching_sites(host: Network, blocks: Blocks) -> Sites | None:
    """Blocks that share some legs with the host and no other name, if their graph is the host's."""
    ends = ends_of(blocks)
    shared = ends.keys() & host.ends.keys()
    ours = _colours({node.name: node.indices for node in host.nodes}, host.ends, shared)
    theirs = _colours({name: block.indices for name, block in blocks.items()}, ends, shared)
    if ours.keys() != theirs.keys():
        return None
    homes = {name: ours[colour] for colour, name in theirs.items()}
    between: dict[frozenset[str], list[str]] = {}
    bundles: dict[str, tuple[str, ...]] = {}
    for bond in dict.fromkeys([index for node in host.nodes for index in node.indices]):
        if host.index_by_name[bond].kind != "leg":
            between.setdefault(frozenset(host.ends[bond]), []).append(bond)
            bundles[bond] = ()
    for label, holders in ends.items():
        if label not in shared and len(holders) > 1:
            bonds = between.get(frozenset([homes[name] for name in holders]))
            if not bonds:
                return None
            bundles[bonds.pop(0) if len(bonds) > 1 else bonds[0]] += (label,)
    placed = {homes[name]: [block] for name, block in blocks.items()}
    return _sites(host, placed, bundles, extents_of(blocks.values()))


def _colours(
    nodes: Mapping[str, tuple[str, ...]], ends: Mapping[str, list[str]], shared: Container[str]
) -> dict[Hashable, str]:
    """Each node under a key that its legs give it or, where those do not tell, its neighbours'."""
    colours = {
        name: hash(frozenset([index for index in held if index in shared]))
        for name, held in nodes.items()
    }
    count = 0
    while count < (count := len(set(colours.values()))) < len(nodes):
        bonds = {i: sum([colours[end] for end in at]) for i, at in ends.items() if len(at) > 1}
        colours = {
            name: hash((colours[name], *sorted([bonds[i] for i in held if i in bonds])))
            for name, held in nodes.items()
        }
    keyed: dict[Hashable, str] = {}
    for name, colour in colours.items():
        key: Hashable = colour
        while key in keyed:
            key = (key,)
        keyed[key] = name
    return keyed


def sites_on(host: Network, blocks: Blocks, most: float) -> Sites | None:
    """Such blocks on a host of their own graph, or on any tree whose sites hold `most` numbers."""
    if sites := matching_sites(host, blocks):
        return sites
    tree = as_tree(host)
    if tree is None:
        return None
    host, ends, extents = tree.network, ends_of(blocks), extents_of(blocks.values())
    homes = _homes(tree, blocks, ends)
    bundles: dict[str, tuple[str, ...]] = {i.name: () for i in host.indices if i.kind != "leg"}
    moved = {}
    for label, holders in ends.items():
        edges, _ = tree.span([*[homes[name] for name in holders], *host.ends.get(label, ())])
        if edges and label in host.ends:  # a leg is carried to its node under another name
            moved[label] = f"<leg {label}>"
            extents[moved[label]] = extents[label]
        for edge in edges:
            bundles[edge] += (moved.get(label, label),)
    sites = _sites(host, {name: [] for name in tree.order}, bundles, extents)
    if sum(map(sites.volume, tree.order)) > most:
        return None
    for name, block in renamed(blocks, moved).items():
        sites.blocks[homes[name]].append(block)
    for leg, label in moved.items():
        for end in host.ends[leg]:
            sites.blocks[end].append(Block((leg, label), np.eye(extents[leg], dtype=np.float32)))
    return sites


def _sites(
    host: Network,
    blocks: dict[str, list[Block]],
    bundles: dict[str, tuple[str, ...]],
    extents: Mapping[str, int],
) -> Sites:
    fused = {bond: math.prod([extents[i] for i in bundle]) for bond, bundle in bundles.items()}
    return Sites(host, blocks, bundles, {**host.extents, **extents, **fused})


def _homes(tree: Tree, blocks: Blocks, ends: Mapping[str, list[str]]) -> dict[str, str]:
    """A block goes to the middle of its legs, or of the nearest ones along each of its bonds."""
    holders = tree.network.ends
    anchors = {
        name: [holders[index][0] for index in block.indices if index in holders]
        for name, block in blocks.items()
    }

    def nearest(start: str, bond: str) -> list[str]:
        seen, waiting = {start}, list(ends[bond])
        for name in waiting:
            if name not in seen:
                if anchors[name]:
                    return anchors[name][:1]
                seen.add(name)
                waiting += [end for index in blocks[name].indices for end in ends[index]]
        return []

    homes = {}
    for name, block in blocks.items():
        near = anchors[name] or [node for bond in block.indices for node in nearest(name, bond)]
        near = sorted(near, key=tree.depth.__getitem__) or [tree.root]
        homes[name] = tree.median(near[0], near[len(near) // 2], near[-1])
    return homes
