"""Adam on minibatches of samples, with the iterates averaged."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tnlang.fitting.data.base import ObservedProblem
from tnlang.fitting.losses import Evaluation
from tnlang.fitting.stopping import check_time
from tnlang.model.simple_form import SAMPLE, network_of
from tnlang.model.tensor import Arrays, unit_of
from tnlang.runtime import compile

# A pass takes each sample once, as far as these bounds on its steps and their samples allow.
_STEPS, _BATCH = (20, 300), (64, 512)
# How long the means of the gradient and of its square remember.
_MOMENTUM, _MEMORY = 0.9, 0.99
# Iterates are averaged over about a pass, and at least this many steps.
_AVERAGED = 50
# Entries whose gradient is this far below the usual one take shorter steps.
_DAMPING = 0.1
_DROPOUT = 0.15


def steps_and_batch(samples: int) -> tuple[int, int]:
    batch = min(samples, int(np.clip(samples // _STEPS[1], *_BATCH)))
    return int(np.clip(samples // batch, *_STEPS)), batch


class Minibatches:
    """Improves some nodes of a problem whose network has a leg of samples.

    The rows of the `dropped` matrices of features are replaced by their mean now and then.
    """

    def __init__(
        self,
        problem: ObservedProblem,
        evaluate: Evaluation,
        weights: np.ndarray | None,
        arrays: Arrays,
        nodes: Sequence[str],
        rng: np.random.Generator,
        dropped: Sequence[str] = (),
    ) -> None:
        self._evaluate, self._weights, self._values = evaluate, weights, problem.values
        self._form, self._arrays, self._nodes, self._rng = problem.form, arrays, nodes, rng
        net, (self._count, self._size) = problem.form.network, steps_and_batch(len(problem.values))
        self._sampled = {
            name: net.node_by_name[name].indices.index(SAMPLE) for name in net.ends[SAMPLE]
        }
        batch = network_of(net.nodes, net.output, {**net.extents, SAMPLE: self._size})
        self._program = compile(batch, effort=100)
        self._inputs = self._form.collect(arrays, nodes)
        self._sizes = [array.size for array in self._inputs.values()]
        self._point = np.concatenate([array.ravel() for array in self._inputs.values()])
        self._views = self._unpacked(self._point)
        self._mean, self._slope = self._point.copy(), np.zeros_like(self._point)
        self._square, self._steps, self._unit = np.zeros_like(self._point), 0, 0.0
        self._order = np.zeros(0, int)
        self._means = {name: arrays[name].mean(0) for name in dropped}

    def run(self, rate: float) -> tuple[Arrays, float]:
        """Make a pass. Gives the averaged arrays, and the mean loss that it met on the way.

        Each entry moves by about `rate` times the largest of its array at each step.
        """
        parts = np.split(abs(self._point), np.cumsum(self._sizes)[:-1])
        scales = np.repeat([part.max() for part in parts], self._sizes)
        total = 0.0
        for _ in range(self._count):
            check_time()
            value, gradient = self._gradient()
            if not math.isfinite(total := total + value):
                return self._arrays, math.inf
            self._unit = self._unit or unit_of(gradient * scales)
            self._step(gradient * (scales / self._unit), rate * scales)
        return self._arrays | self._unpacked(self._mean.copy()), total / self._count

    def _step(self, gradient: np.ndarray, lengths: np.ndarray) -> None:
        self._steps += 1
        # The slope starts from zero, which makes the first steps short.
        self._slope += (1 - _MOMENTUM) * (gradient - self._slope)
        self._square += max(1 - _MEMORY, 1 / self._steps) * (gradient**2 - self._square)
        sizes = np.sqrt(self._square)
        self._point -= lengths * self._slope / (sizes + (_DAMPING * sizes.mean() or 1.0))
        window = min(max(_AVERAGED, self._count), (1 + self._steps) / 2)
        self._mean += (self._point - self._mean) / window

    def _gradient(self) -> tuple[float, np.ndarray]:
        if len(self._order) < self._size:
            self._order = self._rng.permutation(len(self._values))
        rows, self._order = self._order[: self._size], self._order[self._size :]
        batch = {name: self._arrays[name].take(rows, axis) for name, axis in self._sampled.items()}
        kept = (self._rng.random((len(self._means), self._size, 1)) >= _DROPOUT) / (1 - _DROPOUT)
        for (name, mean), factors in zip(self._means.items(), kept, strict=True):
            batch[name] = mean + factors * (batch[name] - mean)
        predicted, pull_back = self._program.vjp(self._arrays | self._views | batch)
        weights = None if self._weights is None else self._weights[rows]
        value, slopes = self._evaluate(predicted, self._values[rows], weights)
        by_node = pull_back(slopes)
        by_input: dict[str, np.ndarray] = {}
        for node in self._nodes:
            source, gradient = self._form.sources[node][0], by_node[node].ravel()
            by_input[source] = by_input[source] + gradient if source in by_input else gradient
        return value, np.concatenate([by_input[name] for name in self._inputs])

    def _unpacked(self, vector: np.ndarray) -> Arrays:
        parts = dict(zip(self._inputs, np.split(vector, np.cumsum(self._sizes)[:-1]), strict=True))
        spread = self._form.spread(parts)
        return {node: spread[node] for node in self._nodes}
