"""What this process may use of its machine. In a container, that is less than the machine has."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil


def memory(root: Path = Path("/")) -> int:
    """The bytes of memory that the machine has, or the container's limit if that is lower."""
    found = [psutil.virtual_memory().total]
    for group in _control_groups(root, "memory"):
        # Past `memory.high` a process is not killed, but it is slowed almost to a halt.
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            found += _numbers(group / name)
    return int(min(found))


def cores(root: Path = Path("/")) -> int:
    """The cores that this process may run on, or the container's quota if that is lower."""
    found = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for group in _control_groups(root, "cpu"):
        match _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        ):
            case [quota, period] if quota > 0:
                found.append(math.ceil(quota / period))
    return min(found)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup directories, version 1 or 2, and their ancestors, which bind it too."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controllers / level


def _numbers(file: Path) -> list[int]:
    """The integers in a file; none if it is missing or says "max"."""
    try:
        return [int(word) for word in file.read_text().split()]
    except (OSError, ValueError):
        return []
