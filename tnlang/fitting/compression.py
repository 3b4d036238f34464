"""Shortening the long legs of an array, so that most sweeps run on a much smaller one.

A node with R numbers for each value of its leg spans R directions along it. They lie almost
entirely among a few more than R leading singular vectors of the data, which serve as a new basis.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tnlang.fitting.data import Data
from tnlang.fitting.data.array import ArrayData
from tnlang.fitting.objective import Objective
from tnlang.ir import Network
from tnlang.model.simple_form import SimpleForm, legs_of, network_of, simple_form
from tnlang.model.svd import leading_span
from tnlang.model.tensor import Tensor, squared_norm
from tnlang.model.unfolding import own_legs, unfolding

_SMALLEST_WORTHWHILE = 30_000
_LEAST_SHORTENING = 1.5
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Compressed:
    """A smaller objective and network, whose errors are those of the original ones."""

    objective: Objective
    net: Network
    _form: SimpleForm
    # For a node, the axes that were shortened and their new bases.
    _bases: list[tuple[str, int, np.ndarray]]

    def shorten(self, tensor: Tensor) -> Tensor:
        small = self._form.spread(tensor.arrays)
        for name, axis, basis in self._bases:
            small[name] = (small[name].swapaxes(axis, -1) @ basis.conj()).swapaxes(axis, -1)
        return Tensor(self.net, small)

    def lengthen(self, small: Tensor) -> Tensor:
        arrays = dict(small.arrays)
        for name, axis, basis in self._bases:
            arrays[name] = (arrays[name].swapaxes(axis, -1) @ basis.T).swapaxes(axis, -1)
        return Tensor(self._form.original, self._form.collect(arrays, self._form.sources))


def compress(data: Data, net: Network, rng: np.random.Generator) -> Compressed | None:
    """None unless the data are a large array, and the network all untied inputs with long legs."""
    if data.dense is None or data.dense.size < _SMALLEST_WORTHWHILE:
        return None
    form = simple_form(net)
    if form.constants or len(form.sources) > len(net.inputs):
        return None
    extents, legs, lengths = dict(form.network.extents), legs_of(net), {}
    for name in form.sources:
        for leg in own_legs(form.network, name):
            length = math.ceil(1.5 * math.prod(form.shapes[name]) / extents[leg]) + 4
            if extents[leg] >= _LEAST_SHORTENING * length:
                lengths[leg] = length
    if not lengths:
        return None
    core, held, bases = data.dense.reshape([extents[leg] for leg in legs]), legs, []
    energy = kept = data.energy if isinstance(data, ArrayData) else squared_norm(core)
    for leg in sorted(lengths, key=lambda leg: lengths[leg] / extents[leg]):
        basis, core, lost = leading_span(unfolding(core, held, [leg]), lengths[leg], rng, kept)
        kept -= lost
        (name,) = form.network.ends[leg]
        bases.append((name, form.network.node_by_name[name].indices.index(leg), basis))
        extents[leg], held = len(core), [leg, *[other for other in held if other != leg]]
        core = core.reshape([extents[leg] for leg in held])
    small = network_of(form.network.nodes, net.output, extents)
    lost = energy - kept
    core = np.ascontiguousarray(unfolding(core, held, legs)).reshape(small.shape)
    shortened = ArrayData(core, data.unit, lost * (lost > _ROUNDING * energy), data.reference)
    return Compressed(Objective(shortened), small, form, bases)
