"""One small interface over every kind of data that a network can be fitted to."""

from tnlang.fitting.data.base import Data

__all__ = ["Data"]
