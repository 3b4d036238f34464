"""What a fit assumes of the arrays before it sees the data."""

from __future__ import annotations

from collections.abc import Container, Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tnlang.model.normal_equations import Layout
from tnlang.model.tensor import Arrays, squared_norm


class Prior(NamedTuple):
    """By default none. A learnt one is Gaussian, with a mean and a covariance for each node."""

    is_learnt: bool = False
    # The root of a fixed penalty on the caller's arrays, over the norm of the caller's data.
    ridge_root: Fraction | int = 0


class Ridge(NamedTuple):
    """A node's penalty is `fixed`, plus `fading` times the squared error over its mean square."""

    fixed: float = 0.0
    fading: float = 0.0
    # Whether a fading one pulls slices towards their mean, and not towards zero.
    is_centred: bool = False
    # For rates, a fixed one acts as further counts of these sizes, and so keeps them above zero.
    means: dict[str, float] | None = None

    def penalty(self, arrays: Arrays, nodes: Iterable[str]) -> tuple[float, Arrays]:
        """The fixed penalty on some nodes, and its gradients."""
        value, gradients = 0.0, {}
        for node in nodes if self.fixed else ():
            if self.means:
                ratios = np.maximum(arrays[node] / self.means[node], 1e-100)
                value += self.means[node] * float(np.sum(ratios - 1 - np.log(ratios)))
                gradients[node] = self.fixed * (1 - 1 / ratios)
            else:
                value += squared_norm(arrays[node])
                gradients[node] = 2 * self.fixed * arrays[node]
        return self.fixed * value, gradients


def learnt_prior(
    folded: np.ndarray,
    gram: np.ndarray,
    layout: Layout,
    features: Container[str],
    least_energy: float,
    most_variance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the inverse covariance of a node's slices, estimated from the node itself.

    Each value of a bond is measured by its effect on the predictions, which `gram` gives, so that
    the gauge does not matter. `features` are in like units already, and a rare one must not pass
    for a small one. The variance is that of predictions of at least `least_energy`; but in the
    array's own terms, it is at most `most_variance`.
    """
    ranks = layout.ranks
    effects = gram.diagonal(0, 1, 2).real.sum(0).reshape(ranks)
    if axes := tuple([axis for axis, link in enumerate(layout.links) if link in features]):
        effects = np.broadcast_to(effects.mean(axes, keepdims=True), ranks)
    effects = np.sqrt(np.where(effects > 0, effects, abs(effects).mean() or 1.0)).reshape(-1, 1)
    mean, fitted_share = _shrunk_mean(folded)
    deviations = (folded - mean) * effects
    variance = squared_norm(deviations) / deviations.size / (1 - fitted_share)
    variance = min(max(variance, least_energy / mean.size), most_variance * np.mean(effects**2))
    precision = _precision_over_bonds(deviations, ranks) / variance
    return mean, effects * precision * effects.T


def _shrunk_mean(slices: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean slice as far as it stands out from zero, and the share of the freedom it takes."""
    count, mean = len(slices), slices.mean(0)
    if count == 1:
        return 0 * mean, 0.0
    signal, noise = abs(mean) ** 2, slices.var(0, ddof=1) / count
    kept = np.maximum(signal - noise, 0) / np.maximum(signal, 1e-300)
    return kept * mean, float(kept.mean()) / count


def _precision_over_bonds(deviations: np.ndarray, ranks: list[int]) -> np.ndarray:
    """A product of one inverse covariance for each bond, each pulled towards the identity."""
    variance = squared_norm(deviations) / deviations.size
    if not variance or deviations.size == max(ranks, default=deviations.size):
        return np.eye(deviations.shape[1])  # one vector tells nothing of its own covariance
    tensor, precision = deviations.reshape(len(deviations), *ranks, -1), np.eye(1)
    for axis, rank in enumerate(ranks, start=1):
        fibres = tensor.swapaxes(0, axis).reshape(rank, -1)
        factor = np.linalg.inv(fibres @ fibres.conj().T / variance + rank * np.eye(rank))
        precision = (precision[:, None, :, None] * factor[:, None]).reshape(
            -1, len(precision) * rank
        )
    return precision * (squared_norm(deviations) / np.vdot(deviations, precision @ deviations).real)
