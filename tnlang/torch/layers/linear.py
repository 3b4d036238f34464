"""`torch.nn.Linear`, with a network for its weight."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import torch
from torch.nn.functional import linear

from tnlang.errors import DataError
from tnlang.ir import Index, Network, Node
from tnlang.model import Model
from tnlang.model.simple_form import SAMPLE
from tnlang.search import search
from tnlang.syntax import NetworkLike
from tnlang.torch.layers.base import NetworkLayer, shape_and_dtype, split_legs, to_numpy
from tnlang.torch.layers.function import TORCH, TRACED_BATCH, NetworkFunction

Legs = tuple[str, ...]

_FEATURES = "<features>"  # no spec can hold this name


class _Factor(NamedTuple):
    """A core that is a matrix, and whether its rows are what it takes in."""

    core: int
    is_transposed: bool


class TensorNetworkLinear(NetworkLayer):
    """`torch.nn.Linear`, with a network for its weight of shape (out_features, in_features).

    The network's leading axes together make the rows of the weight, and the others its columns.
    """

    _is_transposed = False

    def __init__(
        self,
        in_features: int,
        out_features: int,
        network: NetworkLike,
        bias: bool = True,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        seed: int = 0,
    ) -> None:
        turn = -1 if self._is_transposed else 1
        shape = (out_features, in_features)[::turn]
        super().__init__(network, shape, out_features if bias else None, device, dtype)
        self.in_features, self.out_features = in_features, out_features
        legs = split_legs(self.network, shape[1])
        if legs is None or math.prod(self.network.shape) != math.prod(shape):
            raise DataError(
                f"the weight has shape (out_features, in_features) = {shape}, "
                f"which no split of the network's axes {self.network.shape} gives"
            )
        self._function = NetworkFunction(_applied_to_batch(self.network, *legs[::turn]))
        self._factors = _two_factors(self.network, *legs[::turn])
        self.reset_parameters(seed)

    @classmethod
    def from_model(
        cls,
        model: Model,
        bias: torch.Tensor | None = None,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """The layer whose weight is a model of a matrix."""
        (rows, columns), dtype = shape_and_dtype(model, 2, dtype)
        layer = cls(columns, rows, model.network, bias is not None, device=device, dtype=dtype)
        return layer.assign(model.arrays, bias)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if features.is_nested:  # as PyTorch's transformers make of a padded batch
            return linear(
                features, self.weight.T if self._is_transposed else self.weight, self.bias
            )
        sizes_are_tensors = torch.jit.is_tracing()  # type: ignore[attr-defined]
        if not sizes_are_tensors and features.shape[-1:] != (self.in_features,):
            raise DataError(
                f"the layer takes {self.in_features} features on the last axis, "
                f"but the input has shape {tuple(features.shape)}"
            )
        return self._applied(self._by_factors if self._factors else self._by_plan, features)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, weight_parameters={self.network.num_parameters}"
        )

    def _by_factors(self, cores: list[torch.Tensor], features: torch.Tensor) -> torch.Tensor:
        """Two calls with no views between them, of which the second adds the bias as it goes."""
        first, second = [cores[n].T if turns else cores[n] for n, turns in self._factors]
        bias: torch.Tensor | None = self.bias
        if bias is not None and bias.dtype != features.dtype:
            bias = bias.to(features.dtype)
        return linear(linear(features, first), second, bias)

    def _by_plan(self, cores: list[torch.Tensor], features: torch.Tensor) -> torch.Tensor:
        result, bias = self._product(cores, features), self.bias
        return result if bias is None else result + bias

    def _product(self, cores: list[torch.Tensor], features: torch.Tensor) -> torch.Tensor:
        samples = None if TORCH.is_tracing() else features.numel() // self.in_features
        result = self._function([*cores, features], samples)
        return result.reshape(*features.shape[:-1], self.out_features)

    def _dense_weight(self, cores: list[torch.Tensor], like: torch.Tensor) -> torch.Tensor:
        if not TORCH.is_tracing():
            return super()._dense_weight(cores, like)
        # A tracer cannot follow the planner, and few layers need a plan for their weight.
        eye = torch.eye(self.in_features, dtype=like.dtype, device=like.device)
        return self._product(cores, eye) if self._is_transposed else self._product(cores, eye).T


class TransposedLinear(TensorNetworkLinear):
    """For GPT-2's `Conv1D`: the network and `weight` have shape (in_features, out_features)."""

    _is_transposed = True


def compress_linear(
    linear: torch.nn.Linear, network: NetworkLike | None = None, **options: Any
) -> TensorNetworkLinear:
    """A layer to put in the place of a trained one, with the weight that `tn.search` finds.

    `network` and `options` go to the search, which needs a `budget` of parameters or a `tol`.
    """
    if not isinstance(linear, torch.nn.Linear):
        raise DataError(f"expected a torch.nn.Linear, not {type(linear).__name__}")
    weight = linear.weight
    model = search(to_numpy(weight), network, **options)
    layer = TensorNetworkLinear.from_model(
        model, linear.bias, device=weight.device, dtype=weight.dtype
    )
    return layer.train(linear.training)


def _applied_to_batch(net: Network, outputs: Legs, inputs: Legs) -> Network:
    """The weight times a flat batch of features, as one network, so that the planner sees both."""
    indices = [replace(i, kind="hyperedge") if i.name in inputs else i for i in net.indices]
    return Network(
        net.sizes,
        (*indices, Index(SAMPLE, "leg", TRACED_BATCH)),
        (*net.nodes, Node(_FEATURES, ((SAMPLE, *inputs),))),
        ((SAMPLE, *outputs),),
        net.scale,
    )


def _two_factors(net: Network, outputs: Legs, inputs: Legs) -> tuple[_Factor, ...]:
    """The cores in the order of their use, if they are two matrices smaller than their product."""
    if not net.is_plain or [len(node.axes) for node in net.nodes] != [2, 2]:
        return ()
    if (net.num_parameters or 0) > math.prod(net.shape):
        return ()
    for first, second in [(0, 1), (1, 0)]:
        taking, giving = net.nodes[first].axes, net.nodes[second].axes
        bonds = {*taking} - {inputs}
        if len(bonds) == 1 and {*giving} == bonds | {outputs} and {*outputs}.isdisjoint(*bonds):
            return _Factor(first, taking[0] == inputs), _Factor(second, giving[1] == outputs)
    return ()
