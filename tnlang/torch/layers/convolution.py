"""`torch.nn.Conv1d` and `Conv2d`, with a network for the weight."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch

from tnlang.errors import DataError
from tnlang.formats import dense
from tnlang.model import Model
from tnlang.syntax import NetworkLike
from tnlang.torch.layers.base import NetworkLayer, shape_and_dtype
from tnlang.torch.layers.function import TORCH, size_class
from tnlang.torch.layers.stages import Chain, Legs, Shuffle, plan_chain, with_legs_cut

Sizes = int | Sequence[int]

# A trace keeps one chain for all sizes: the one for so many pixels.
TRACED_PIXELS = 1024


class _Convolution(NetworkLayer):
    """The network's entries, in order, are those of the weight of PyTorch's own layer."""

    _plain: ClassVar[Any]
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        network: NetworkLike,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        seed: int = 0,
    ) -> None:
        geometry: list[Any] = [kernel_size, stride, padding, dilation, groups, bias, padding_mode]
        try:
            plain = self._plain(in_channels, out_channels, *geometry, device="meta")
        except ValueError as error:
            raise DataError(str(error)) from None
        super().__init__(network, plain.weight.shape, out_channels if bias else None, device, dtype)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride = plain.kernel_size, plain.stride
        self.padding, self.padding_mode, self.dilation = plain.padding, padding_mode, plain.dilation
        # A convolution itself can pad only with zeros, and alike on both sides.
        margins = list(plain._reversed_padding_repeated_twice)
        is_even = padding_mode == "zeros" and margins[::2] == margins[1::2]
        self._margins = None if is_even else margins
        self._zeros = margins[::-2] if is_even else [0] * self._axes
        self._sort_legs()
        self._chains: dict[int, Chain] = {}
        self._traced = self._chain(TRACED_PIXELS)
        self.reset_parameters(seed)

    @classmethod
    def from_model(
        cls,
        model: Model,
        bias: torch.Tensor | None = None,
        *,
        groups: int = 1,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> Self:
        """The layer whose weight is a model of shape (out_channels, in_channels / groups, ...)."""
        (outputs, inputs, *kernel), dtype = shape_and_dtype(model, 2 + cls._axes, dtype)
        options |= {"groups": groups, "bias": bias is not None, "dtype": dtype}
        layer = cls(inputs * groups, outputs, kernel, model.network, **options)
        return layer.assign(model.arrays, bias)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        sizes_are_tensors = torch.jit.is_tracing()  # type: ignore[attr-defined]
        channels = images.shape[-1 - self._axes : -self._axes]
        if not sizes_are_tensors and (
            channels != (self.in_channels,) or images.ndim > self._axes + 2
        ):
            raise DataError(
                f"the layer takes {self.in_channels} channels and {self._axes} more axes, with or "
                f"without a batch before them, but the input has shape {tuple(images.shape)}"
            )
        if images.ndim == self._axes + 1:
            return self._applied(self._convolved, images[None])[0]
        return self._applied(self._convolved, images)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}, padding={self.padding}, dilation={self.dilation}, "
            f"groups={self.groups}, bias={self.bias is not None}, "
            f"weight_parameters={self.network.num_parameters}"
        )

    def _sort_legs(self) -> None:
        net, (outputs, *others) = self._nodes.network, self.weight_shape
        if with_legs_cut(net, self.weight_shape) is None:
            raise DataError(
                f"the weight has shape {self.weight_shape}, which no split or fusion of the "
                f"network's axes {self.network.shape} gives"
            )
        shape = (self.groups, outputs // self.groups, *others)
        # Where the groups cut across the legs, the weight is formed, and counts as the one node.
        cut = with_legs_cut(net, shape)
        self._is_formed = cut is None
        cut = cut or with_legs_cut(dense(shape), shape)
        assert cut is not None
        self._parts, runs = cut
        self._legs = Legs(runs[0], runs[1], runs[2], tuple(runs[3:]))

    def _chain(self, pixels: int) -> Chain:
        if pixels not in self._chains:
            self._chains[pixels] = plan_chain(self._parts, self._legs, self.stride, pixels)
        return self._chains[pixels]

    def _convolved(self, cores: list[torch.Tensor], images: torch.Tensor) -> torch.Tensor:
        chain = self._traced
        if not TORCH.is_tracing():
            pixels = images.numel() // (self.in_channels * math.prod(self.stride))
            chain = self._chain(size_class(pixels))
        if self._is_formed:
            arrays = {chain.stages[0].nodes[0]: self._dense_weight(cores, images)}
        else:
            arrays = self._nodes.arrays(cores, images)
        bias = None if self.bias is None else self.bias.to(images.dtype)
        if self._margins is not None:
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            images = torch.nn.functional.pad(images, self._margins, mode)
        convolve = torch.conv1d if self._axes == 1 else torch.conv2d
        for number, stage in enumerate(chain.stages, start=1):
            weight = stage.weight([arrays[name] for name in stage.nodes])
            adds_bias = number == len(chain.stages) and chain.last_shuffle is None
            images = convolve(
                self._shuffled(images, stage.shuffle),
                weight.reshape(stage.weight_shape),
                bias if adds_bias else None,
                _where(stage.is_along, self.stride, 1),
                _where(stage.is_along, self._zeros, 0),
                _where(stage.is_along, self.dilation, 1),
                stage.groups,
            )
        if chain.last_shuffle is None:
            return images
        images = self._shuffled(images, chain.last_shuffle)
        return images if bias is None else images + bias.reshape(-1, *[1] * self._axes)

    def _shuffled(self, images: torch.Tensor, shuffle: Shuffle | None) -> torch.Tensor:
        if shuffle is None:
            return images
        grid, count = images.shape[2:], len(shuffle.shape)
        order = [
            0,
            *[1 + axis for axis in shuffle.order],
            *range(1 + count, 1 + count + self._axes),
        ]
        images = images.reshape(-1, *shuffle.shape, *grid).permute(order)
        return images.reshape(-1, shuffle.channels, *grid)


class TensorNetworkConv1d(_Convolution):
    """`torch.nn.Conv1d`, with a network of shape (out_channels, in_channels / groups, width)."""

    _plain, _axes = torch.nn.Conv1d, 1


class TensorNetworkConv2d(_Convolution):
    """`torch.nn.Conv2d`, with a network of shape (out_channels, in_channels / groups, *kernel)."""

    _plain, _axes = torch.nn.Conv2d, 2


def _where(is_along: Sequence[bool], values: Sequence[int], otherwise: int) -> list[int]:
    return [value if is_on else otherwise for is_on, value in zip(is_along, values, strict=True)]
