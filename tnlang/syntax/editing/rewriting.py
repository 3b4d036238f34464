"""Editing an author's spec, as little as possible, until it describes another network."""

from __future__ import annotations

from contextlib import suppress

from tnlang.errors import SpecError
from tnlang.ir import Network
from tnlang.syntax.editing.edits import COMMENT, line_end_of, split_mark


def rewrite(source: str, net: Network) -> str:
    """The text of `source`, changed so that it parses to the graph of `net`.

    Every comment stays, and so does every statement that still holds. New sizes alone change
    nothing but their values. Declarations may come in another order than they do in `net`.

    >>> from tnlang.ir import with_sizes
    >>> from tnlang.syntax import parse
    >>> source = "rank R[1..2] = 3; for n in 1..2 { leg i[n] : R[n] }; node A(i[1..2])  # mine"
    >>> rewrite(source, with_sizes(parse(source), {"R[2]": 5}))
    'rank R[1..2] = [3, 5]; for n in 1..2 { leg i[n] : R[n] }; node A(i[1..2])  # mine'
    """
    # Imported here, so that a program which builds its networks itself never loads Lark.
    from tnlang.syntax.checking import checked_network, read_spec
    from tnlang.syntax.editing.resizing import resized
    from tnlang.syntax.editing.restructuring import differences, restructured

    mark, text = split_mark(source)
    original = read_spec(text)
    checked_network(original)
    with suppress(SpecError):
        with_values = resized(original, net.sizes)
        spec = edited = original if with_values == text else read_spec(with_values)
        changed: set[str] = set()
        # An edit can change what a kept statement means, as when a new rank hides a `let`.
        while not (different := differences(edited.expansion.network(), net)) <= changed:
            changed |= different
            edited = read_spec(restructured(spec, net, changed))
        if not differences(checked_network(edited), net):
            return mark + edited.text
    # The statements hang together in a way that `net` cannot keep: only the comments are left.
    lines = [*COMMENT.findall(text), *str(net).splitlines(), ""]
    return mark + line_end_of(text).join(lines)
