"""How much memory there is, and sizes in words."""

from __future__ import annotations

import sys
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from tnlang.errors import LimitError

SURELY_AVAILABLE = 2**26  # bytes; below this, asking the system costs more than it tells


class _CgroupFiles(NamedTuple):
    folder: str
    limit: str
    usage: str
    cache: str  # the line of `memory.stat` for what the kernel would take back


_CGROUP_1 = _CgroupFiles("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache")
_CGROUP_2 = _CgroupFiles("", "memory.max", "memory.current", "file")


def check_room(what: str, needed: int, advice: str = "") -> None:
    """Refuse to allocate more bytes than are available."""
    if needed > SURELY_AVAILABLE and needed > (available := available_memory()):
        raise LimitError(
            f"{what} needs {format_bytes(needed)}, "
            f"but {format_bytes(available)} of memory is available{advice and '; '}{advice}"
        )


def default_limit() -> int:
    """Two thirds of what is available, rounded so that small changes do not change a plan."""
    share = max(available_memory() * 2 // 3, 1)
    unit = 1 << max(share.bit_length() - 2, 0)
    return share - share % unit


def available_memory() -> int:
    """The bytes that this process can still take, within its cgroups' and its own limits."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - size)
        room += room_in_cgroups()
    return max(min(room), 0)


def room_in_cgroups(root: Path = Path("/")) -> list[int]:
    """What is left under each limit, from the process's own cgroup up to the topmost in view."""
    room = []
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files, own = _CGROUP_1 if controllers else _CGROUP_2, Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / files.folder / group
            if (limit := _text(folder / files.limit)).isdigit():
                counts = dict(map(str.split, _text(folder / "memory.stat").splitlines()))
                used = int(_text(folder / files.usage) or 0) - int(counts.get(files.cache, 0))
                room.append(int(limit) - used)
    return room


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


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
