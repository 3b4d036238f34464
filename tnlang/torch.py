"""A PyTorch layer whose weight is a tensor network. It needs the `torch` extra."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tnlang.backends.libraries import library_of
from tnlang.errors import DataError
from tnlang.extras import needs_extra
from tnlang.ir import Index, Network, Node, Size, Tie, bind_shapes, with_sizes
from tnlang.model import Model
from tnlang.runtime import Program, compile, random_arrays
from tnlang.runtime.any_batch import for_any_batch
from tnlang.runtime.sized import Options, SizedNetwork
from tnlang.search import search
from tnlang.syntax import NetworkLike, as_network

with needs_extra("torch"):
    import torch

__all__ = ["TensorNetworkLinear", "compress_linear"]

# No spec can hold these names.
_FEATURES, _SAMPLE, _BATCH = "<features>", "<sample>", "<batch>"
_PROBES = 32
_HALF_PRECISION = (torch.float16, torch.bfloat16)
_TRACED_BATCH = 256  # a trace keeps one plan for all sizes: this one's
_EFFORT = 500
_TORCH: Any = library_of(torch.empty(0))


class TensorNetworkLinear(torch.nn.Module):
    """`torch.nn.Linear`, with a network for its weight of shape (out_features, in_features).

    The network's leading axes together make the rows of the weight, and the others its columns.
    `cores` holds a parameter for each of its inputs, in order.
    """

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
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.network = as_network(network)
        if self.network.open_dims and len(self.network.output) == 2:
            self.network = bind_shapes(self.network, {}, (out_features, in_features))
        product = _applied_to_batch(self.network, out_features, in_features)
        self._product = compile(product, effort=_EFFORT)
        sized = with_sizes(product, {_BATCH: _TRACED_BATCH}), list(product.inputs)
        self._traceable, constants = for_any_batch(
            SizedNetwork(*sized, {}, Options(effort=_EFFORT), {}, _SAMPLE), _TORCH
        )
        self._constants = [torch.from_numpy(array) for array in constants]
        shapes = self.network.inputs
        self._names = list(shapes)
        self.cores = torch.nn.ParameterList(
            torch.empty(shape, device=device, dtype=dtype) for shape in shapes.values()
        )
        zeros = torch.zeros(out_features, device=device, dtype=dtype)
        self.bias = torch.nn.Parameter(zeros) if bias else None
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
        if len(model.network.shape) != 2:
            raise DataError(f"a weight is a matrix, but the model has shape {model.network.shape}")
        rows, columns = model.network.shape
        if bias is not None and bias.shape != (rows,):
            raise DataError(f"the bias needs shape {(rows,)}, not {tuple(bias.shape)}")
        dtype = dtype or torch.get_default_dtype()
        if any(map(np.iscomplexobj, model.arrays.values())):
            dtype = dtype.to_complex()
        layer = cls(columns, rows, model.network, bias is not None, device=device, dtype=dtype)
        layer._assign(model.arrays, bias)
        return layer

    def reset_parameters(self, seed: int = 0) -> None:
        """Draw Gaussian cores that make the weight as large as a new `Linear`'s. Zero the bias."""
        arrays = random_arrays(self.network, seed=seed)
        degree = sum(
            (node.content.target if isinstance(node.content, Tie) else node.name) in arrays
            for node in self.network.nodes
        )
        probes = np.random.default_rng(seed).standard_normal(_PROBES * self.in_features)
        mantissa, exponent = self._product.scaled({**arrays, _FEATURES: probes})
        # Linear gives features of variance 1 an output of variance 1/3.
        excess = math.sqrt(3 * np.mean(abs(mantissa) ** 2))
        if degree and excess:
            factor = 10 ** (-(math.log10(excess) + exponent) / degree)
            arrays = {name: array * factor for name, array in arrays.items()}
        self._assign(arrays, torch.zeros(()))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        sizes_are_tensors = torch.jit.is_tracing()  # type: ignore[attr-defined]
        if not sizes_are_tensors and features.shape[-1:] != (self.in_features,):
            raise DataError(
                f"the layer takes {self.in_features} features on the last axis, "
                f"but the input has shape {tuple(features.shape)}"
            )
        # A program cannot be traced, and a network has no empty index.
        if _TORCH.is_tracing() or not features.numel():
            result = self._traceable_product(features)
        else:
            result = self._product({**self._arrays(), _FEATURES: features.reshape(-1)})
        result = result.reshape(*features.shape[:-1], self.out_features)
        if self.bias is not None:
            result = result + self.bias
        autocast = _TORCH.autocast_dtype(features.device)
        if autocast is not None and result.dtype == torch.float32:
            return result.to(autocast)
        return _like(result, features)

    @property
    def weight(self) -> torch.Tensor:
        """The dense weight, computed anew. Gradients flow through it to the cores."""
        if _TORCH.is_tracing() and self._names:
            core = self.cores[0]
            eye = torch.eye(self.in_features, dtype=core.dtype, device=core.device)
            return _like(self._traceable_product(eye).reshape(-1, self.out_features).T, core)
        dense = torch.as_tensor(self._dense(self._arrays()))
        return _like(dense, next(self.parameters(), dense)).reshape(-1, self.in_features)

    def to_model(self) -> Model:
        """A copy of the weight as it is now, to save, draw or search from."""
        return Model(self.network, {name: _to_numpy(core) for name, core in self._arrays().items()})

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, weight_parameters={self.network.num_parameters}"
        )

    @cached_property
    def _dense(self) -> Program:
        return compile(self.network)

    def _traceable_product(self, features: torch.Tensor) -> torch.Tensor:
        dtype, device = torch.float32, features.device
        given = [self.cores[n] for n in range(len(self.cores))] + [features]  # PyTorch 2.8 needs it
        for array in given:
            dtype = torch.promote_types(dtype, array.dtype)
        if any(constant.is_complex() for constant in self._constants):
            dtype = torch.promote_types(dtype, torch.complex64)
        arrays = [array.to(dtype) for array in given]
        arrays += [constant.to(device, dtype) for constant in self._constants]
        return _TORCH.without_autocast(device, self._traceable.run, arrays, _TORCH)

    def _arrays(self) -> dict[str, torch.Tensor]:
        return dict(zip(self._names, self.cores, strict=True))

    @torch.no_grad()
    def _assign(self, arrays: Mapping[str, Any], bias: torch.Tensor | None) -> None:
        for name, core in self._arrays().items():
            core.copy_(torch.from_numpy(np.array(arrays[name])))
        if self.bias is not None and bias is not None:
            self.bias.copy_(bias)


