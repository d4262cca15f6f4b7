"""A cgroup's own figures on memory, version 1 or 2."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from counterd.collectors import limits, processes
from counterd.collectors.cgroup import Cgroup, Gauge, cgroup_folders, hierarchies
from counterd.collectors.memory import node
from counterd.collectors.memory.node import figure

# Shared memory is on the lists of anonymous pages, and locked files are unevictable.
_NEEDED = (b"inactive_anon", b"active_anon", b"unevictable")
_NEEDED_KERNEL = (b"pagetables", b"kernel_stack", b"slab_unreclaimable", b"sock")
_RECLAIMABLE = (b"inactive_file", b"active_file", b"slab_reclaimable")
_LEAST_FILE_BYTES = 8 << 20
_FULL_SHARE, _LONGEST_UNREAD_S, _BASELINE_AGE_S = 0.9, 30.0, 1.0


def folders_of_process(pid: int) -> list[Path]:
    """The cgroup that its memory is charged to, then those above it."""
    with suppress(OSError):  # it has just ended
        return _accounted(cgroup_folders(pid, "memory"))
    return []


def folders_of_job(job: Cgroup) -> list[Path]:
    """A memory cgroup that holds this job and nothing else, then those above it."""
    folders = job.folders("memory")
    if folders and _is_accounted(folders[0]):
        return folders
    if root := hierarchies().get("memory"):  # version 1's, which may stand beside version 2
        pids = set(job.pids())
        same_place, own = root / job.place, []
        if _is_accounted(same_place):
            return Cgroup(str(same_place)).folders("memory")
        folders = folders_of_process(min(pids)) if pids else []
        for number, folder in enumerate(folders[:-1]):
            members = set(Cgroup(str(folder)).pids())
            # Some may have started between the two lists.
            if not members <= pids and not members <= (pids := pids.union(job.pids())):
                break
            if members >= pids.intersection(job.pids()):
                own = folders[number:]
                break
        return own
    return []


def _accounted(folders: Iterable[Path]) -> list[Path]:
    return list(filter(_is_accounted, folders))


def _is_accounted(folder: Path) -> bool:
    return os.access(folder / "memory.stat", os.R_OK)


def tightest_limit(folders: list[Path]) -> tuple[Path, int] | None:
    """The cgroup among these whose limit is lowest, if that is below the machine's memory."""
    folder = min(folders, key=lambda folder: limits.memory_limit([folder]), default=None)
    if folder is None or (limit := limits.memory_limit([folder])) >= limits.memory_limit([]):
        return None
    return folder, limit


def room_in(folder: Path) -> int:
    """What can be added before its limit kills."""
    memory = CgroupMemory([folder], is_new=False)
    memory.close()
    return memory.limit - memory.needed


def kill_counter(folder: Path) -> Gauge:
    """Its `oom_kill` counts victims. On version 1 those in the cgroups below are left out."""
    name = "memory.events" if _is_unified(folder) else "memory.oom_control"
    return Gauge(f"{folder}/{name}")


def _is_unified(folder: Path) -> bool:
    return not os.access(folder / "tasks", os.F_OK)


