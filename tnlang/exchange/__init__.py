"""Models to and from quimb and TensorLy. Each conversion copies the arrays and keeps the value."""

from tnlang.exchange.quimb import from_quimb, to_quimb
from tnlang.exchange.tensorly import from_tensorly, to_tensorly

__all__ = ["from_quimb", "from_tensorly", "to_quimb", "to_tensorly"]
