"""Structure search: loops over the moves of `tnlang.transforms` and the solvers of `fit`."""

from tnlang.search.searching import search

__all__ = ["search"]
