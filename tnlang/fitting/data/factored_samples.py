"""Samples given as a model, such as products of feature vectors. None of them is ever formed."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tnlang.errors import DataError
from tnlang.fitting.data.array import ArrayProblem
from tnlang.fitting.data.base import Data, Unit, spread_of
from tnlang.fitting.data.under_loss import with_mean_of_one
from tnlang.fitting.validation import FEWEST_TO_SPLIT, held_out_samples
from tnlang.ir import Index, Network, Node, verify
from tnlang.model.blocks import Block, blocks_of, extents_of, loose_tensor
from tnlang.model.editing import beside, plain
from tnlang.model.entries import places_of, slice_numbers
from tnlang.model.intake import as_floats
from tnlang.model.model import Model
from tnlang.model.simple_form import SAMPLE, SimpleForm, network_of, separate, simple_form
from tnlang.model.tensor import Tensor, in_double, squared_norm, unit_of

_FACTOR, WEIGHTS = "<factor ", "<weights>"


def product_features(features: Sequence[ArrayLike]) -> Model:
    """Samples that are outer products: the nth is that of row n of each array, and is never formed.

    >>> product_features([[[1, 2]], [[1, 10, 100]]]).to_dense()
    array([[[  1.,  10., 100.],
            [  2.,  20., 200.]]])
    """
    if not np.iterable(features) or not (listed := list(features)):
        raise DataError("product_features needs a list of arrays, each of shape (samples, size)")
    arrays = {f"F[{n + 1}]": as_floats(array, f"features[{n}]") for n, array in enumerate(listed)}
    shapes = [array.shape for array in arrays.values()]
    for number, shape in enumerate(shapes):
        if len(shape) != 2 or 0 in shape or shape[0] != shapes[0][0]:
            raise DataError(
                "product_features needs arrays of shape (samples, size), none empty and all with "
                f"the same samples, but features[{number}] has shape {shape}"
                + f" and features[0] has {shapes[0]}"
                * bool(number)
            )
    legs = [Index(f"i[{n}]", "leg", shape[1]) for n, shape in enumerate(shapes, 1)]
    nodes = [Node(name, (("n",), (leg.name,))) for name, leg in zip(arrays, legs, strict=True)]
    indices = Index("n", "leg", shapes[0][0]), *legs
    net = Network((), indices, tuple(nodes), separate([index.name for index in indices]))
    return Model(verify(net), arrays)


def feature_matrices(form: SimpleForm) -> list[str]:
    """The nodes that hold the samples, if those are products of vectors; otherwise none."""
    nodes = [node for node in form.network.nodes if node.name.startswith(_FACTOR)]
    is_product = all(len(node.indices) == 2 and node.indices[0] == SAMPLE for node in nodes)
    return [node.name for node in nodes] * is_product


class FactoredSamples(Data):
    """Under least squares, `outputs` have been multiplied by `roots`, those of their weights."""

    is_complete = False

    def __init__(
        self,
        inputs: Model,
        outputs: np.ndarray,
        unit: Unit,
        roots: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        tensor = in_double(plain(inputs))
        self.blocks, self._axes = _by_sample(tensor), tensor.network.output[1:]
        self.shape, self.unit = inputs.shape[1:] + outputs.shape[1:], unit
        self.dtype = np.result_type(outputs, *{block.array.dtype for block in self.blocks})
        self._set(outputs, roots, weights)

    def problem(self, net: Network, free: Collection[str] = ()) -> ArrayProblem:
        form, order = simple_form(net), len(self._axes)
        host, guest = form.network, loose_tensor(self.blocks, (*self._axes, (SAMPLE,)))
        legs = [leg for axis in host.output[:order] for leg in axis]
        attached, ((sample,),) = beside(guest, order, host, legs)
        blocks = {
            f"{_FACTOR}{n}>": Block(tuple([SAMPLE if i == sample else i for i in indices]), array)
            for n, (indices, array) in enumerate(attached.values())
        }
        if self._roots is not None:
            held = tuple([leg for axis in host.output[order:] for leg in axis])
            roots = self._roots.reshape(-1, *[host.extents[leg] for leg in held])
            blocks[WEIGHTS] = Block((SAMPLE, *held), roots)
        nodes = [*host.nodes, *[Node(name, separate(b.indices)) for name, b in blocks.items()]]
        extents = extents_of(blocks.values()) | dict(host.extents)
        form = replace(
            form,
            network=network_of(nodes, ((SAMPLE,), *host.output[order:]), extents),
            constants=form.constants | {name: block.array for name, block in blocks.items()},
        )
        return ArrayProblem(form, self._outputs, squared_norm(self._outputs), 0.0, self.reference)

    def residual(self, tensor: Tensor) -> Data:
        residual = copy.copy(self)
        residual._outputs = self.misses(tensor)
        return residual

    def error_of_mean(self) -> float:
        return spread_of(self._outputs, self._roots) / self.reference

    def split(self, rng: np.random.Generator) -> tuple[Data, Data | None]:
        if self.groups < FEWEST_TO_SPLIT:
            return self, None
        own = [array for indices, array in self.blocks if SAMPLE in indices]
        rows = np.hstack([array.reshape(self.groups, -1) for array in own])
        held = held_out_samples(rows, abs(rows).max(0), self._outputs, rng)
        return (self, None) if held.all() else (self.part(~held), self.part(held))

    def part(self, chosen: Any) -> FactoredSamples:
        part = copy.copy(self)
        part.blocks = [
            Block(i, array[chosen] if SAMPLE in i else array) for i, array in self.blocks
        ]
        roots = None if self._roots is None else self._roots[chosen]
        part._set(self._outputs[chosen], roots, with_mean_of_one(self.weights, chosen))
        return part

    def _set(
        self, outputs: np.ndarray, roots: np.ndarray | None, weights: np.ndarray | None
    ) -> None:
        self._outputs, self._roots, self.weights = outputs, roots, weights
        self.groups, self.observations = len(outputs), math.prod(outputs.shape)
        self.reference = unit_of(outputs)


def _by_sample(tensor: Tensor) -> list[Block]:
    """Its blocks, with one leg of samples for all those of the first axis. That leg comes first."""
    net, legs = tensor.network, tensor.network.output[0]
    samples, blocks = np.arange(tensor.shape[0])[None], []
    digits = {leg: slice_numbers(samples, places_of(net, [leg])) for leg in legs}
    for indices, array in blocks_of(tensor).values():
        if own := [axis for axis, index in enumerate(indices) if index in legs]:
            picks = tuple([digits[indices[axis]] for axis in own])
            array = np.moveaxis(array, own, range(len(own)))[picks]
            indices = (SAMPLE, *[index for index in indices if index not in legs])
        blocks.append(Block(indices, array))
    return blocks
