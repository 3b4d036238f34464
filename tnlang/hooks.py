"""Functions that a lower layer calls and a higher one supplies, such as the picture of a network.

The package says where each one is as it starts. None is loaded until it is called.
"""

from typing import Any

providers: dict[str, str] = {}  # for each hook, "module:function"


def call_hook(name: str, *arguments: Any) -> Any:
    from pkgutil import resolve_name

    return resolve_name(providers[name])(*arguments)
