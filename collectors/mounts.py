"""The mount table."""

import os
import re
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from counterd.collectors import processes

# Where SQLite's locks and shared memory are known to work.
_LOCAL = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
_TABLE_LIFE_S, _LIFE_AFTER_A_MISS_S = 10, 0.1


class Mount(NamedTuple):
    root: str
    point: Path
    kind: str
    options: list[str]


class _Table(NamedTuple):
    """The kinds of a mount namespace's file systems."""

    by_id: dict[int, str]
    by_point: dict[str, str]
    read_at: float


_tables: dict[str | int, _Table] = {}


def mounts() -> list[Mount]:
    lines = _parse(Path("/proc/self/mountinfo").read_bytes())
    return [
        Mount(root, Path(point), kind, options.split(","))
        for _, root, point, kind, options in lines
    ]


def kinds_seen_by(pid: int) -> Collection[str]:
    return _table(pid).by_id.values()


def kind_of_descriptor(pid: int, tid: int, descriptor: int) -> str | None:
    about = processes.read(f"/proc/{pid}/task/{tid}/fdinfo/{descriptor}")
    if not (words := about.partition(b"mnt_id:")[2].split(None, 1)):
        return None
    mount_id = int(words[0])
    return _table(pid).by_id.get(mount_id) or _table(pid, _LIFE_AFTER_A_MISS_S).by_id.get(mount_id)


def kind_at(pid: int, path: str) -> str | None:
    """By an absolute path's spelling alone, since following its links could hang."""
    by_point = _table(pid).by_point
    while path and path not in by_point:
        path = path.rpartition("/")[0]
    return by_point.get(path or "/")


def _table(pid: int, life_s: float = _TABLE_LIFE_S) -> _Table:
    namespace, now = processes.link(f"/proc/{pid}/ns/mnt") or pid, time.monotonic()
    table = _tables.get(namespace)
    if table is None or not table.by_id or now - table.read_at > life_s:
        for old in [key for key in _tables if now - _tables[key].read_at > _TABLE_LIFE_S]:
            del _tables[old]
        lines = list(_parse(processes.read(f"/proc/{pid}/mountinfo")))
        by_id = {number: kind for number, _, _, kind, _ in lines}
        by_point = {point: kind for _, _, point, kind, _ in lines}
        table = _tables[namespace] = _Table(by_id, by_point, now)
    return table


def _parse(mountinfo: bytes) -> Iterator[tuple[int, str, str, str, str]]:
    """Each mount's id, root, point, kind and options."""
    for line in os.fsdecode(mountinfo).split("\n")[:-1]:
        before, _, after = line.partition(" - ")
        number, _, _, root, point, *_ = before.split(" ")
        kind, *_, options = after.split(" ")
        yield int(number), _unescape(root), _unescape(point), kind, options


def is_local(folder: Path) -> bool:
    """Whether a folder is on this machine's own disk or in its memory."""
    folder = folder.resolve()
    above = [mount for mount in reversed(mounts()) if folder.is_relative_to(mount.point)]
    return bool(above) and max(above, key=lambda mount: len(mount.point.parts)).kind in _LOCAL


def _unescape(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text)
