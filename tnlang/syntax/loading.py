"""Networks from text and from files."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tnlang.errors import LINE_END, DataError, Problem, Span, SpecError
from tnlang.files import PathLike
from tnlang.ir import Network
from tnlang.syntax.editing.edits import split_mark
from tnlang.syntax.limits import MAX_SOURCE_BYTES, SpecLimitError

NetworkLike = Network | PathLike


def parse(text: str, /, **overrides: Any) -> Network:
    """The network that a spec describes. Keywords replace its top-level `let`, `dim` and `rank`.

    >>> parse("rank R = 2; leg i : 5; edge r : R; node A(i, r); node b(r)", R=3).inputs
    {'A': (5, 3), 'b': (3,)}
    """
    if not isinstance(text, str):
        raise DataError(f"parse takes a spec's text, not {type(text).__name__}; load takes a path")
    if re.fullmatch(r"[^\s#(]+\.tn", text):
        raise SpecError(f"parse takes a spec's text, not the path {text!r}; load takes a path")
    _check_length(len(text.encode(errors="replace")), None)
    return _network(text, overrides, None)


def load(path: PathLike, /, **overrides: Any) -> Network:
    """The network in a `.tn` file, with overrides as in `parse`."""
    return _network(read_source(path), overrides, os.fspath(path))


def as_network(net: NetworkLike) -> Network:
    """The network itself, or the one in the file at that path."""
    if isinstance(net, Network):
        return net
    if not isinstance(net, str | os.PathLike):
        hint = "; pass its .network" * hasattr(net, "network")
        raise DataError(
            f"expected a network or the path of a .tn file, not {type(net).__name__}{hint}"
        )
    if isinstance(net, str) and re.search(r"\bnode\s.*\(", net) and not os.path.exists(net):
        raise DataError("expected a network or a path, not a spec's text; pass it to parse first")
    return load(net)


def read_source(path: PathLike) -> str:
    """The text of a `.tn` file, with its byte order mark and line ends as they are."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        content = file.read(MAX_SOURCE_BYTES + 1)
    _check_length(len(content), name)
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        if not name.lower().endswith(".tn"):
            raise SpecError(
                "it is not a spec, which is UTF-8 text in a .tn file", path=name
            ) from None
        lines = LINE_END.split(content[: error.start].decode("utf-8-sig"))
        message = (
            f"the file is not UTF-8 text (byte 0x{content[error.start]:02x}); save it as UTF-8"
        )
        problem = Problem(message, Span(len(lines), len(lines[-1]) + 1, 0, 1))
        shown = content.decode("utf-8-sig", errors="replace")
        raise SpecError([problem], shown, name) from None


def _check_length(size: int, path: str | None) -> None:
    if size > MAX_SOURCE_BYTES:
        message = f"a spec is limited to {MAX_SOURCE_BYTES >> 20} MB of source"
        raise SpecLimitError(message, path=path)


def _network(source: str, overrides: Mapping[str, Any], path: str | None) -> Network:
    # Imported here, so that a program which builds its networks itself never loads Lark.
    from tnlang.syntax.checking import checked_network, read_spec
    from tnlang.syntax.editing.overrides import with_overrides

    mark, text = split_mark(source)
    if overrides:
        text = with_overrides(text, overrides, path)
    return replace(checked_network(read_spec(text, path), path), source=mark + text)
