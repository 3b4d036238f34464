"""Where each of a plan's operands comes from: an argument, a bound array, or a constant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, MutableMapping, Sequence
from typing import Any

from tnlang.backends.base import Array, Values
from tnlang.errors import LimitError
from tnlang.ir import Random, evaluate, is_complex
from tnlang.memory import format_bytes
from tnlang.planning.contraction import Lowered
from tnlang.runtime.constants import Stream, constant_array, constant_bytes

# Constants by name, law, shape and deviation. A program shares them with those bound from it.
ConstantStore = MutableMapping[tuple[Any, ...], Array]

_USES_COUNTED = 4
_SINGLE_REACH = 1e20  # float32 holds every draw of a deviation within this factor of 1


class Operands:
    """Sorts a lowered network's operands by origin, and makes the constant ones on demand."""

    def __init__(
        self,
        lowered: Lowered,
        arguments: Sequence[str],
        bound: Mapping[str, Array],
        store: ConstantStore,
    ) -> None:
        self.lowered, self.arguments, self.bound, self.store = lowered, arguments, bound, store
        position = {name: number for number, name in enumerate(arguments)}
        self.nodes = nodes = [source.node for source in lowered.sources]
        self.argument_of = {n: position[x.name] for n, x in enumerate(nodes) if x.name in position}
        self.static = [slot for slot in range(len(nodes)) if slot not in self.argument_of]
        self.conjugated = [slot for slot, source in enumerate(lowered.sources) if source.conjugate]

    def picker(self, static: Mapping[int, Array]) -> Callable[[Sequence[Array]], Values]:
        """A function from a call's arguments to all the operands by slot."""
        held = dict(zip(static, range(-len(static), 0), strict=True)) | self.argument_of
        places, arrays = [held[slot] for slot in range(len(held))], list(static.values())
        if places == list(range(len(places))):
            return tuple
        return lambda arguments: list(map([*arguments, *arrays].__getitem__, places))

    def first_uses(self, conjugated: Collection[int]) -> dict[int, int]:
        """For each slot, the first that reads the same array in the same way."""
        first: dict[tuple[str, bool], int] = {}
        return {n: first.setdefault((x.name, n in conjugated), n) for n, x in enumerate(self.nodes)}

    def few_uses(self, slots: Iterable[int]) -> frozenset[int]:
        """The slots whose copies a plan should count. The many uses of a tied array share one."""
        uses: Counter[str] = Counter()
        counted = []
        for slot in slots:
            uses[name := self.nodes[slot].name] += 1
            if uses[name] <= _USES_COUNTED:
                counted.append(slot)
        return frozenset(counted)

    def constant_bytes(self, slots: Sequence[int] | None = None) -> int:
        """The memory that the constant and random nodes take, each counted once."""
        nodes = {
            self.nodes[n].name: self.nodes[n] for n in (self.static if slots is None else slots)
        }
        constants = [node for name, node in nodes.items() if name not in self.bound]
        return sum([constant_bytes(self.lowered.network, node) for node in constants])

    def too_large_to_hold(self, limit: int) -> frozenset[int]:
        """The random operands to draw a block at a time, if holding them would crowd the run."""
        if self.constant_bytes() <= limit // 4:
            return frozenset()
        random = [
            slot
            for slot in self.static
            if isinstance(self.nodes[slot].content, Random)
            and self.lowered.contraction.operands[slot]
        ]
        if (needed := self.constant_bytes() - self.constant_bytes(random)) > limit:
            raise LimitError(
                f"the constants need {format_bytes(needed)}, "
                f"but the memory limit is {format_bytes(limit)}"
            )
        return frozenset(random)

    @property
    def has_complex_constants(self) -> bool:
        return any(is_complex(self.nodes[slot].content) for slot in self.static)

    def static_arrays(self, streamed: frozenset[int], single: bool) -> dict[int, Array]:
        """The static operands in their own dtypes, not yet conjugated."""
        slots = {self.nodes[n].name: n for n in self.static if n not in streamed}
        held = {name: self._held(slot) for name, slot in slots.items()}
        return {
            n: self._stream(n, single) if n in streamed else held[self.nodes[n].name]
            for n in self.static
        }

    def _held(self, slot: int) -> Array:
        node, net = self.nodes[slot], self.lowered.network
        if node.name in self.bound:
            return self.bound[node.name]
        if not isinstance(node.content, Random):
            return constant_array(net, node)
        key = (
            node.name,
            node.content,
            net.shape_of(node.axes),
            evaluate(node.content.deviation, net.size_values),
        )
        if (array := self.store.get(key)) is None:
            array = self.store[key] = constant_array(net, node)
        return array

    def _stream(self, slot: int, single: bool) -> Stream:
        node, (net, contraction, *_) = self.nodes[slot], self.lowered
        assert isinstance(node.content, Random)
        shape = tuple(contraction.sizes[label] for label in contraction.operands[slot])
        deviation = evaluate(node.content.deviation, net.size_values)
        return Stream(
            node.name,
            node.content,
            deviation,
            net.shape_of(node.axes),
            shape,
            "float32" if single and 1 / _SINGLE_REACH < deviation < _SINGLE_REACH else "float64",
        )
