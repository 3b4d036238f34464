"""A network with its arrays, and what can be computed from one."""

from tnlang.model.model import Model, load_model

__all__ = ["Model", "load_model"]
