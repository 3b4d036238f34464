"""Structure search: strategies that chain the moves of `moves` and the fits of `fitting`."""

from tnlang.search.searching import search

__all__ = ["search"]