class CgroupMemory:
    """What a cgroup needs, in bytes. `folders` are the cgroup and those above it.

    `is_new` says that its past counts too: otherwise only what happens from now on does.
    """

    def __init__(self, folders: list[Path], *, is_new: bool) -> None:
        self.folder, self._is_unified = folders[0], _is_unified(folders[0])
        self.limit = limits.memory_limit(folders)
        self.needed = self.recent_peak = 0  # the peak is that since the reading before
        names = ("current", "peak")  # memory.peak came in Linux 5.19
        if not self._is_unified:
            names = ("usage_in_bytes", "max_usage_in_bytes")
        self._usage_gauge, self._peak_gauge = (Gauge(f"{self.folder}/memory.{n}") for n in names)
        self._has_peak = bool(self._peak_gauge.read())
        self._usage = self._kernel_peak = self._reclaimable = self._faults = 0
        self.is_caching = False  # its cache grew between the last two readings
        self._huge_faults = 0 if self._is_unified else node.huge_faults(_BASELINE_AGE_S)
        self._read_at = -_LONGEST_UNREAD_S
        self._kills: dict[str, int] = {}
        if not is_new:
            self.read()
            self.recent_peak = self.needed
        self._earlier_kills = 0 if is_new else self._count_kills()

    def hides_peaks_above(self, size: int) -> bool:
        """Whether the kernel's peak would miss a higher one: cache may have set that mark."""
        unseen = max(self._kernel_peak - self._reclaimable, self._usage if self._is_full else 0)
        return not self._has_peak or unseen > size + node.notable(size)

    def read(self, *, was_killed: bool = False) -> bool:
        """Returns False once the cgroup is gone. Its statistics are read only after a change."""
        kernel_peak = int(self._peak_gauge.read() or 0) if self._has_peak else 0
        if not (text := self._usage_gauge.read()):
            return False
        usage, now = int(text), time.monotonic()
        change = max(abs(usage - self._usage), kernel_peak - self._kernel_peak)
        is_recent = now - self._read_at < _LONGEST_UNREAD_S
        # In a full cgroup, memory can take the place of cache with no change in the sum.
        has_changed = change > node.notable(self.needed) / 4 or self._is_full or was_killed
        if is_recent and not has_changed:
            self.recent_peak, self.is_caching = self.needed, False
            return True
        if not (stat := self._file("stat")):
            return False
        prefix = b"" if self._is_unified else b"total_"
        needed = _sum(stat, prefix, _NEEDED + _NEEDED_KERNEL) + self._swapped(stat, prefix)
        reclaimable = _sum(stat, prefix, _RECLAIMABLE)
        if not self._is_unified:  # version 1 does not tell cached inodes from page tables
            reclaimable += int(self._file("kmem.usage_in_bytes") or 0)
        faults = _sum(stat, prefix, [b"pgfault"])
        # A file that was growing has been removed, and nothing tells how large it became.
        least, growth = (
            max(node.notable(needed), _LEAST_FILE_BYTES),
            reclaimable - self._reclaimable,
        )
        has_cache_passed, self.is_caching = self.is_caching and growth < -least, growth > least
        peak = needed
        if was_killed:  # all cache had been dropped by then
            peak = (kernel_peak or self.limit) - reclaimable
        elif kernel_peak > self._kernel_peak and not has_cache_passed:
            peak = kernel_peak - max(reclaimable, self._reclaimable)
        has_passed = peak > needed + node.notable(needed)
        if (huge_faults := figure(stat, b"thp_fault_alloc")) is None:  # the node's will do
            huge_faults = node.huge_faults(0.0 if has_passed else _BASELINE_AGE_S)
        if has_passed:  # it may have been a file that has been removed since
            most = node.most_faulted_in(faults - self._faults, huge_faults - self._huge_faults)
            is_at_limit = was_killed and kernel_peak >= _FULL_SHARE * self.limit
            peak = peak if is_at_limit else min(peak, self.needed + most)
        self.needed, self.recent_peak = needed, max(peak, needed)
        self._usage, self._kernel_peak, self._reclaimable = usage, kernel_peak, reclaimable
        self._faults, self._huge_faults = faults, huge_faults
        self._read_at = now
        return True

    def has_kills(self) -> bool:
        return self._count_kills() > self._earlier_kills

    def close(self) -> None:
        self._usage_gauge.close()
        self._peak_gauge.close()

    @property
    def _is_full(self) -> bool:
        return self._usage > _FULL_SHARE * self.limit

    def _swapped(self, stat: bytes, prefix: bytes) -> int:
        if self._is_unified:
            return max(0, int(self._file("swap.current") or 0) - _sum(stat, b"", [b"swapcached"]))
        return _sum(stat, prefix, [b"swap"])

    def _count_kills(self) -> int:
        below = [] if self._is_unified else [name for name, _, _ in os.walk(self.folder)]
        for name in below or [str(self.folder)]:
            counter = kill_counter(Path(name))
            self._kills[name] = figure(counter.read(), b"oom_kill") or self._kills.get(name, 0)
            counter.close()
        return sum(self._kills.values())

    def _file(self, name: str) -> bytes:
        with suppress(OSError):  # ENODEV while it is being removed
            return processes.read(f"{self.folder}/memory.{name}")
        return b""


def _sum(stat: bytes, prefix: bytes, names: Iterable[bytes]) -> int:
    return sum(figure(stat, prefix + name) or 0 for name in names)
