"""Cytnx's .net files: a line of index labels for each tensor."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from tnlang.errors import DataError
from tnlang.ir import Names, Network, Size
from tnlang.ir.labels import labelled_network
from tnlang.ir.names import is_name


def parse_cytnx(text: str) -> Network:
    """Names are kept where the language allows. Each index gets an open dim, d[1], d[2], ..."""
    tensors = _cytnx_lines(text)
    tensors.pop("ORDER", None)  # the compiler finds its own
    output = tensors.pop("TOUT", [])
    ends = Counter(label for labels in tensors.values() for label in labels)
    open_labels = set(output)
    for label, count in ends.items():
        if count != (1 if label in open_labels else 2):
            raise DataError(
                f"label {label!r} is used {'once' if count == 1 else f'{count} times'} and is "
                f"{'in' if label in open_labels else 'not in'} TOUT; "
                "a label is used twice, or once and in TOUT"
            )
    taken = Names()
    nodes = dict(zip(_legal_names(tensors, "T", taken), tensors.values(), strict=True))
    (family,) = _legal_names(["d"], "", taken)
    dims = [f"{family}[{number + 1}]" for number in range(len(ends))]
    indices = dict(zip(ends, zip(_legal_names(ends, "i", taken), dims, strict=True), strict=True))
    return labelled_network(
        nodes, list(zip(output)), indices, [Size(dim, "dim", None) for dim in dims]
    )


def _cytnx_lines(text: str) -> dict[str, list[str]]:
    entries: dict[str, list[str]] = {}
    for number, whole_line in enumerate(text.split("\n"), 1):
        if not (line := whole_line.partition("#")[0].strip()):
            continue
        name, _, rest = (part.strip() for part in line.partition(":"))
        if line.count(":") != 1 or len(name.split()) != 1:
            raise DataError(f"line {number}: expected 'name: labels', but found {line[:40]!r}")
        if name in entries:
            raise DataError(f"line {number}: {name!r} is given twice")
        # A semicolon parts rows from columns, which the value does not depend on.
        groups = [group for group in rest.split(";") if group.strip()]
        entries[name] = [label.strip() for group in groups for label in group.split(",")]
        if name != "ORDER" and any(len(label.split()) != 1 for label in entries[name]):
            raise DataError(f"line {number}: expected labels with one comma between each two")
        if not entries[name] and name not in ("ORDER", "TOUT"):
            raise DataError(f"line {number}: tensor {name!r} has no labels")
    return entries


def _legal_names(labels: Iterable[str], prefix: str, taken: Names) -> list[str]:
    """A name like each label that is not yet taken.

    >>> _legal_names(["t0-c0", "-1", "1", "i1", "node"], "i", Names())
    ['t0_c0', 'i_1', 'i1', 'i1_2', 'inode']
    """
    names = []
    for label in labels:
        plain = re.sub(r"[^A-Za-z0-9]", "_", label)
        options = (label, plain) if label[0].isalpha() else ()
        names.append(taken.claim(next(filter(is_name, options), prefix + plain)))
    return names
