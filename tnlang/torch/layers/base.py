"""What the layers share: a network for the weight, and a parameter for each of its inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from tnlang.errors import DataError
from tnlang.ir import Network, bind_shapes, is_complex
from tnlang.model import Model
from tnlang.model.norms import unit_tensor
from tnlang.model.simple_form import scaled
from tnlang.model.tensor import Tensor
from tnlang.runtime import random_arrays
from tnlang.syntax import NetworkLike, as_network
from tnlang.torch.layers.function import TORCH, SimpleNodes

# From the cores and one more tensor, all of one dtype.
Product = Callable[[list[torch.Tensor], torch.Tensor], torch.Tensor]

_HALF_PRECISION = (torch.float16, torch.bfloat16)


class NetworkLayer(torch.nn.Module):
    """`cores` holds a parameter for each input of `network`, in order."""

    bias: torch.nn.Parameter | None

    def __init__(
        self,
        network: NetworkLike,
        weight_shape: Sequence[int],
        bias_size: int | None,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self.weight_shape = tuple(weight_shape)
        self.network = net = _with_sizes(as_network(network), self.weight_shape)
        self.cores = torch.nn.ParameterList(
            torch.empty(shape, device=device, dtype=dtype) for shape in net.inputs.values()
        )
        zeros = torch.zeros(bias_size or 0, device=device, dtype=dtype)
        self.register_parameter("bias", torch.nn.Parameter(zeros) if bias_size else None)
        self._core_keys = [str(number) for number in range(len(net.inputs))]
        is_real = not any(is_complex(node.content) for node in net.nodes)
        self._least_dtype = torch.float32 if is_real else torch.complex64
        # Two factors are as safe in half precision as two of PyTorch's own layers.
        self._may_stay_narrow = len(net.nodes) <= 2 and net.is_plain

    def reset_parameters(self, seed: int = 0) -> None:
        """Draw Gaussian cores that make the weight as large as PyTorch's. Zero the bias."""
        net, arrays = self.network, random_arrays(self.network, seed=seed)
        if arrays and (norm := unit_tensor(Tensor(net, arrays))[1]):
            wanted = math.sqrt(self._first_variance() * math.prod(net.shape))
            arrays = scaled(net, arrays, arrays, wanted / norm)
        self.assign(arrays, torch.zeros(()))

    @property
    def weight(self) -> torch.Tensor:
        """The dense weight, computed anew. Gradients flow through it to the cores."""
        return self._in_own_dtype(self._dense_weight)

    def to_model(self) -> Model:
        """A copy of the weight as it is now, to save, draw or search from."""
        arrays = map(to_numpy, self._core_list())
        return Model(self.network, dict(zip(self.network.inputs, arrays, strict=True)))

    @torch.no_grad()
    def assign(self, arrays: Mapping[str, Any], bias: torch.Tensor | None) -> Self:
        """Copy the network's arrays in, and a bias if there is one."""
        for name, core in zip(self.network.inputs, self.cores, strict=True):
            core.copy_(torch.from_numpy(np.array(arrays[name])))
        if self.bias is not None and bias is not None:
            if bias.shape not in (self.bias.shape, ()):
                raise DataError(
                    f"the bias needs shape {tuple(self.bias.shape)}, not {tuple(bias.shape)}"
                )
            self.bias.copy_(bias)
        return self

    def _first_variance(self) -> float:
        """That of the entries of a new weight."""
        return 1 / (3 * math.prod(self.weight_shape[1:]))

    @cached_property
    def _nodes(self) -> SimpleNodes:
        return SimpleNodes(self.network)

    def _dense_weight(self, cores: list[torch.Tensor], like: torch.Tensor) -> torch.Tensor:
        dense = self._nodes.whole(list(self._nodes.arrays(cores, like).values()))
        return dense.reshape(-1, *self.weight_shape[1:])

    def _core_list(self) -> list[torch.Tensor]:
        cores = self.cores  # whose own iterator takes as long as a small product
        return [getattr(cores, key) for key in self._core_keys]

    def _in_own_dtype(self, product: Product) -> torch.Tensor:
        """A product of the cores alone, whatever autocast says. Its operand is only a model."""
        owned = [*self._core_list(), self.bias, torch.zeros((), dtype=torch.float64)]
        first = next(iter([tensor for tensor in owned if tensor is not None]))
        like = first.new_zeros(())
        result = TORCH.without_autocast(like.device, self._in_precision, product, like)
        return result.to(like.dtype) if like.dtype in _HALF_PRECISION else result

    def _in_precision(self, product: Product, operand: torch.Tensor) -> torch.Tensor:
        """Longer products are widened, since their terms can cancel or leave float16's range."""
        cores = self._core_list()
        if self._may_stay_narrow and cores[0].dtype == operand.dtype:
            return product(cores, operand)
        dtype = torch.promote_types(self._least_dtype, operand.dtype)
        for core in cores:
            dtype = torch.promote_types(dtype, core.dtype)
        cores = [core.to(dtype) for core in cores]
        return TORCH.without_autocast(operand.device, product, cores, operand.to(dtype))

    def _applied(self, product: Product, features: torch.Tensor) -> torch.Tensor:
        """The layer's output, in the dtype that PyTorch's own layer would give."""
        result = self._in_precision(product, features)
        if result.dtype != torch.float32:
            return result
        if features.dtype in _HALF_PRECISION:
            return result.to(TORCH.autocast_dtype(features.device) or features.dtype)
        autocast = TORCH.autocast_dtype(features.device)
        return result if autocast is None else result.to(autocast)


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    wide = torch.promote_types(tensor.dtype, torch.float32)  # NumPy has no bfloat16
    return tensor.to(wide).numpy(force=True)


def shape_and_dtype(
    model: Model, axes: int, dtype: torch.dtype | None
) -> tuple[tuple[int, ...], torch.dtype]:
    """Those of a layer that is made from a model of its weight."""
    if len(model.shape) != axes:
        wanted = "is a matrix" if axes == 2 else f"has {axes} axes"
        raise DataError(f"a weight {wanted}, but the model has shape {model.shape}")
    dtype = dtype or torch.get_default_dtype()
    return model.shape, dtype.to_complex() if any(
        map(np.iscomplexobj, model.arrays.values())
    ) else dtype


def split_legs(net: Network, columns: int) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """The legs of a matrix's rows and of its columns, if the last ones make so many columns."""
    legs = sum(net.output, ())
    for split in range(len(legs) + 1):
        if math.prod([net.extents[leg] for leg in legs[split:]]) == columns:
            return legs[:split], legs[split:]
    return None


def _with_sizes(net: Network, weight_shape: tuple[int, ...]) -> Network:
    if net.open_dims and len(net.output) == len(weight_shape):
        net = bind_shapes(net, {}, weight_shape)
    if net.open_dims:
        raise DataError(f"dim '{net.open_dims[0]}' needs a value: the layer's sizes do not fix it")
    return net
