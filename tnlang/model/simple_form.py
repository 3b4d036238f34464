"""The form of a network that the solvers work on: nothing but arrays, one index to an axis."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache

import numpy as np

from tnlang.ir import Axes, Fill, Identity, Index, Input, Network, Node, Tie
from tnlang.model.magnitudes import root
from tnlang.model.tensor import Arrays
from tnlang.model.trees import as_tree
from tnlang.planning.contraction import scale_factors
from tnlang.runtime.constants import constant_array
from tnlang.transforms import simplify

# The leg that counts the samples of a regression.
SAMPLE = "<sample>"


@dataclass(frozen=True)
class SimpleForm:
    """A network whose nodes are all inputs, and the way to their arrays from those of `original`.

    No node names an index twice, and a summed index has two ends or more and a size above 1.
    """

    original: Network
    network: Network
    constants: Arrays
    # For each other node: the input whose array it takes, and whether conjugated.
    sources: dict[str, tuple[str, bool]]

    def spread(self, arrays: Mapping[str, np.ndarray]) -> Arrays:
        """An array for every plain node, from the original's inputs. Those not given stay out."""
        plain = dict(self.constants)
        for name, (source, conjugate) in self.sources.items():
            if source in arrays:
                array = reshaped(arrays[source], self.shapes[name])
                plain[name] = array.conj() if conjugate else array
        return plain

    def collect(self, plain: Arrays, names: Iterable[str]) -> Arrays:
        """The original's inputs, from some plain nodes that are not tied to each other."""
        return {self.sources[name][0]: self.restore(name, plain[name]) for name in names}

    def restore(self, name: str, array: np.ndarray) -> np.ndarray:
        """The array of a plain node, or its gradient, in the terms of the input that it takes."""
        source, conjugate = self.sources[name]
        array = reshaped(array, self._input_shapes[source])
        return array.conj() if conjugate else array

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return self.network.inputs

    @cached_property
    def _input_shapes(self) -> dict[str, tuple[int, ...]]:
        return self.original.inputs

    def occurrences(self, inputs: Iterable[str]) -> list[str]:
        """The plain nodes that take the arrays of these inputs."""
        wanted = set(inputs)
        return [name for name, (source, _) in self.sources.items() if source in wanted]


@lru_cache(maxsize=4)
def simple_form(original: Network) -> SimpleForm:
    """Turn constants, ties, the scale, traces and fused axes into ordinary nodes."""
    net = original
    if any(isinstance(node.content, Fill | Identity) for node in net.nodes):
        net = simplify(net)
    extents = dict(net.extents)
    legs = set(legs_of(net))
    constants, sources, held = {}, {}, {}
    for node in net.nodes:
        held[node.name] = [i for i in node.indices if i in legs or extents[i] > 1]
        source, conjugate = node, getattr(node.content, "conjugate", False)
        if isinstance(node.content, Tie):
            source = net.node_by_name[node.content.target]
        if isinstance(source.content, Input):
            sources[node.name] = (source.name, conjugate)
        else:
            array = constant_array(net, source).reshape([extents[i] for i in held[node.name]])
            constants[node.name] = array.conj() if conjugate else array

    def add_constant(array: np.ndarray, *indices: str) -> None:
        name = f"<constant {len(held)}>"
        held[name], constants[name] = list(indices), array

    for name, indices in list(held.items()):
        for position, index in enumerate(indices):
            if index in indices[:position]:
                indices[position] = f"<axis {position} of {name}>"
                extents[indices[position]] = extents[index]
                add_constant(np.eye(extents[index]), index, indices[position])
    for index, ends in Counter(i for indices in held.values() for i in indices).items():
        if ends == 1 and index not in legs:
            add_constant(np.ones(extents[index]), index)
    for factor in scale_factors(net):
        add_constant(np.array(factor))
    nodes = [Node(name, separate(indices)) for name, indices in held.items()]
    return SimpleForm(original, network_of(nodes, net.output, extents), constants, sources)


def network_of(nodes: Sequence[Node], output: Axes, extents: Mapping[str, int]) -> Network:
    """The product of some nodes, summed over every index that `output` does not name."""
    legs = {index for axis in output for index in axis}
    used = {index: None for node in nodes for index in node.indices}
    indices = [Index(i, "leg" if i in legs else "hyperedge", extents[i]) for i in used]
    return Network((), tuple(indices), tuple(nodes), output)


def with_samples(plain: SimpleForm, inputs: np.ndarray) -> SimpleForm:
    """The network applied to a batch: its leading axes are summed against those of `inputs[n]`."""
    net, order = plain.network, inputs.ndim - 1
    summed = [leg for axis in net.output[:order] for leg in axis]
    node = Node("<samples>", separate([SAMPLE, *summed]))
    extents = {**net.extents, SAMPLE: len(inputs)}
    return replace(
        plain,
        network=network_of([*net.nodes, node], ((SAMPLE,), *net.output[order:]), extents),
        constants={
            **plain.constants,
            node.name: reshaped(inputs, tuple([extents[i] for i in node.indices])),
        },
    )


def reshaped(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The very same array where it has that shape already, so that a memo recognises it."""
    return array if array.shape == shape else array.reshape(shape)


def separate(indices: Iterable[str]) -> Axes:
    """An axis for each index."""
    return tuple([(index,) for index in indices])


def legs_of(net: Network) -> list[str]:
    """The legs in the order of the result."""
    return [leg for axis in net.output for leg in axis]


def scaled(net: Network, arrays: Arrays, free: Iterable[str], factor: float | Fraction) -> Arrays:
    """Arrays whose value is a positive `factor` times as large. The free ones share the change."""
    names = list(free)
    share = root(factor, len(simple_form(net).occurrences(names)))
    return arrays | {name: np.asarray(arrays[name] * share) for name in names}


def is_tree(net: Network) -> bool:
    """Whether it is all untied inputs, joined by edges with no loop, each leg on one node."""
    form = simple_form(net)
    is_all_inputs = len(form.sources) == len(net.inputs) and not form.constants
    return is_all_inputs and as_tree(form.network) is not None
