"""One small interface over every kind of data that a network can be fitted to."""

from tnlang.learning.targets.base import Target
from tnlang.learning.targets.intake import as_target

__all__ = ["Target", "as_target"]
