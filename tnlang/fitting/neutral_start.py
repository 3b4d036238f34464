"""A start for products of many features: each node passes on what it gets, whatever the sample.

A random product of many factors is huge on a few samples and nothing on the rest. Near this start
the model is instead a sum of one small term for each feature, and interactions grow out of that.
"""

from __future__ import annotations

import math

import numpy as np

from tnlang.fitting.data.base import ObservedProblem
from tnlang.fitting.data.factored_samples import feature_matrices
from tnlang.model.simple_form import SimpleForm
from tnlang.model.tensor import Arrays, squared_norm

# A feature vector counts as having a constant part if the rest has at most this mean square.
_MOST_VARIATION = 0.25
_NOISE = 0.1


def constant_parts(form: SimpleForm) -> Arrays:
    """For each leg, the mix of its features that is nearest to 1; empty unless all are near it."""
    constants = {}
    for name in feature_matrices(form):
        leg, features = form.network.node_by_name[name].indices[1], form.constants[name]
        constants[leg] = np.linalg.lstsq(features, np.ones(len(features)), 1e-8)[0]
        if squared_norm(features @ constants[leg] - 1) > _MOST_VARIATION * len(features):
            return {}
    return constants


def neutral_start(problem: ObservedProblem, size: float, rng: np.random.Generator) -> Arrays | None:
    """Arrays for every input's own node, whose predictions are of about that size.

    None unless the samples are products of vectors that each have a constant part.
    """
    form, net = problem.form, problem.form.network
    if not (constants := constant_parts(form)):
        return None
    outputs = {leg for axis in net.output for leg in axis}
    names = [name for name, (source, _) in form.sources.items() if name == source]
    # This node reads the result off the bonds.
    last = max(
        reversed(names), key=lambda name: bool(outputs & set(net.node_by_name[name].indices))
    )
    arrays = {}
    for name in names:
        indices, shape = net.node_by_name[name].indices, form.shapes[name]
        grid = dict(zip(indices, np.indices(shape, sparse=True), strict=True))
        bonds = [grid[i] for i in indices if i not in constants and i not in outputs]
        array = math.prod(
            [constants[i][grid[i]] for i in indices if i in constants], start=np.ones(shape)
        )
        if name == last:
            array = array * rng.standard_normal(
                [1 if i in constants else net.extents[i] for i in indices]
            )
        else:
            array = math.prod([bond == bonds[0] for bond in bonds], start=array)
        spread = _NOISE * abs(array).max() / math.sqrt(len(names) * max([1, *map(np.size, bonds)]))
        arrays[name] = np.asarray(array + spread * rng.standard_normal(shape))
    found = problem.norm(form.spread(form.collect(arrays, names))) / math.sqrt(problem.values.size)
    if not 0 < found < math.inf:
        return None
    return arrays | {last: np.asarray(arrays[last] * (size / found))}
