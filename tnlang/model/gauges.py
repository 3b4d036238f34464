"""Other arrays for the same value."""

from __future__ import annotations

from tnlang.model.blocks import scaled_blocks, with_arrays
from tnlang.model.conversion import padded
from tnlang.model.magnitudes import magnitude
from tnlang.model.sites import own_sites
from tnlang.model.sweeps import Sweep
from tnlang.model.tensor import Tensor
from tnlang.model.trees import as_tree


def orthogonalised(tensor: Tensor, centre: str) -> Tensor:
    """A plain tree with every other node orthonormal towards one, but for zeros in excess ranks."""
    tree = as_tree(tensor.network, centre)
    assert tree is not None
    blocks, exponent = Sweep(own_sites(tree.network, tensor), tree).project()
    blocks = scaled_blocks(blocks, magnitude(1, exponent), centre)
    return with_arrays(tensor.network, padded(blocks, tree.network))
