"""How much memory there is, and sizes in words."""

from __future__ import annotations

import sys
from decimal import Decimal
from pathlib import Path

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """The bytes that this process can still take, within its container's and its own limits."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            room.append(address_space - process.memory_info().vms)
        if _CONTAINER_LIMIT.exists() and (text := _CONTAINER_LIMIT.read_text().strip()).isdigit():
            room.append(int(text) - process.memory_info().rss)
    return max(min(room), 0)


def format_count(count: int) -> str:
    """
    >>> format_count(1234), format_count(10**400)
    ('1,234', '1.00e+400')
    """
    return f"{count:,}" if count < 10**12 else f"{Decimal(count):.2e}"


def format_bytes(count: int) -> str:
    """
    >>> format_bytes(999), format_bytes(2_500_000)
    ('999 B', '2.5 MB')
    """
    for power, unit in enumerate(("B", "kB", "MB", "GB", "TB", "PB")):
        if count < 999.5 * 1000**power:
            return f"{count / 1000**power:.3g} {unit}"
    return f"{format_count(count)} B"
