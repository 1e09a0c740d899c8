"""What this process may use: in a container or a cluster's job, that is less than the machine."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of Linux's control groups: the files with the limit and the use, and the line
# of memory.stat with the part of the use that is only a cache.
_VERSION_1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
_VERSION_2 = ("memory.max", "memory.current", "inactive_file")


def usable_cores() -> int:
    from loky import cpu_count  # it follows affinity and a container's quota

    cores = cpu_count()
    return min(cores, int(os.environ.get("SLURM_CPUS_ON_NODE", cores)))  # SLURM may not enforce it


def own_cores() -> int:
    """For one run's threads. A sweep's workers have one each."""
    return 1 if multiprocessing.parent_process() else usable_cores()


def total_memory() -> int:
    """In bytes."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_quotas())])


def available_memory() -> int:
    """In bytes."""
    left = (max(limit - used, 0) for limit, used in _memory_quotas())
    return min([psutil.virtual_memory().available, *left])


def _memory_quotas() -> Iterator[tuple[int, int]]:
    """Each limit that we are under, with how much of it is used. psutil sees only the host."""
    per_core = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    granted = per_core * int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", granted)):
        yield megabytes * 2**20, 0
    for folder, (limit, use, cache) in _memory_groups():
        with suppress(OSError, ValueError):  # no such group, or its limit is "max"
            yield int((folder / limit).read_text()), _used(folder, use, cache)


def _used(folder: Path, use: str, cache: str) -> int:
    with suppress(OSError):  # some sandboxes show only the limit
        stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        return int((folder / use).read_text()) - int(stat.get(cache, 0))
    return 0


def _memory_groups() -> Iterator[tuple[Path, tuple[str, str, str]]]:
    """Groups nest. SLURM limits a parent of ours, and a container sees its own as the root."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers in ("memory", ""):
            own = PurePosixPath(name.lstrip("/"))
            for group in (own, *own.parents):
                yield _ALL_GROUPS / controllers / group, _VERSION_1 if controllers else _VERSION_2
