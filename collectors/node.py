"""What the whole node is doing: its CPUs, its disks and its pressure. Needs no privilege."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

US_PER_JIFFY = 1_000_000 // os.sysconf("SC_CLK_TCK")
_SECTOR_BYTES = 512  # in /proc/diskstats, whatever the device's own sector size
_NOT_DISKS = ("loop", "ram", "zram")
_FILES = ("stat", "diskstats", "pressure/cpu", "pressure/memory", "pressure/io")


class Disk(NamedTuple):
    read_bytes: int
    write_bytes: int
    queue_us: int  # the time that requests spent queued or in service, summed over requests


class Totals(NamedTuple):
    """Running totals since boot."""

    busy_us: dict[int, int]  # by CPU
    steal_us: dict[int, int]
    all_busy_us: int
    disks: dict[str, Disk]
    pressure_us: tuple[int | None, ...]  # some task stalled for CPU, memory, I/O


class Node:
    """Readings younger than `shared_for_s` are reused, so that many jobs cost one reading."""

    def __init__(self, shared_for_s: float = 0.0, root: Path = Path("/")) -> None:
        self._shared_for_s, self._read_at = shared_for_s, -math.inf
        self._descriptors: dict[str, int] = {}
        for name in _FILES:
            with suppress(OSError):  # Pressure is optional, and containers hide the disks.
                self._descriptors[name] = os.open(root / "proc" / name, os.O_RDONLY)
        self._disks = {
            os.fsencode(folder.name).replace(b"!", b"/")
            for folder in (root / "sys/block").glob("*")
            if not folder.name.startswith(_NOT_DISKS)
        }

    def totals(self) -> Totals:
        if (now := time.monotonic()) - self._read_at >= self._shared_for_s:
            self._read_at, self._totals = now, self._read_totals()
        return self._totals

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def _read_totals(self) -> Totals:
        busy, steal = {}, {}
        for line in self._read("stat").partition(b"\nintr")[0].splitlines()[1:]:
            name, user, nice, system, _idle, _iowait, irq, softirq, stolen = line.split()[:9]
            jiffies = int(user) + int(nice) + int(system) + int(irq) + int(softirq)
            cpu = int(name[3:])
            busy[cpu], steal[cpu] = jiffies * US_PER_JIFFY, int(stolen) * US_PER_JIFFY
        disks = {}
        for line in self._read("diskstats").splitlines():
            if (cells := line.split())[2] in self._disks:
                read, written = int(cells[5]) * _SECTOR_BYTES, int(cells[9]) * _SECTOR_BYTES
                disks[os.fsdecode(cells[2])] = Disk(read, written, int(cells[13]) * 1000)
        lines = [self._read(name).partition(b"\n")[0] for name in _FILES[2:]]
        pressure = tuple(int(line.rpartition(b"=")[2]) if line else None for line in lines)
        return Totals(busy, steal, sum(busy.values()), disks, pressure)

    def _read(self, name: str) -> bytes:
        text = b""
        if name in self._descriptors:
            with suppress(OSError):  # Booted with psi=0, the pressure files open but do not read.
                while more := os.pread(self._descriptors[name], 65536, len(text)):
                    text += more
        return text


def throttled_periods(cgroup: Path) -> int:
    """In how many periods the cgroup has used up its CPU quota."""
    words = (cgroup / "cpu.stat").read_bytes().split()
    return int(words[words.index(b"nr_throttled") + 1])


def quota_period_us(cgroup: Path) -> int:
    version_1 = cgroup / "cpu.cfs_period_us"
    return int((version_1 if version_1.exists() else cgroup / "cpu.max").read_text().split()[-1])
