"""The fewest parameters with which TensorLy's train, Tucker and CP formats reach an error."""

import math

import numpy as np
import tensorly as tl
from tensorly.decomposition import parafac, tensor_train, tucker


def train(x, ranks):
    return tensor_train(x, [1, *ranks, 1])


def train_size(shape, ranks):
    return sum(map(math.prod, zip([1, *ranks], shape, [*ranks, 1], strict=True)))


def tucker_model(x, ranks):
    return tucker(x, ranks, n_iter_max=8, tol=1e-5)


def tucker_size(shape, ranks):
    return math.prod(ranks) + sum(map(math.prod, zip(shape, ranks, strict=True)))


def cp(x, rank):
    start = "svd" if rank <= min(x.shape) else "random"
    return parafac(x, rank, 300, init=start, tol=1e-7, linesearch=x.ndim > 2, random_state=0)


def error_of(x, model):
    return np.linalg.norm(model.to_tensor() - x) / np.linalg.norm(x)


def singular_values(x, kind):
    """Those of the unfolding that each rank of a train or Tucker model limits."""
    if kind == "train":
        unfoldings = [x.reshape(math.prod(x.shape[:n]), -1) for n in range(1, x.ndim)]
    else:
        unfoldings = [tl.unfold(x, mode) for mode in range(x.ndim)]
    return [np.linalg.svd(unfolding, compute_uv=False) for unfolding in unfoldings]


FORMATS = {"train": (train, train_size), "Tucker": (tucker_model, tucker_size)}


def by_threshold(x, kind):
    """Ever larger ranks, by keeping every singular value above a falling threshold."""
    spectra = singular_values(x, kind)
    thresholds = np.sort(np.concatenate(spectra))[::-1]
    return [[max(1, int((values >= cut).sum())) for values in spectra] for cut in thresholds]


def first_that_meets(options, meets):
    """By bisection, given that the last option does."""
    low, high = -1, len(options) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if meets(options[middle]) else (middle, high)
    return options[high]


def tuned_ranks(x, kind, tol, best_so_far):
    """The least size: by a threshold, then by lowering one rank, alone or with another raised."""
    decompose, size = FORMATS[kind]

    def meets(ranks):
        return error_of(x, decompose(x, ranks)) <= tol

    options = [r for r in by_threshold(x, kind) if size(x.shape, r) < 1.5 * best_so_far]
    if not options or not meets(options[-1]):
        return math.inf
    ranks = first_that_meets(options, meets)
    steps = np.eye(len(ranks), dtype=int)
    changes = [*-steps, *(up - down for up in steps for down in steps)]
    while True:
        nearby = [(ranks + change).tolist() for change in changes]
        smaller = [r for r in nearby if min(r) and size(x.shape, r) < size(x.shape, ranks)]
        better = next(filter(meets, sorted(smaller, key=lambda r: size(x.shape, r))), None)
        if better is None:
            return size(x.shape, ranks)
        ranks = better


def tuned_size(x, tol):
    """The best format's name and size."""
    sizes = {"dense": x.size}
    for kind in FORMATS:
        sizes[kind] = tuned_ranks(x, kind, tol, min(sizes.values()))

    def meets(rank):
        return error_of(x, cp(x, rank)) <= tol

    ranks = range(1, (min(sizes.values()) - 1) // sum(x.shape) + 1)
    if ranks and meets(ranks[-1]):
        sizes["CP"] = sum(x.shape) * first_that_meets(ranks, meets)
    return min(sizes.items(), key=lambda item: item[1])


def curves(x, most):
    """For each format, sizes up to `most` with their errors."""
    found = {}
    for kind, (decompose, size) in FORMATS.items():
        options = [r for r in by_threshold(x, kind) if size(x.shape, r) <= most]
        options = options[:: max(1, len(options) // 12)]
        found[kind] = [(size(x.shape, r), error_of(x, decompose(x, r))) for r in options]
    ranks = np.unique(np.geomspace(1, most // sum(x.shape), 8).astype(int)).tolist()
    found["CP"] = [(rank * sum(x.shape), error_of(x, cp(x, rank))) for rank in ranks]
    return found
