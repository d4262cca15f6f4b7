"""Looking after the shared folder: removing old jobs, and letting new staff read the rest."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from counterd.base.daemon.places import REOPENED, is_archived
from counterd.base.errors import CounterdError
from counterd.service import archive
from counterd.service.access import Readers, let_read
from counterd.service.publishing import Audience


class Pruned(NamedTuple):
    files: int
    bytes: int


class _Folder(NamedTuple):
    place: Path  # UID/JOB
    fd: int
    names: list[str]  # of the daemon's files in it


def prune(root: Path, oldest: float, *, dry_run: bool) -> Pruned:
    """Only what the daemon wrote goes, and no link is followed."""
    files = size = 0
    for place, fd, names in _job_folders(root):
        for name in names:
            status = os.stat(name, dir_fd=fd, follow_symlinks=False)
            if status.st_mtime < oldest:
                files, size = files + name.endswith(".db"), size + status.st_size
                if not dry_run:
                    os.unlink(name, dir_fd=fd)
        if not dry_run and names:
            with suppress(OSError):  # it holds more
                (root / place).rmdir()
                (root / REOPENED / ".".join(place.parts)).unlink()
    return Pruned(files, size)


def renew_access(root: Path, audience: Audience) -> int:
    """Give every file the readers that a new one would get. Returns how many there are."""
    if audience.problem:
        raise CounterdError(audience.problem)
    files, owners = 0, set()
    for place, fd, names in _job_folders(root):
        uid = int(place.parts[0])
        let_read(fd, audience.of(uid, None), is_folder=True)
        for name in names:
            _let_read_at(name, fd, audience.of(uid, name), is_folder=False)
        files += sum(name.endswith(".db") for name in names)
        owners.add(uid)
    for uid in owners:
        _let_read_at(root / str(uid), None, audience.of(uid, None), is_folder=True)
    with suppress(FileNotFoundError):
        _let_read_at(root / REOPENED, None, Readers(gid=audience.staff_gid), is_folder=True)
    return files


def _let_read_at(
    path: str | Path, folder: int | None, readers: Readers, *, is_folder: bool
) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        let_read(fd, readers, is_folder=is_folder)
    finally:
        os.close(fd)


def _job_folders(root: Path) -> Iterator[_Folder]:
    owner = root.stat().st_uid
    if owner != os.geteuid():
        raise CounterdError(f"{root} belongs to uid {owner}; run this as that user, counterd")
    for user in archive.owner_folders(root, None):
        if user.lstat().st_uid != owner:
            continue
        for folder, inner, names, fd in os.fwalk(user):
            place = Path(folder).relative_to(root)
            if len(place.parts) > 1:
                inner.clear()
                yield _Folder(place, fd, [name for name in names if _is_ours(place / name)])


def _is_ours(path: Path) -> bool:
    job_file = path.with_name(f"{path.stem.removeprefix('.')}.db")
    return is_archived(str(job_file)) and path in (job_file, archive.summary_path(job_file))
