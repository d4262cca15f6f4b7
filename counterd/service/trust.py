"""Whether root may run this installation: only if nobody else can change what it would run."""

import os
import stat
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

import counterd

_MOST_LINKS = 40


def installation() -> list[Path]:
    """The interpreter, what it reads as it starts, and everything that it can import."""
    folders = {sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")}
    prefixes = {Path(sys.prefix), Path(sys.base_prefix)}
    extras = [path for p in prefixes for path in (p / "pyvenv.cfg", *p.glob("lib/libpython*"))]
    found = [
        *map(Path, sorted(folders)),
        *extras,
        *_added_folders(folders),
        Path(counterd.__path__[0]),
    ]
    return [Path(sys.executable), *(path for path in found if path.exists())]


def first_writable(paths: Iterable[Path]) -> Path | None:
    """The first file or folder at, below or on the way to these that a non-root user can change."""
    seen: set[Path] = set()
    queue = list(paths)
    for path in queue:
        for step, status in _way_to(path):
            # Others cannot replace root's entries in a sticky folder, such as /tmp.
            is_shielded = status.st_mode & stat.S_ISVTX and step != path.resolve()
            if status.st_uid or (_others_write(status) and not is_shielded):
                return step
        path = path.resolve()
        if path in seen or not path.is_dir():
            continue
        seen.add(path)
        with os.scandir(path) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                if status.st_uid or _others_write(status):
                    return Path(entry.path)
                if stat.S_ISLNK(status.st_mode) or stat.S_ISDIR(status.st_mode):
                    queue.append(Path(entry.path))
    return None


def first_unreachable(paths: Iterable[Path]) -> Path | None:
    """The first folder on the way to these that the service's user could not enter."""
    for path in paths:
        for step, status in _way_to(path):
            is_home = step in (Path("/home"), Path("/root"), Path("/tmp"), Path("/var/tmp"))
            if is_home or (stat.S_ISDIR(status.st_mode) and not status.st_mode & stat.S_IXOTH):
                return step
    return None


def _others_write(status: os.stat_result) -> bool:
    by_group = status.st_mode & stat.S_IWGRP  # with an access list, this bit is its mask
    return not stat.S_ISLNK(status.st_mode) and bool(by_group or status.st_mode & stat.S_IWOTH)


def _way_to(path: Path, links: int = 0) -> Iterator[tuple[Path, os.stat_result]]:
    """Everything that the kernel passes through to reach a path."""
    for step in (*reversed(path.parents), path):
        step = step.parent.resolve() / step.name
        try:
            status = step.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return
        yield step, status
        if stat.S_ISLNK(status.st_mode) and links < _MOST_LINKS:
            yield from _way_to(step.parent / step.readlink(), links + 1)


def _added_folders(site_folders: Iterable[str]) -> Iterator[Path]:
    """Those that .pth files put on the path, as an editable install does."""
    for file in (file for folder in site_folders for file in Path(folder).glob("*.pth")):
        lines = file.read_text(errors="replace").splitlines()
        named = (line for line in lines if line and not line.startswith(("#", "import ")))
        yield from (file.parent / line for line in named)
