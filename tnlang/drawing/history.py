"""The plot of how a fit or a search went."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import MaxNLocator

from tnlang.drawing.picture import Picture
from tnlang.errors import DataError

if TYPE_CHECKING:
    from tnlang.model import Model


def history_picture(model: Model) -> Picture:
    if not model.history:
        raise DataError("this model has no history: it did not come from a fit or a search")
    parameters = [row.parameters for row in model.history]
    errors = [row.error for row in model.history]
    picture = Picture(figsize=(5, 3.4), layout="constrained")
    axes = picture.add_subplot(ylabel="error")
    if len(set(parameters)) > 1:
        sizes, least = np.array(sorted(zip(parameters, errors, strict=True))).T
        axes.plot(parameters, errors, ".", color="0.7", label="moves")
        axes.step(sizes, np.minimum.accumulate(least), where="post", label="best for the size")
        axes.plot(parameters[-1], errors[-1], "*", markersize=12, label="result")
        axes.set(xlabel="parameters")
        axes.legend()
    else:
        axes.plot(range(1, len(errors) + 1), errors, marker=".")
        axes.set_xlabel(f"sweep, at {parameters[0]:,} parameters")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    if min(errors) > 0:  # a custom loss may be zero or negative
        axes.set_yscale("log")
    axes.grid(alpha=0.3)
    return picture
