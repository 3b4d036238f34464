"""Environments that share their messages, against the same networks contracted whole."""

import numpy as np
import pytest

import tnlang as tn
from tests.model.samples import drawn
from tnlang.formats import cp, grid, ring, tt
from tnlang.model.environments import double_layer, overlap, two_layers
from tnlang.model.simple_form import simple_form
from tnlang.runtime import Kernel, Memo

SPLIT = "leg i : {}; leg j : {}; edge r : 2; node A(i, r); node B(r, j); output ((i, j))"


@pytest.mark.parametrize(
    ("net", "other"),
    [
        (ring((2,) * 6, 2), cp((2,) * 6, 3)),
        (grid((2,) * 6, 2), tt((2,) * 6, 2)),
        (tn.parse(SPLIT.format(2, 3)), tn.parse(SPLIT.format(3, 2))),
    ],
)
def test_an_environment_follows_the_arrays_that_are_replaced(net, other):
    model, target, memo = drawn(net, 0, True), drawn(other, 1, True), Memo()
    rng = np.random.default_rng(0)
    for changed, asked in rng.choice(list(net.inputs), (12, 2)):
        model.arrays[changed] = model.arrays[changed] + rng.standard_normal(net.inputs[changed])
        around = overlap(net, other).without(asked)(two_layers(model.arrays, target.arrays), memo)
        wanted = np.vdot(model.to_dense(), target.to_dense())
        assert np.vdot(model.arrays[asked], around) == pytest.approx(wanted)


@pytest.mark.parametrize("net", [ring((2,) * 80, 2), cp((2,) * 80, 1)])
def test_a_sweep_reads_a_few_arrays_for_each_node(net, monkeypatch):
    net, read, run = simple_form(net).network, [], Kernel.run

    def counted(kernel, operands, memo):
        read.extend(operands := list(operands))
        return run(kernel, operands, memo)

    arrays, memo = drawn(net).arrays, Memo()
    monkeypatch.setattr(Kernel, "run", counted)
    for name in net.inputs:
        double_layer(net, True).gram(name).matrices(two_layers(arrays, arrays), memo)
        arrays[name] = arrays[name] / 2
    assert len(read) < 20 * 80
