"""PyTorch layers whose weights are networks, and compressing models. It needs the `torch` extra."""

from tnlang.extras import needs_extra

with needs_extra("torch"):
    from tnlang.torch.compression.compress import compress
    from tnlang.torch.files import load, save
    from tnlang.torch.layers.convolution import TensorNetworkConv1d, TensorNetworkConv2d
    from tnlang.torch.layers.embedding import TensorNetworkEmbedding
    from tnlang.torch.layers.linear import TensorNetworkLinear, compress_linear

__all__ = [
    "TensorNetworkConv1d",
    "TensorNetworkConv2d",
    "TensorNetworkEmbedding",
    "TensorNetworkLinear",
    "compress",
    "compress_linear",
    "load",
    "save",
]
