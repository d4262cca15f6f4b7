"""Shared memory: the segments that processes map, and the files in memory that a job has made.

A segment or file goes by its device and inode, which are the same for everyone on the node.
"""

import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from counterd.collectors.memory.node import figure, kilobytes
from counterd.collectors.mounts import mounts
from counterd.collectors.processes import read
from counterd.collectors.raw_calls import memory_file

_SHARED_MAPPING = re.compile(rb"[x-]s (\w+) (\w+):(\w+) (\d+) +(.*)((?:\n[A-Z].*)+)")
_USUAL_FOLDERS = ("/dev/shm", "/tmp")
_BLOCK_BYTES, _MOST_FILES = 512, 4000
_CLOCK_SLACK_S = 0.02  # files are stamped by a clock that moves once a scheduler tick
_WRITTEN_SLACK = 1.1


class Mapped(NamedTuple):
    size: int  # at least
    resident: int
    proportional: int  # each page divided by the number of processes that map it


def mapped_segments(pid: int) -> dict[str, Mapped]:
    """This walks the process's page tables."""
    found: dict[str, Mapped] = {}
    mappings = _SHARED_MAPPING.findall(read(f"/proc/{pid}/smaps"))
    for offset, major, minor, inode, name, text in mappings:
        device = os.makedev(int(major, 16), int(minor, 16))
        if device in _devices():
            key = _key("sysv" if name.startswith(b"/SYSV") else device, int(inode))
            size, resident, proportional = found.get(key, (0, 0, 0))
            found[key] = Mapped(
                max(size, int(offset, 16) + kilobytes(text, b"Size")),
                resident + kilobytes(text, b"Rss"),
                proportional + kilobytes(text, b"Pss"),
            )
    return found


class SharedFiles:
    """The job's files in memory, which count whether it maps them or not."""

    def __init__(self, started_at: float) -> None:
        self.sizes: dict[str, int] = {}
        self._started_at = started_at - _CLOCK_SLACK_S

    def look(
        self, pids: Collection[int], mapped: Collection[str], writers: Collection[int]
    ) -> None:
        """`writers` are the processes whose totals hold all that the job has written."""
        known = {*self.sizes, *mapped}
        sizes = {key: _size(file) for pid in pids for key, file in self._recent(_open_files(pid))}
        users = {status.st_uid for status in _statuses(f"/proc/{pid}" for pid in writers)}
        others = {}
        for key, file in self._recent(_statuses(islice(_named_files(), _MOST_FILES))):
            if key in known or key in sizes:
                sizes[key] = _size(file)
            elif file.st_uid in users:
                others[key] = _size(file)
        # Nothing says who made a file that is closed again. It is the job's if it is its user's,
        # and the job has written that much which went to no disk.
        unexplained = sum(map(_written_to_no_disk, writers)) * _WRITTEN_SLACK if others else 0
        unexplained -= sum(sizes.values())
        for key, size in others.items():
            if size <= unexplained:
                sizes[key], unexplained = size, unexplained - size
        for key, creator, size in _system_v_segments():
            if creator in pids or key in self.sizes:
                sizes[key] = size
        self.sizes = sizes

    def _recent(self, files: Iterator[os.stat_result]) -> Iterator[tuple[str, os.stat_result]]:
        for file in files:
            is_in_memory = stat.S_ISREG(file.st_mode) and file.st_dev in _devices()
            if is_in_memory and file.st_mtime >= self._started_at:
                yield _key(file.st_dev, file.st_ino), file


def _key(device: int | str, inode: int) -> str:
    return f"{device}:{inode}"


def _size(file: os.stat_result) -> int:
    return file.st_blocks * _BLOCK_BYTES


@cache
def _folders() -> dict[str, int]:
    """Where file systems in memory are mounted, with their devices."""
    points = (str(mount.point) for mount in mounts() if mount.kind == "tmpfs")
    return {point: status.st_dev for point in points for status in _statuses([point])}


@cache
def _devices() -> set[int]:
    """With the kernel's own, which holds memfds, System V segments and anonymous mappings."""
    with open(memory_file(), "rb") as file:  # noqa: PTH123
        return {os.fstat(file.fileno()).st_dev, *_folders().values()}


def _open_files(pid: int) -> Iterator[os.stat_result]:
    """Only by name is a file known to be in memory: asking a lost file server would hang."""
    prefixes = ("/memfd:", *(f"{folder.rstrip('/')}/" for folder in _folders() if folder != "/"))
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in islice(entries, _MOST_FILES):
            with suppress(OSError):
                if os.readlink(entry.path).startswith(prefixes):  # noqa: PTH115
                    yield entry.stat()


def _named_files() -> Iterator[str]:
    for top in filter(_folders().__contains__, _USUAL_FOLDERS):
        for folder, _, names in os.walk(top):
            yield from (f"{folder}/{name}" for name in names)


def _statuses(paths: Iterator[str] | list[str]) -> Iterator[os.stat_result]:
    for path in paths:
        with suppress(OSError):
            yield os.lstat(path)


def _written_to_no_disk(pid: int) -> int:
    text = read(f"/proc/{pid}/io")
    return max(0, (figure(text, b"wchar:") or 0) - (figure(text, b"write_bytes:") or 0))


def _system_v_segments() -> Iterator[tuple[str, int, int]]:
    """Each with the pid of its creator, and its bytes."""
    header, *rows = map(bytes.split, read("/proc/sysvipc/shm").splitlines() or [b""])
    for row in rows:
        segment = dict(zip(header, map(int, row), strict=True))
        size = segment[b"rss"] + segment[b"swap"]
        yield _key("sysv", segment[b"shmid"]), segment[b"cpid"], size