def compress_linear(
    linear: torch.nn.Linear, network: NetworkLike | None = None, **options: Any
) -> TensorNetworkLinear:
    """A layer to put in the place of a trained one, with the weight that `tn.search` finds.

    `network` and `options` go to the search, which needs a `budget` of parameters or a `tol`.
    """
    if not isinstance(linear, torch.nn.Linear):
        raise DataError(f"expected a torch.nn.Linear, not {type(linear).__name__}")
    weight = linear.weight
    model = search(_to_numpy(weight), network, **options)
    layer = TensorNetworkLinear.from_model(
        model, linear.bias, device=weight.device, dtype=weight.dtype
    )
    return layer.train(linear.training)


def _to_numpy(tensor: torch.Tensor) -> Any:
    wide = torch.promote_types(tensor.dtype, torch.float32)  # NumPy has no bfloat16
    return tensor.to(wide).numpy(force=True)


def _like(result: torch.Tensor, operand: torch.Tensor) -> torch.Tensor:
    """Go back to half precision, which programs widen."""
    return result.to(operand.dtype) if operand.dtype in _HALF_PRECISION else result


def _applied_to_batch(net: Network, height: int, width: int) -> Network:
    """The weight times a flat batch of features, as one network, so that the planner sees both."""
    if net.open_dims:
        raise DataError(f"dim '{net.open_dims[0]}' needs a value: the layer's sizes do not fix it")
    for split in range(len(net.output) + 1):
        if (math.prod(net.shape[:split]), math.prod(net.shape[split:])) == (height, width):
            break
    else:
        raise DataError(
            f"the weight has shape (out_features, in_features) = {(height, width)}, "
            f"which no split of the network's axes {net.shape} gives"
        )
    rows, columns = sum(net.output[:split], ()), sum(net.output[split:], ())
    indices = [replace(i, kind="hyperedge") if i.name in columns else i for i in net.indices]
    return Network(
        (*net.sizes, Size(_BATCH, "dim", None)),
        (*indices, Index(_SAMPLE, "leg", _BATCH)),
        (*net.nodes, Node(_FEATURES, ((_SAMPLE, *columns),))),
        ((_SAMPLE, *rows),),
        net.scale,
    )
