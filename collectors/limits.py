"""What a process is allowed to use."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path

from counterd.collectors.cgroup import cgroup_folders

_UNTOUCHED_BYTES = 400 << 20  # address space that libraries and thread stacks map but do not use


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


def free_memory() -> int:
    """What a new process can use, within the machine, our cgroup and `ulimit -v`."""
    available_kb = Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]
    room = [int(available_kb) * 1024, memory_limit(cgroup_folders(os.getpid(), "memory"))]
    for limit in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (most := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            room.append(max(0, most - _UNTOUCHED_BYTES))
    return min(room)


def _words(folder: Path, *names: str) -> list[str]:
    files = [folder / name for name in names]
    return [word for file in files if os.access(file, os.R_OK) for word in file.read_text().split()]
