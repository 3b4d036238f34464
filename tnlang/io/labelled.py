"""Networks that list each tensor's index labels: cotengra's JSON and Cytnx's .net files."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tnlang.errors import DataError
from tnlang.ir import Expression, Index, Names, Network, Node, Size, verify
from tnlang.syntax import is_name

_JSON_KEYS = {"inputs": list, "output": list, "size_dict": dict}


def parse_cotengra(text: str) -> Network:
    """The tensors become the inputs T[1], T[2], ..., and the labels i[1], i[2], ..."""
    inputs, output, sizes = _cotengra_fields(text)
    labels = dict.fromkeys(label for tensor in inputs for label in tensor)
    for label in labels:
        if type(sizes.get(label)) is not int or sizes[label] < 1:
            found = json.dumps(sizes[label])[:40] if label in sizes else "none"
            raise DataError(f"size_dict must give {label!r} an integer of at least 1, not {found}")
    indices = {label: (f"i[{number}]", sizes[label]) for number, label in enumerate(labels, 1)}
    return _network({f"T[{n}]": tensor for n, tensor in enumerate(inputs, 1)}, output, indices)


def _cotengra_fields(text: str) -> tuple[list[list[str]], list[str], dict[str, Any]]:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"it is not valid JSON: {error}") from None
    for key, kind in _JSON_KEYS.items():
        if not isinstance(fields, dict) or not isinstance(fields.get(key), kind):
            raise DataError(f"a cotengra network has the keys {', '.join(_JSON_KEYS)}; see '{key}'")
    inputs = [_json_labels(tensor) for tensor in fields["inputs"]]
    return inputs, _json_labels(fields["output"]), fields["size_dict"]


def _json_labels(labels: Any) -> list[str]:
    if not isinstance(labels, list | str) or not all(type(x) in (str, int) for x in labels):
        raise DataError(f"expected a list of index labels, but found {json.dumps(labels)[:40]}")
    return list(map(str, labels))  # as in size_dict, since JSON's keys are text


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
    return _network(nodes, output, indices, tuple(Size(dim, "dim", None) for dim in dims))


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


def _network(
    tensors: Mapping[str, Sequence[str]],
    output: Sequence[str],
    indices: Mapping[str, tuple[str, Expression]],
    sizes: tuple[Size, ...] = (),
) -> Network:
    """`indices` gives the name and size for each label."""
    if not tensors:
        raise DataError("it lists no tensors")
    ends = Counter(label for labels in tensors.values() for label in labels)
    legs = Counter(output)
    for label, count in legs.items():
        if count > 1 or label not in ends:
            fault = "more than once" if count > 1 else "but no tensor does"
            raise DataError(f"the output lists {label!r} {fault}")
    declared = tuple(
        Index(name, "leg" if label in legs else "edge" if ends[label] == 2 else "hyperedge", size)
        for label, (name, size) in indices.items()
    )
    axis = {label: (name,) for label, (name, _) in indices.items()}
    nodes = tuple(Node(name, tuple(axis[x] for x in labels)) for name, labels in tensors.items())
    return verify(Network(sizes, declared, nodes, tuple(axis[label] for label in output)))
