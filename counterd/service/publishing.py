"""Copying files to the shared folder. It works through descriptors, and so follows no link."""

import errno
import grp
import os
import pwd
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from counterd.base.atomic import replacing_in
from counterd.base.daemon.places import REOPENED, SEALED_AFTER_S
from counterd.service import archive
from counterd.service.access import Readers, let_read

_CLOCKS_DIFFER_S = 3600


class Audience(NamedTuple):
    """Who reads a job's files beside its owner."""

    staff_gid: int | None = None
    summary_uid: int | None = None  # only its summary
    problem: str | None = None

    @classmethod
    def named(cls, staff_group: str, summary_user: str) -> "Audience":
        found = cls()
        try:
            found = found._replace(
                staff_gid=grp.getgrnam(staff_group).gr_gid if staff_group else None
            )
        except KeyError:
            found = found._replace(problem=f"there is no group {staff_group}; mend `staff_group`")
        try:
            found = found._replace(
                summary_uid=pwd.getpwnam(summary_user).pw_uid if summary_user else None
            )
        except KeyError:
            found = found._replace(problem=f"there is no user {summary_user}; mend `summary_user`")
        return found

    def of(self, uid: int, name: str | None) -> Readers:
        """Of a file, or with None of a folder."""
        readers = Readers(gid=self.staff_gid).with_user(uid)
        return readers if name and name.endswith(".db") else readers.with_user(self.summary_uid)


class Delivery(NamedTuple):
    error: OSError | None  # the first; what it concerned stays in the outbox
    is_readable: bool | None  # by others than the service; None if nothing was copied


def deliver(
    state: archive.State, publish_dir: Path, audience: Audience, on_progress: Callable[[], object]
) -> Delivery:
    """Copy what waits in the outbox. Summaries go first, since a mail waits for them."""
    waiting = sorted(state.outbox.glob("*/*/*"), key=lambda path: (path.suffix == ".db", path))
    first_error, is_readable = None, None
    for path in waiting:
        on_progress()
        try:
            is_readable = _copy(path, publish_dir, path.relative_to(state.outbox), audience)
        except OSError as error:  # one user's folder must not hold up the others' files
            first_error = first_error or error
        else:
            archive.remove(path, state.outbox)
    return Delivery(first_error, is_readable)


def announce_addition(root: int, place: Path, audience: Audience) -> None:
    """Keep the promise of `SEALED_AFTER_S`, before a file is put at `place` below `root`."""
    with _own_folder(root, REOPENED) as reopened:
        let_read(reopened, Readers(gid=audience.staff_gid), is_folder=True)
        with suppress(FileNotFoundError):
            quiet_s = time.time() - os.stat(place.parent, dir_fd=root).st_mtime
            if quiet_s > SEALED_AFTER_S - _CLOCKS_DIFFER_S:
                name = ".".join(place.parent.parts)
                os.close(os.open(name, os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=reopened))


@contextmanager
def opened(folder: Path) -> Iterator[int]:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield fd
    finally:
        os.close(fd)


def _copy(source: Path, publish_dir: Path, place: Path, audience: Audience) -> bool:
    uid = int(place.parts[0])
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(opened(publish_dir))
        announce_addition(folder, place, audience)
        for name in place.parent.parts:
            folder = cleanup.enter_context(_own_folder(folder, name))
            let_read(folder, audience.of(uid, None), is_folder=True)
        with replacing_in(folder, place.name, mode=None) as copy, source.open("rb") as original:
            shutil.copyfileobj(original, copy)
            return let_read(copy.fileno(), audience.of(uid, place.name), is_folder=False)


@contextmanager
def _own_folder(parent: int, name: str) -> Iterator[int]:
    with suppress(FileExistsError):
        os.mkdir(name, 0o700, dir_fd=parent)
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        if os.fstat(folder).st_uid != os.geteuid():
            raise PermissionError(
                errno.EPERM,
                f"its folder {name} is another user's; give counterd one uid everywhere",
            )
        yield folder
    finally:
        os.close(folder)
