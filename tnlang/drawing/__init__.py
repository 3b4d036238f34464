"""Pictures of networks and of fits. They need the `draw` extra, which is matplotlib."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tnlang.drawing.diagram import diagram_of
from tnlang.errors import LimitError
from tnlang.extras import MissingExtraError, needs_extra
from tnlang.files import PathLike
from tnlang.ir import Network
from tnlang.syntax import NetworkLike, as_network

if TYPE_CHECKING:
    from tnlang.drawing.picture import Picture
    from tnlang.model import Model

__all__ = ["draw", "notebook_svg", "plot_history"]

# A notebook draws unasked, so it must not keep the user waiting.
_MOST_PARTS_IN_NOTEBOOK = 500


def draw(net: NetworkLike | Model, path: PathLike | None = None) -> Picture:
    """The diagram of a network or model, as a matplotlib figure.

    With a `path` that ends in .svg, .png or .pdf, it is written there too.
    """
    with needs_extra("draw"):
        from tnlang.drawing.painting import paint
        from tnlang.drawing.picture import format_of
    if path is not None:
        format_of(path)
    # Asking for the attribute spares a command that draws a spec the import of fitting.
    network: Any = net.network if hasattr(net, "network") else net
    picture = paint(diagram_of(as_network(network)))
    if path is not None:
        picture.write(path)
    return picture


def plot_history(model: Model, path: PathLike | None = None) -> Picture:
    """Plot a model's error against its parameters; against the sweeps, if those never changed."""
    with needs_extra("draw"):
        from tnlang.drawing.history import history_picture
    picture = history_picture(model)
    if path is not None:
        picture.write(path)
    return picture


def notebook_svg(net: Network) -> str | None:
    """What Jupyter shows for a network; None, and so plain text, if there is no quick diagram."""
    if len(net.nodes) + len(net.indices) > _MOST_PARTS_IN_NOTEBOOK:
        return None
    try:
        return draw(net)._repr_svg_()
    except (MissingExtraError, LimitError):
        return None
