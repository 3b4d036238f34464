"""Shortening the long legs of a dense target, so that most sweeps run on a much smaller one.

A node with R numbers for each value of its leg spans R directions along it. They lie almost
entirely among a few more than R leading singular vectors of the data, which serve as a new basis.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tnlang.fitting.targets import Target
from tnlang.fitting.targets.full import DenseTarget
from tnlang.ir import Network
from tnlang.model.simple_form import SimpleForm, legs_of, network_of, simple_form
from tnlang.model.svd import leading_part
from tnlang.model.tensor import Arrays, squared_norm
from tnlang.model.unfolding import own_legs, unfolding

_SMALLEST_WORTHWHILE = 30_000
_LEAST_SHORTENING = 1.5
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Compressed:
    """A smaller target and network, whose errors are those of the original ones."""

    target: Target
    net: Network
    _plain: SimpleForm
    # For a node, the axes that were shortened and their new bases.
    _bases: list[tuple[str, int, np.ndarray]]

    def shorten(self, arrays: Arrays) -> Arrays:
        small = self._plain.spread(arrays)
        for name, axis, basis in self._bases:
            small[name] = (small[name].swapaxes(axis, -1) @ basis.conj()).swapaxes(axis, -1)
        return small

    def lengthen(self, small: Arrays) -> Arrays:
        arrays = dict(small)
        for name, axis, basis in self._bases:
            arrays[name] = (arrays[name].swapaxes(axis, -1) @ basis.T).swapaxes(axis, -1)
        return self._plain.collect(arrays, self._plain.sources)


def compress(target: Target, net: Network, rng: np.random.Generator) -> Compressed | None:
    """None unless the target is a large array, and the network all untied inputs with long legs."""
    if target.dense is None or target.dense.size < _SMALLEST_WORTHWHILE:
        return None
    plain = simple_form(net)
    if plain.constants or len(plain.sources) > len(net.inputs):
        return None
    extents, legs, lengths = dict(plain.network.extents), legs_of(net), {}
    for name in plain.sources:
        for leg in own_legs(plain.network, name):
            length = math.ceil(1.5 * math.prod(plain.shapes[name]) / extents[leg]) + 4
            if extents[leg] >= _LEAST_SHORTENING * length:
                lengths[leg] = length
    if not lengths:
        return None
    core, held, bases = target.dense.reshape([extents[leg] for leg in legs]), legs, []
    for leg in sorted(lengths, key=lambda leg: lengths[leg] / extents[leg]):
        basis, core, _ = leading_part(unfolding(core, held, [leg]), lengths[leg], rng)
        (name,) = plain.network.ends[leg]
        bases.append((name, plain.network.node_by_name[name].indices.index(leg), basis))
        extents[leg], held = len(core), [leg, *[other for other in held if other != leg]]
        core = core.reshape([extents[leg] for leg in held])
    small = network_of(plain.network.nodes, net.output, extents)
    lost = squared_norm(target.dense) - squared_norm(core)
    core = np.ascontiguousarray(unfolding(core, held, legs)).reshape(small.shape)
    return Compressed(
        DenseTarget(core, target.unit, lost * (lost > _ROUNDING)), small, plain, bases
    )
