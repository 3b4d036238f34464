"""The stages of a fit to samples by minibatches, which held-out samples stop."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from tnlang.fitting import losses
from tnlang.fitting.additive import additive_fit
from tnlang.fitting.data.base import ObservedProblem, time_of
from tnlang.fitting.data.factored_samples import FactoredSamples, feature_matrices
from tnlang.fitting.data.under_loss import WeightedSamples
from tnlang.fitting.driver import Fit, Observer, improve, judge
from tnlang.fitting.loss_stages import LossStages
from tnlang.fitting.neutral_start import neutral_start
from tnlang.fitting.objective import Objective
from tnlang.fitting.risks import risk_of
from tnlang.fitting.solvers.minibatches import Minibatches, steps_and_batch
from tnlang.fitting.stages import STALL, Stages
from tnlang.fitting.stopping import OutOfTime, until
from tnlang.model.model import Step
from tnlang.model.tensor import Tensor
from tnlang.runtime import kernel

# Sweeps over all the samples at once are made only up to these nanoseconds, and these nodes.
_LONGEST_SWEEP, _MOST_SWEPT_NODES, _TRIAL_SWEEPS = 2e8, 24, 3
_MANY_SAMPLES = 20_000
# The rate of steps, times the root of the number of nodes.
_RATE = 0.025
# Passes end once held-out data have not gained for this many, or for half of those before.
_PATIENCE, _MOST_PASSES = 12, 400
# The size of the first predictions, beside that of the data.
_FIRST_SIZE = 0.3


def stages_for(objective: Objective) -> type[Stages]:
    """The stages that suit an objective."""
    if isinstance(objective.data, FactoredSamples | WeightedSamples):
        return MinibatchStages
    return Stages if objective.is_plain else LossStages


class MinibatchStages(LossStages):
    """Minibatches come first if samples are many or sweeps costly, or from a neutral start."""

    @cached_property
    def sweep_cost(self) -> float:
        if self._can_sweep:
            return super().sweep_cost
        flops, samples = kernel(self._problem.form.network, 2).flops, len(self._problem.values)
        steps, batch = steps_and_batch(samples)
        return steps * time_of(6 * flops * batch / samples, len(self.net.nodes))

    def plain_answer(self) -> Fit | None:
        objective = self.objective
        if objective.nonnegative or self.tol or not objective.prior.is_learnt:
            return None
        return additive_fit(objective, self.net, self.deadline)

    def from_start(self, observe: Observer | None, number: int) -> Fit:
        objective, rng = self.objective, np.random.default_rng([self.seed, number])
        neutral = None if self.init and not number else self._neutral(rng)
        start = neutral or self._drawn(rng, number)
        # Steps of Adam keep no signs, and know no complex numbers.
        is_barred = objective.nonnegative or any(map(np.iscomplexobj, start.arrays.values()))
        is_few = objective.data.groups < _MANY_SAMPLES and not neutral
        if is_barred or (is_few and self._can_sweep):
            return self.improved(start, observe)
        fit = self._stopped_early(start, rng, observe)
        # Near a neutral start, stopping early is the prior. Elsewhere it only saves sweeps.
        is_prior = objective.prior.is_learnt and (neutral is not None or not self._can_sweep)
        if fit.reason != "converged" or (is_prior and not self._sweeps_gain(fit)):
            return fit
        swept = self.improved(fit, observe)
        swept = replace(swept, history=fit.history + swept.history)
        return min(fit, swept, key=lambda each: each.score) if is_prior else swept

    def finished(self, best: Fit, observe: Observer | None) -> Fit:
        if not best.passes:
            return super().finished(best, observe)
        if self.objective.held_out is None or best.reason == "time_limit":
            return best
        whole = replace(self, objective=self.objective.on_all_data())
        passes = whole._passes(best, np.random.default_rng([self.seed, 0, 1]))
        # The samples that were held out are learnt in half the passes that the others took.
        try:
            for tensor, step in islice(passes, 1 + best.passes // 2):
                best = replace(best, arrays=tensor.arrays, history=(*best.history, step))
                if observe is not None:
                    observe(step.error, partial(replace, best, reason="interrupted"))
        except OutOfTime:
            return replace(best, reason="time_limit")
        return best

    def _stopped_early(
        self, start: Tensor, rng: np.random.Generator, observe: Observer | None
    ) -> Fit:
        """The pass that does best on held-out samples, or with none on the others."""
        objective, judges = self.objective, self.objective.held_out or self.objective.data
        risk = risk_of(objective.loss, judges, judges.problem(self.net))
        best, least, count = start, risk.error(risk.problem.form.spread(start.arrays)), 0
        history: list[Step] = []

        def so_far(reason: str = "interrupted") -> Fit:
            fit = judge(objective, best, "start")
            return replace(
                fit, reason=reason, history=tuple(history) or fit.history, passes=count or 1
            )

        try:
            for tensor, step in islice(self._passes(start, rng), _MOST_PASSES):
                history.append(step)
                error = risk.error(risk.problem.form.spread(tensor.arrays))
                if error < least - STALL * abs(least):
                    best, least, count = tensor, error, len(history)
                if observe is not None:
                    observe(step.error, so_far)
                is_near = self.tol is not None and step.error <= self.tol and best is tensor
                if is_near and (fit := so_far("tol")).error <= (self.tol or 0):
                    return fit
                if len(history) - count >= max(_PATIENCE, count / 2) or least < risk.negligible:
                    break
        except OutOfTime:
            return so_far("time_limit")
        return so_far("converged")

    def _passes(self, start: Tensor, rng: np.random.Generator) -> Iterator[tuple[Tensor, Step]]:
        """The model after each pass, until one leaves the loss's domain."""
        problem, loss = self._problem, self.objective.loss
        form, nodes = problem.form, problem.form.occurrences(self.free)
        arrays, weights = form.spread(problem.in_units(start.arrays)), self.objective.data.weights
        evaluate = losses.squared if loss is None else loss.evaluate
        # Dropout shrinks the predictions, which biases a regression but changes no label.
        dropped = feature_matrices(form) if self.objective.has_labels else []
        batches = Minibatches(problem, evaluate, weights, arrays, nodes, rng, dropped)
        while True:
            with until(self.deadline):
                arrays, value = batches.run(_RATE / math.sqrt(len(nodes)))
            if not math.isfinite(value):
                return
            error = value if loss else problem.error_of(value * problem.values.size)
            inputs = problem.out_of_units(form.collect(arrays, nodes))
            yield Tensor(self.net, start.arrays | inputs), Step(start.parameters, error, "pass")

    def _sweeps_gain(self, fit: Fit) -> bool:
        """Whether the minibatches ended short of what the data could tell."""
        if not self._can_sweep:
            return False
        swept = improve(self.objective, fit, self._schedule(STALL)._replace(sweeps=_TRIAL_SWEEPS))
        return swept.score < fit.score - self.objective.luck(fit.score)

    def _neutral(self, rng: np.random.Generator) -> Tensor | None:
        objective, problem = self.objective, self._problem
        if objective.fixed:
            return None
        size = _FIRST_SIZE * problem.reference / math.sqrt(problem.values.size)
        if (arrays := neutral_start(problem, size, rng)) is None:
            return None
        start = self._with_signs(problem.form.collect(arrays, arrays))
        return start if math.isfinite(objective.error(start)) else None

    @cached_property
    def _problem(self) -> ObservedProblem:
        problem = self.objective.data.problem(self.net, self.free)
        assert isinstance(problem, ObservedProblem)
        return problem

    @cached_property
    def _can_sweep(self) -> bool:
        nodes = self._problem.form.occurrences(self.free)
        return len(nodes) <= _MOST_SWEPT_NODES and self._problem.sweep_cost(nodes) <= _LONGEST_SWEEP
