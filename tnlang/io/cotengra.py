"""cotengra's JSON: the index labels of each tensor, those of the output, and their sizes."""

from __future__ import annotations

import json
from typing import Any

from tnlang.checks import whole_number
from tnlang.errors import DataError
from tnlang.ir import Network
from tnlang.ir.labels import labelled_network

_JSON_KEYS = {"inputs": list, "output": list, "size_dict": dict}


def parse_cotengra(text: str) -> Network:
    """The tensors become the inputs T[1], T[2], ..., and the labels i[1], i[2], ..."""
    inputs, output, sizes = _cotengra_fields(text)
    labels = dict.fromkeys(label for tensor in inputs for label in tensor)
    indices = {
        label: (f"i[{number}]", whole_number(f"the size of {label!r}", sizes.get(label)))
        for number, label in enumerate(labels, 1)
    }
    tensors = {f"T[{number}]": tensor for number, tensor in enumerate(inputs, 1)}
    return labelled_network(tensors, list(zip(output)), indices)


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
