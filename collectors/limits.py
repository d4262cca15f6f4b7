"""What a process is allowed to use."""

import os
from collections.abc import Iterator
from pathlib import Path

from counterd.collectors.mounts import mounts


def cgroup_folders(pid: int, controller: str) -> list[Path]:
    """The process's cgroup for a controller, then the cgroups above it. Version 1 or 2."""
    paths = {}
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        paths.update(dict.fromkeys(names.split(","), Path(path)))
    kind, own = ("cgroup", paths[controller]) if controller in paths else ("cgroup2", paths.get(""))
    for mount in mounts():
        serves = mount.kind == kind and (kind == "cgroup2" or controller in mount.options)
        if serves and own is not None and own.is_relative_to(mount.root):
            inner = own.relative_to(mount.root)
            return [mount.point / part for part in (inner, *inner.parents)]
    return []


def allotted_cpus(pid: int) -> float:
    """The CPUs in the affinity mask, or a smaller quota."""
    return min([len(os.sched_getaffinity(pid)), *cpu_quotas(cgroup_folders(pid, "cpu"))])


def cpu_quotas(folders: list[Path]) -> Iterator[float]:
    for folder in folders:
        words = _words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if words and words[0].isdigit():
            yield int(words[0]) / int(words[1])


def memory_limit(folders: list[Path]) -> int:
    """The tightest limit of these cgroups, or else the machine's memory."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in folders:
        limits += map(
            int, filter(str.isdigit, _words(folder, "memory.max", "memory.limit_in_bytes"))
        )
    return min(limits)


def _words(folder: Path, *names: str) -> list[str]:
    files = [folder / name for name in names]
    return [word for file in files if os.access(file, os.R_OK) for word in file.read_text().split()]
