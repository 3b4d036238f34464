"""One small interface over every kind of data that a network can be fitted to."""

from tnlang.fitting.targets.base import Target
from tnlang.fitting.targets.intake import as_target

__all__ = ["Target", "as_target"]
