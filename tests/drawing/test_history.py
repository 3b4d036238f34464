import numpy as np
import pytest

import tnlang as tn
from tnlang.drawing import draw, plot_history
from tnlang.model.model import Step

NET = tn.formats.cp((3, 4), rank=2)


def model_with(history):
    return tn.Model(NET, tn.random_arrays(NET), history=history)


def test_a_search_plots_error_against_parameters(tmp_path):
    steps = [Step(7, 0.5, "start"), Step(21, 0.03, "grow"), Step(14, 0.02, "shrink")]
    (axes,) = model_with(steps).plot_history(tmp_path / "history.svg").axes
    moves, front, result = axes.lines
    assert moves.get_xydata().tolist() == [[7, 0.5], [21, 0.03], [14, 0.02]]
    assert front.get_xydata().tolist() == [[7, 0.5], [14, 0.02], [21, 0.02]]
    assert result.get_xydata().tolist() == [[14, 0.02]]
    assert axes.get_yscale() == "log"
    assert "parameters" in (tmp_path / "history.svg").read_text()


def test_a_fit_plots_error_against_sweeps_and_a_loss_may_be_negative():
    (axes,) = plot_history(model_with([Step(14, 1, "sweep"), Step(14, -2, "sweep")])).axes
    assert np.array_equal(axes.lines[0].get_xydata(), [[1, 1], [2, -2]])
    assert axes.get_yscale() == "linear"


def test_a_model_with_no_history():
    with pytest.raises(tn.DataError, match="no history"):
        plot_history(model_with([]))


def test_a_model_is_drawn_as_its_network():
    model = model_with([])
    assert model._repr_svg_() == draw(model)._repr_svg_() == draw(NET)._repr_svg_()
