"""Closed job files on disk, as `UID/JOB/JOB.HOST.START.*.db`: finding, delivering and expiring."""

import errno
import os
import shutil
import struct
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

from counterd.base.atomic import replacing_in
from counterd.store.rows import JobInfo

_LONGEST_NAME = 120
_REFILLED_SHARE = 0.9
# An access list as the kernel takes it: include/uapi/linux/posix_acl_xattr.h.
_ACL_OWNER, _ACL_USER, _ACL_GROUP, _ACL_MASK, _ACL_OTHER, _ACL_NO_ID = 1, 2, 4, 16, 32, 0xFFFFFFFF


class State:
    """The layout of the state folder."""

    def __init__(self, folder: Path) -> None:
        self.jobs = folder / "jobs"
        self.node = folder / "node"
        self.work = work = folder / ".work"
        self.live = work / "live.sqlite"  # every running job, so that a tick is one transaction
        self.outbox = work / "outbox"  # links to the files that `publish_dir` still lacks
        self.drafts = work / "drafts"
        self.lock = work / "lock"
        self.socket = folder / "socket"


def file_name(text: str) -> str:
    """One harmless path component for any text; different texts get different ones."""
    name = quote(os.fsencode(text), safe="")
    name = f"%2E{name[1:]}" if name.startswith(".") else name
    if len(name) > _LONGEST_NAME:
        name = f"{name[:_LONGEST_NAME]}-{zlib.crc32(name.encode()):08x}"
    return name or "%"


def job_path(uid: int, job: str, info: JobInfo) -> Path:
    return Path(str(uid), file_name(job), f"{file_name(job)}.{stem(info)}.db")


def stem(info: JobInfo) -> str:
    start = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(info.started_at))
    return f"{file_name(info.host or '')}.{start}.{info.uuid[:6]}"


def spellings(job: str) -> list[str]:
    """A job may be asked for by its cgroup's name too."""
    return [job, job.removeprefix("job_")] if job.startswith("job_") else [job]


def find_files(root: Path, job: str, uid: int | None) -> list[Path]:
    """The files of one user's job, or with None of anybody's. `123` also finds `123.server`."""
    owners = [root / str(uid)] if uid is not None else sorted(root.glob("[0-9]*"))
    for name in map(file_name, spellings(job)):
        for folder in (name, f"{name}.*"):
            if files := [file for owner in owners for file in owner.glob(f"{folder}/*.db")]:
                return sorted(files)
    return []


def deliver(state: State, publish_dir: Path) -> None:
    """Copy what waits in the outbox. After an OSError the rest stays there for the next try."""
    for path in sorted(state.outbox.glob("*/*/*.db")):
        _copy_for_owner(path, publish_dir, path.relative_to(state.outbox))
        _remove(path, state.outbox)


def _copy_for_owner(source: Path, publish_dir: Path, place: Path) -> None:
    """Works through descriptors, so that no link that a user planted is ever followed."""
    uid = int(place.parts[0])
    with ExitStack() as cleanup:
        folder = os.open(publish_dir, os.O_RDONLY | os.O_DIRECTORY)
        cleanup.callback(os.close, folder)
        for name in place.parent.parts:
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=folder)
            folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            cleanup.callback(os.close, folder)
            if os.fstat(folder).st_uid != os.geteuid():
                raise PermissionError(errno.EPERM, f"its folder {name} is another user's")
            _let_read(folder, uid, 0o5)
        with replacing_in(folder, place.name, mode=None) as copy, source.open("rb") as original:
            shutil.copyfileobj(original, copy)
            _let_read(copy.fileno(), uid, 0o4)


def _let_read(fd: int, uid: int, rights: int) -> None:
    """The service cannot give a file away, but it can name one more reader."""
    if uid in (0, os.geteuid()):
        return
    entries = [
        (_ACL_OWNER, rights | 0o2, _ACL_NO_ID),
        (_ACL_USER, rights, uid),
        (_ACL_GROUP, 0, _ACL_NO_ID),
        (_ACL_MASK, rights, _ACL_NO_ID),
        (_ACL_OTHER, 0, _ACL_NO_ID),
    ]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(fd, "system.posix_acl_access", access)
    except OSError as error:
        if error.errno != errno.ENOTSUP:  # without access lists the copy is the admin's alone
            raise


def expire(state: State, days: float, megabytes: float) -> float:
    """Remove the files that are too old, then the oldest until the rest fits.

    Returns the room that is left, in bytes.
    """
    files = sorted(_closed_files(state), reverse=True)
    room = limit = megabytes * 1e6
    if sum(size for _, size, _, _ in files) > limit:
        room *= _REFILLED_SHARE  # so that the next file does not call for another walk
    left = limit
    oldest = time.time() - days * 86400
    for modified, size, root, path in files:
        room -= size
        if room < 0 or modified < oldest:
            _remove(path, root)
            _remove(state.outbox / path.relative_to(root), state.outbox)
        else:
            left -= size
    return left


def _closed_files(state: State) -> Iterator[tuple[float, int, Path, Path]]:
    for root, glob in ((state.jobs, "*/*/*.db"), (state.node, "*.sqlite")):
        for path in root.glob(glob):
            status = path.stat()
            yield status.st_mtime, status.st_size, root, path


def _remove(path: Path, root: Path) -> None:
    path.unlink(missing_ok=True)
    with suppress(OSError):  # the first folder that is not empty ends it
        for folder in path.relative_to(root).parents[:-1]:
            (root / folder).rmdir()
