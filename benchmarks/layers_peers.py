"""Other ways to compress a model's layers. Each gives a copy whose dense weights are changed."""

import copy
import warnings

import torch
from torch import nn


def chosen(model, names):
    return [model.get_submodule(name) for name in names]


def by_svd(case, names, ratio, is_whitened):
    """Each layer at the same ratio, whitened by the second moments of its calibration inputs."""
    small, moments = copy.deepcopy(case.model), {}

    def record(layer, inputs):
        rows = inputs[0].flatten(0, -2)
        moments[layer] = moments.get(layer, 0) + rows.T @ rows

    hooks = [layer.register_forward_pre_hook(record) for layer in chosen(small, names)]
    if is_whitened:
        case.outputs(small, case.calibration)
    for hook, layer in zip(hooks, chosen(small, names), strict=True):
        hook.remove()
        weight = layer.weight.data if isinstance(layer, nn.Linear) else layer.weight.data.T
        gram = weight @ moments[layer] @ weight.T if is_whitened else weight @ weight.T
        rank = int(weight.numel() / ratio / sum(weight.shape))
        basis = torch.linalg.eigh(gram).eigenvectors[:, -rank:]
        weight.copy_(basis @ (basis.T @ weight))
    return small


def by_tensorly_torch(case, names, ratio, factorization, least_kept):
    """Layers of fewer than `least_kept` parameters stay dense, and the others make up for it."""
    import tltorch

    small = copy.deepcopy(case.model)
    total = sum(layer.weight.numel() for layer in chosen(small, names))
    large = [layer for layer in chosen(small, names) if layer.weight.numel() >= least_kept]
    kept = total - sum(layer.weight.numel() for layer in large)
    share = (total / ratio - kept) / (total - kept)
    for layer in large:
        torch.manual_seed(0)
        weight = layer.weight.data.flatten(2).squeeze(2)
        # A train has the kernel in the middle, and Tucker leaves it whole.
        order = [0, 2, 1] if factorization == "tt" and weight.ndim == 3 else range(weight.ndim)
        options = {"fixed_rank_modes": [2]} if (factorization, weight.ndim) == ("tucker", 3) else {}
        tensor = weight.permute(*order)
        with warnings.catch_warnings(action="ignore"):
            factorized = tltorch.FactorizedTensor.new(tensor.shape, share, factorization, **options)
            factorized.init_from_tensor(tensor)
        layer.weight.data = (
            factorized.to_tensor().detach().permute(*order).reshape(layer.weight.shape)
        )
    return small
