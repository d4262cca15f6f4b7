"""The mount table."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from counterd.collectors import processes

# Where SQLite's locks and shared memory are known to work.
_LOCAL = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


class Mount(NamedTuple):
    root: str
    point: Path
    kind: str
    options: list[str]


def mounts() -> list[Mount]:
    found = []
    for line in os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).split("\n")[:-1]:
        before, _, after = line.partition(" - ")
        root, point = map(_unescape, before.split(" ")[3:5])
        kind, *_, options = after.split(" ")
        found.append(Mount(root, Path(point), kind, options.split(",")))
    return found


@lru_cache(maxsize=16)
def kinds_of_mounts(pid: int) -> dict[int, str]:
    """Those that a process sees, by the `mnt_id` that its fdinfo shows."""
    lines = processes.read(f"/proc/{pid}/mountinfo").split(b"\n")[:-1]
    return {
        int(line.partition(b" ")[0]): os.fsdecode(line.partition(b" - ")[2].partition(b" ")[0])
        for line in lines
    }


def is_local(folder: Path) -> bool:
    """Whether a folder is on this machine's own disk or in its memory."""
    folder = folder.resolve()
    above = [mount for mount in reversed(mounts()) if folder.is_relative_to(mount.point)]
    return bool(above) and max(above, key=lambda mount: len(mount.point.parts)).kind in _LOCAL


def _unescape(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text)
