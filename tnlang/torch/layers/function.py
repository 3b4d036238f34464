"""A network as a function of PyTorch's tensors, which autograd and tracers can follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from tnlang.backends.libraries import library_of
from tnlang.ir import Network
from tnlang.model.simple_form import SAMPLE, simple_form
from tnlang.runtime.any_batch import AnyBatch, for_any_batch
from tnlang.runtime.sized import Options, SizedNetwork

TORCH: Any = library_of(torch.empty(0))
# A trace keeps one plan for all sizes: the one for a batch of this size.
TRACED_BATCH = 256
_EFFORT = 200


def size_class(count: int) -> int:
    """The nearest power of 4. Batches of one class share a plan."""
    return 4 ** (count.bit_length() // 2 or 1)


class NetworkFunction:
    """Its index `SAMPLE`, if it has one, takes any size. Only the order of entries is kept."""

    def __init__(self, net: Network) -> None:
        self._network = net
        self._traced, constants = self._planned(TRACED_BATCH)
        self._plans = {TRACED_BATCH: self._traced}
        self._constants = [torch.tensor(array) for array in constants]

    def __reduce__(self) -> tuple[Any, ...]:
        return NetworkFunction, (self._network,)

    def __call__(self, arrays: Sequence[torch.Tensor], samples: int | None = None) -> torch.Tensor:
        """The value from the inputs, which have one dtype. `samples` picks the plan."""
        plan = self._traced if samples is None else self._plan(samples)
        return plan.run([*arrays, *[_like(constant, arrays) for constant in self._constants]])

    def time(self, samples: int = TRACED_BATCH) -> float:
        """The nanoseconds that the planner expects."""
        return self._plan(samples).time * samples / size_class(samples)

    def _plan(self, samples: int) -> AnyBatch:
        size = size_class(samples)
        if size not in self._plans:
            self._plans[size], _ = self._planned(size)
        return self._plans[size]

    def _planned(self, samples: int) -> tuple[AnyBatch, list[Any]]:
        indices = [
            replace(i, size=samples) if i.name == SAMPLE else i for i in self._network.indices
        ]
        net = replace(self._network, indices=tuple(indices))
        sized = SizedNetwork(net, list(net.inputs), {}, Options(effort=_EFFORT), {}, SAMPLE)
        return for_any_batch(sized, TORCH)


class SimpleNodes:
    """A weight's network in simple form, for layers that treat its nodes one by one."""

    def __init__(self, net: Network) -> None:
        form, inputs = simple_form(net), list(net.inputs)
        self.network = form.network
        self.whole = NetworkFunction(form.network)
        self._shapes = form.shapes
        self._constants = {name: torch.tensor(array) for name, array in form.constants.items()}
        self._sources = {n: (inputs.index(core), flip) for n, (core, flip) in form.sources.items()}

    def arrays(self, cores: Sequence[torch.Tensor], like: torch.Tensor) -> dict[str, torch.Tensor]:
        """Each node's array, in order. Constants get the dtype and device of `like`."""
        arrays = {}
        for name, shape in self._shapes.items():
            if name in self._constants:
                arrays[name] = _like(self._constants[name], [like])
            else:
                number, is_conjugated = self._sources[name]
                core = cores[number].conj() if is_conjugated else cores[number]
                arrays[name] = core.reshape(shape)
        return arrays


def _like(constant: torch.Tensor, others: Sequence[torch.Tensor]) -> torch.Tensor:
    return constant.to(others[0].device, others[0].dtype)
