"""The limits that Linux's control groups put on this process, in version 1 or 2.

A container or a batch job is such a group. Groups nest, and the limits of all that lie above the
process apply. Each is shared with the other processes below it.
"""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ROOT = Path("/")
USUAL_MOUNT = "/sys/fs/cgroup"


def cpus() -> float:
    """How many CPUs the tightest quota of time is worth, or infinity."""
    most = math.inf
    for group in _groups("cpu"):
        version_1 = _text(group / "cpu.cfs_quota_us") + " " + _text(group / "cpu.cfs_period_us")
        with contextlib.suppress(ValueError):  # as for "max", or for a missing file
            quota, period = map(int, (_text(group / "cpu.max") or version_1).split())
            if quota > 0 and period > 0:
                most = min(most, quota / period)
    return most


def free_memory(memory: float, swap: float) -> float:
    """How much of the machine's free `memory` and `swap` this process may take, in bytes."""
    both = math.inf
    for group in _groups("memory"):
        stat = _table(group / "memory.stat")
        # The system drops cached files to make room. Those in tmpfs stay, and are listed apart.
        if (group / "memory.limit_in_bytes").exists():
            cached = stat.get("total_active_file", 0) + stat.get("total_inactive_file", 0)
            # The `hierarchical` limits include those of the groups that a container cannot see.
            above = stat.get("hierarchical_memory_limit", math.inf)
            room = _room(group, "memory.limit_in_bytes", "memory.usage_in_bytes", above)
            above = stat.get("hierarchical_memsw_limit", math.inf)
            files = "memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes"
            both = min(both, _room(group, *files, above) + cached)
        else:
            cached = stat.get("active_file", 0) + stat.get("inactive_file", 0)
            cached += stat.get("slab_reclaimable", 0)
            room = _room(group, "memory.max", "memory.current")
            swap = min(swap, _room(group, "memory.swap.max", "memory.swap.current"))
        memory = min(memory, room + cached)
    return min(memory + swap, both)


def _room(group: Path, limit_file: str, usage_file: str, most: float = math.inf) -> float:
    limit, usage = _text(group / limit_file), _text(group / usage_file)
    most = min(most, int(limit)) if limit.isdecimal() else most
    return max(0, most - (int(usage) if usage.isdecimal() else 0))


def _groups(controller: str) -> set[Path]:
    """The folders of this process's group and of those above it, as far up as they are mounted."""
    # A line is "number:controllers:path". That of version 2 lists no controllers.
    rows = [line.split(":", 2) for line in _text(ROOT / "proc/self/cgroup").splitlines()]
    paths = {name: row[2] for row in rows if len(row) == 3 for name in row[1].split(",")}
    groups = set()
    for name, top, mount in _mounts(controller):
        path = PurePosixPath(paths.get(name, top))
        if path.is_relative_to(top) and ".." not in path.parts:
            below = path.relative_to(top)
            groups |= {ROOT / mount.lstrip("/") / part for part in (below, *below.parents)}
    return groups


def _mounts(controller: str) -> Iterator[tuple[str, str, str]]:
    """For each mount: `controller`, or "" in version 2; the group at its top; and its folder."""
    yield "", "/", USUAL_MOUNT
    yield controller, "/", f"{USUAL_MOUNT}/{controller}"
    for line in _text(ROOT / "proc/self/mountinfo").splitlines():
        where, _, what = line.partition(" - ")
        if what.startswith(("cgroup ", "cgroup2 ")):
            top, mount = where.split()[3:5]
            if what.startswith("cgroup2"):
                yield "", top, mount
            elif controller in what.split()[-1].split(","):
                yield controller, top, mount


def _table(file: Path) -> dict[str, int]:
    rows = (line.partition(" ") for line in _text(file).splitlines())
    return {name: int(value) for name, _, value in rows if value.isdecimal()}


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""
