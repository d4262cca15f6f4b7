"""The node's figures on memory, and the two formats in which the kernel gives such figures."""

import math
import os
import time
from collections.abc import Callable

from counterd.collectors.processes import read

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_HUGE_PAGE_BYTES = PAGE_BYTES * (PAGE_BYTES // 8)  # all that one page of a page table maps
_LEAST_NOTABLE_BYTES, _NOTABLE_SHARE = 2 << 20, 0.03


def figure(text: bytes, name: bytes) -> int | None:
    """From lines of `name value`."""
    words = (b"\n" + text).partition(b"\n%b " % name)[2].split(None, 1)
    return int(words[0]) if words else None


def kilobytes(text: bytes, name: bytes) -> int:
    """In bytes, from lines of `Name: value kB` below the first. 0 if there is no such line."""
    words = text.partition(b"\n%b:" % name)[2].split(None, 1)
    return int(words[0]) << 10 if words else 0


def notable(size: int) -> int:
    """The least change of a size that is worth measuring."""
    return max(_LEAST_NOTABLE_BYTES, round(_NOTABLE_SHARE * size))


def most_faulted_in(faults: int, huge_faults: int) -> int:
    """Memory of a process's own comes by page faults; cache comes mostly without."""
    return faults * PAGE_BYTES + min(faults, huge_faults) * _HUGE_PAGE_BYTES


def available_bytes() -> int:
    return _MEMINFO.value(b"MemAvailable", 0.0)


def taken_bytes(at_most_old_s: float = 0.0) -> int:
    """What the node cannot drop as it can cache."""
    return _MEMINFO.value(b"AnonPages", at_most_old_s) + shared_bytes(math.inf)


def shared_bytes(at_most_old_s: float = 0.0) -> int:
    return _MEMINFO.value(b"Shmem", at_most_old_s)


def huge_faults(at_most_old_s: float = 0.0) -> int:
    return _VMSTAT.value(b"thp_fault_alloc", at_most_old_s)


def kills(at_most_old_s: float = 0.0) -> int:
    """Of processes for want of memory, whoever's limit it was. The kernel counts since 4.13."""
    return _VMSTAT.value(b"oom_kill", at_most_old_s)


class _Table:
    """A file of the node's, of which the daemon's jobs share one reading."""

    def __init__(self, path: str, parse: Callable[[bytes, bytes], int | None]) -> None:
        self._path, self._parse = path, parse
        self._text, self._read_at = b"", -math.inf
        self._values: dict[bytes, int] = {}

    def value(self, name: bytes, at_most_old_s: float) -> int:
        if (now := time.monotonic()) - self._read_at >= at_most_old_s:
            self._text, self._read_at, self._values = read(self._path), now, {}
        if name not in self._values:
            self._values[name] = self._parse(self._text, name) or 0
        return self._values[name]


_VMSTAT, _MEMINFO = _Table("/proc/vmstat", figure), _Table("/proc/meminfo", kilobytes)
