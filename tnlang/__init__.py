"""A language for tensor networks: compile, fit, project and search."""

import lazy_loader

from tnlang import hooks

__version__ = "0.1.0"

# The public names are listed in __init__.pyi and load on first use, so commands start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

hooks.providers.update(
    notebook_svg="tnlang.drawing:notebook_svg", plot_history="tnlang.drawing:plot_history"
)
