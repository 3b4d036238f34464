"""A network with its arrays, and what can be computed from one."""

from tnlang.model.loading import load_model
from tnlang.model.model import Model

__all__ = ["Model", "load_model"]
