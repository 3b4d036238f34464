"""Regression: the outputs are an array, and the network has the inputs attached."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from tnlang.fitting.data.array import ArrayProblem
from tnlang.fitting.data.base import Data, Unit, spread_of
from tnlang.fitting.validation import FEWEST_TO_SPLIT, held_out_samples
from tnlang.ir import Network, Node
from tnlang.model.blocks import Block, contract
from tnlang.model.simple_form import (
    SimpleForm,
    legs_of,
    network_of,
    separate,
    simple_form,
    with_samples,
)
from tnlang.model.tensor import Arrays, Tensor, squared_norm, unit_of
from tnlang.runtime import kernel

_SAMPLES_PER_FEATURE, _MOST_FEATURES = 3, 3000
_WORST_CONDITION = 1e8
_BALANCING_ROUNDS = 5


class Features:
    """The inputs of a regression. Many samples give way to one made-up sample for each feature."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.matrix = array.reshape(len(array), -1)

    @cached_property
    def root(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Fewer samples with the same Gram matrix, and their inverse, where that pays."""
        count, features = self.matrix.shape
        if count < _SAMPLES_PER_FEATURE * features or features > _MOST_FEATURES:
            return None
        gram = self.matrix.conj().T @ self.matrix
        norms = np.sqrt(gram.diagonal().real)
        if not norms.all():
            return None
        values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
        if values[0] * _WORST_CONDITION < values[-1]:
            return None
        root = np.ascontiguousarray((norms[:, None] * vectors * values**0.5).conj().T)
        return root.reshape(-1, *self.array.shape[1:]), vectors / values**0.5 / norms[:, None]

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each feature's largest magnitude, which unlike its norm is no less if it is rare."""
        return abs(self.matrix).max(axis=0)

    def units(self, shape: list[int], groups: list[list[int]]) -> list[np.ndarray]:
        """An array on each group of axes of the features, whose product is near their sizes.

        They are fitted to the logarithms, so that a feature's unit moves them by just that much.
        """
        is_used = (self.sizes > 0).reshape(shape)
        rest, logarithms = np.log(self.sizes.reshape(shape) + ~is_used), [0.0] * len(groups)
        for _ in range(1 if is_used.all() else _BALANCING_ROUNDS):
            for number, group in enumerate(groups):
                others = tuple([axis for axis in range(len(shape)) if axis not in group])
                counts = is_used.sum(others, keepdims=True)
                mean = rest.sum(others, keepdims=True) / np.maximum(counts, 1)
                logarithms[number] += mean
                rest = (rest - mean) * is_used
        return [np.exp(logarithm) for logarithm in logarithms]


class SamplesData(Data):
    """`outputs` have been multiplied by `roots`, the roots of their weights, if they have any."""

    is_complete = False

    def __init__(
        self,
        inputs: Features,
        outputs: np.ndarray,
        unit: Unit,
        roots: np.ndarray | None = None,
        reference: float | None = None,
    ) -> None:
        self.inputs, self.outputs, self.unit, self.roots = inputs, outputs, unit, roots
        self.reference = reference or unit_of(outputs)
        self.shape = inputs.array.shape[1:] + outputs.shape[1:]
        self.dtype = np.result_type(inputs.array, outputs)
        self.groups = len(outputs)
        self.observations = outputs.size if roots is None else int(np.count_nonzero(roots))

    def problem(self, net: Network, free: Collection[str] = ()) -> ArrayProblem:
        return self._problem(net, free, *self._condensed)

    def error(self, tensor: Tensor) -> float:
        return math.sqrt(squared_norm(self.misses(tensor))) / self.reference

    def overshoot(self, tensor: Tensor) -> float:
        """The size of all the weights over that of the ones which some sample reads."""
        is_used, shape = self.inputs.sizes > 0, list(self.inputs.array.shape[1:])
        if is_used.all() or not is_used.any():
            return 1.0
        units = reduce(np.multiply, self.inputs.units(shape, [[n] for n in range(len(shape))]))
        form = simple_form(tensor.network)
        weights = kernel(form.network)(form.spread(tensor.arrays)).reshape(len(is_used), -1)
        squares = (abs(weights * units.reshape(-1, 1)) ** 2).sum(1)
        return math.sqrt(squares.mean() / (squares[is_used].mean() or 1))

    def error_of_mean(self) -> float:
        return spread_of(self.outputs, self.roots) / self.reference

    def residual(self, tensor: Tensor) -> Data:
        residual = self.misses(tensor)
        return SamplesData(self.inputs, residual, self.unit, self.roots, self.reference)

    def split(self, rng: np.random.Generator) -> tuple[Data, Data | None]:
        if len(self.outputs) < FEWEST_TO_SPLIT:
            return self, None
        held = held_out_samples(self.inputs.matrix, self.inputs.sizes, self.outputs, rng)
        return (self, None) if held.all() else (self._part(~held), self._part(held))

    def _part(self, chosen: np.ndarray) -> SamplesData:
        roots = None if self.roots is None else self.roots[chosen]
        return SamplesData(
            Features(self.inputs.array[chosen]), self.outputs[chosen], self.unit, roots
        )

    def misses(self, tensor: Tensor) -> np.ndarray:
        problem = self._problem(tensor.network, (), self.inputs.array, self.outputs)
        return problem.residual(problem.form.spread(tensor.arrays))

    @cached_property
    def _condensed(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Inputs and outputs with the same squared residuals, but for what no weight explains."""
        if self.roots is not None or self.inputs.root is None:
            return self.inputs.array, self.outputs, 0.0
        (root, inverse), matrix = self.inputs.root, self.inputs.matrix
        outputs = self.outputs.reshape(len(matrix), -1)
        condensed = (outputs.conj().T @ matrix @ inverse).conj().T
        lost = squared_norm(outputs - matrix @ (inverse @ condensed))
        return root, np.ascontiguousarray(condensed).reshape(-1, *self.outputs.shape[1:]), lost

    def _problem(
        self,
        net: Network,
        free: Collection[str],
        inputs: np.ndarray,
        outputs: np.ndarray,
        lost: float = 0.0,
    ) -> ArrayProblem:
        form, units = simple_form(net), Arrays()
        if free:
            inputs, units = self._without_units(form, free, inputs)
        form = with_samples(form, inputs)
        if self.roots is not None:
            form = _times(form, self.roots)
        problem = _SamplesProblem(form, outputs, squared_norm(outputs) + lost, lost, self.reference)
        problem.units, problem.is_used = units, self.inputs.sizes.reshape(inputs.shape[1:]) > 0
        return problem

    def _without_units(
        self, form: SimpleForm, free: Collection[str], inputs: np.ndarray
    ) -> tuple[np.ndarray, Arrays]:
        """The inputs divided by as much of their units as the free nodes can take, and that."""
        net, order = form.network, inputs.ndim - 1
        legs = [leg for axis in net.output[:order] for leg in axis]
        held = {
            name: [index for index in net.node_by_name[name].indices if index in legs]
            for name in free
            if form.occurrences([name]) == [name]
        }
        held = {name: own for name, own in held.items() if own}
        shape = [net.extents[leg] for leg in legs]
        groups = [[legs.index(leg) for leg in own] for own in held.values()]
        found, units = self.inputs.units(shape, groups), {}
        for name, group, unit in zip(held, groups, found, strict=True):
            lengths = [net.extents[i] if i in legs else 1 for i in net.node_by_name[name].indices]
            own = np.moveaxis(unit, group, range(len(group))).reshape(lengths)
            units[name] = np.broadcast_to(own, form.shapes[name]).reshape(
                form.original.inputs[name]
            )
        product = math.prod(found, start=np.ones(shape))
        return inputs / product.reshape(inputs.shape[1:]), units


class _SamplesProblem(ArrayProblem):
    # A learnt prior does not keep the Kronecker structure of a Gram matrix.
    _is_factored = False
    # For each feature of the weight, whether any sample has it.
    is_used: np.ndarray

    def with_typical_slices(self, arrays: Arrays, names: Sequence[str]) -> Arrays:
        """A feature that is always zero has no unit, and so no weight but zero."""
        if self.is_used.all():
            return arrays
        net, arrays = self.form.network, dict(arrays)
        legs = [leg for axis in self.form.original.output[: self.is_used.ndim] for leg in axis]
        used = Block(tuple(legs), self.is_used.reshape([net.extents[leg] for leg in legs]) * 1.0)
        for name in names:
            indices = net.node_by_name[name].indices
            counts = contract([used], [index for index in indices if index in legs])
            lengths = [net.extents[index] if index in legs else 1 for index in indices]
            arrays[name] = np.asarray(arrays[name] * (counts > 0).reshape(lengths))
        return arrays


def _times(form: SimpleForm, factors: np.ndarray) -> SimpleForm:
    """The network times an array of its shape, entry by entry."""
    net = form.network
    node = Node("<weights>", separate(legs_of(net)))
    return replace(
        form,
        network=network_of([*net.nodes, node], net.output, net.extents),
        constants=form.constants | {node.name: factors.reshape(net.shape_of(node.axes))},
    )
