"""Reading, formatting and editing `.tn` text."""

from tnlang.syntax.editing.rewriting import rewrite
from tnlang.syntax.formatting import format_source
from tnlang.syntax.limits import MAX_SOURCE_BYTES
from tnlang.syntax.loading import NetworkLike, as_network, load, parse, read_source

__all__ = [
    "MAX_SOURCE_BYTES",
    "NetworkLike",
    "as_network",
    "format_source",
    "load",
    "parse",
    "read_source",
    "rewrite",
]
