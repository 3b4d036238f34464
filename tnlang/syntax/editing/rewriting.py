"""Editing an author's spec, as little as possible, until it describes another network."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from tnlang.errors import SpecError
from tnlang.ir import Network
from tnlang.syntax.editing.edits import COMMENT, line_end_of, split_mark

if TYPE_CHECKING:
    from tnlang.syntax.checking import Spec


def rewrite(source: str, net: Network) -> str:
    """The text of `source`, changed so that it parses to the graph of `net`.

    Every comment and named network stays, and so does every statement that still holds. New sizes
    alone change nothing but their values. Declarations may come in another order than in `net`.

    >>> from tnlang.ir import with_sizes
    >>> from tnlang.syntax import parse
    >>> source = "rank R[1..2] = 3; for n in 1..2 { leg i[n] : R[n] }; node A(i[1..2])  # mine"
    >>> rewrite(source, with_sizes(parse(source), {"R[2]": 5}))
    'rank R[1..2] = [3, 5]; for n in 1..2 { leg i[n] : R[n] }; node A(i[1..2])  # mine'
    """
    # Imported here, so that a program which builds its networks itself never loads Lark.
    from tnlang.syntax.checking import checked_flat, read_spec

    mark, text = split_mark(source)
    original = read_spec(text)
    inside_networks = set(checked_flat(original).origins)
    for changed in (set(), inside_networks) if inside_networks else (set(),):
        with suppress(SpecError):
            if (edited := _edited(original, net, changed)) is not None:
                return mark + edited
    # The statements hang together in a way that `net` cannot keep: only these are left.
    kept, done = [], 0
    for _, _, start, end in (network.span for network in original.expansion.networks.values()):
        kept += [*COMMENT.findall(text, done, start), text[start:end]]
        done = end
    lines = [*kept, *COMMENT.findall(text, done), *str(net).splitlines(), ""]
    return mark + line_end_of(text).join(lines)


def _edited(original: Spec, net: Network, changed: set[str]) -> str | None:
    """The text with new sizes, and with whatever then differs or is `changed` written anew."""
    from tnlang.syntax.checking import checked_network, read_spec
    from tnlang.syntax.editing.resizing import resized
    from tnlang.syntax.editing.restructuring import differences, restructured
    from tnlang.syntax.flattening import flattened

    with_values = resized(original, net.sizes)
    spec = edited = original if with_values == original.text else read_spec(with_values)
    done: set[str] = set()
    # An edit can change what a kept statement means, as when a new rank hides a `let`.
    while not (different := differences(flattened(edited.top).net, net) | changed) <= done:
        done |= different
        edited = read_spec(restructured(spec, net, done))
    return None if differences(checked_network(edited), net) else edited.text
