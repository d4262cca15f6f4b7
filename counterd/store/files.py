"""A job file on disk: write-ahead logged while it is written, then published closed."""

import os
import sqlite3
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

from counterd.base.atomic import PRIVATE
from counterd.collectors.mounts import is_local
from counterd.store.format import (
    Connection,
    StoreError,
    cannot_write,
    check_header,
    check_sqlite,
    check_version,
    connect,
    create_schema,
    version_of,
)
from counterd.store.versions import FORMAT_VERSION
from counterd.store.writer import Store

_CHECKPOINT_PERIOD_S = 5.0
_SNAPSHOT_TIME_SHARE = 0.002


class JobFile(Store):
    """On a network file system the live database is a local one, copied over now and then."""

    page_bytes = 1024  # small pages keep a short job's file small: every table takes at least one

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._destination = self._live = path.resolve()
        self._next_checkpoint = 0.0
        self._inode = _inode(self._destination)

    @classmethod
    def create(cls, path: Path, *, overwrite: bool = False) -> Self:
        """Claim the name. Raises FileExistsError if it is taken."""
        check_sqlite()
        _check_plain(path)
        if overwrite:
            path = Path(os.path.realpath(path)) if path.is_symlink() else path
            remove(path)
        _inode(Path(f"{path}-journal"))  # raises if the name is too long for SQLite's suffix
        path.touch(PRIVATE, exist_ok=False)
        return cls(path)

    @classmethod
    def extend(cls, path: Path) -> Self:
        """Add to a job file, which is made if there is none."""
        if not path.exists():
            return cls.create(path)
        _check_plain(path)
        if path.stat().st_size:
            check_header(path)
        return cls(path)

    def commit(self) -> None:
        super().commit()
        started = time.monotonic()
        if started < self._next_checkpoint:
            return
        if self._live != self._destination:
            if self._has_destination():
                self._publish_in_place()
        else:  # so that a copy without the log lacks only the last seconds
            self._guarded("PRAGMA wal_checkpoint(PASSIVE)")
        took = time.monotonic() - started
        self._next_checkpoint = started + max(_CHECKPOINT_PERIOD_S, took / _SNAPSHOT_TIME_SHARE)

    def publish(self, destination: Path, mode: int | None = None) -> None:
        """Put a closed copy of what is committed at `destination`, in one step."""
        from counterd.store.copying import save_copy  # no job should wait for this import

        try:
            _check_plain(destination)
            if mode is None:
                mode = stat.S_IMODE(self._live.stat().st_mode) if self._live.exists() else PRIVATE
        except OSError as error:
            raise cannot_write(self.path, error) from error
        folder = self._live.parent if self._live.parent.is_dir() else _local_folder()
        save_copy(self.connection, destination, mode, pack_in=folder)

    def hide_like(self, source: Path) -> None:
        """Take the rights to this file from those who may not read `source`."""
        theirs, ours = source.stat(), self._destination.stat()
        if theirs.st_mode & stat.S_IROTH:
            return
        keeps_group = theirs.st_mode & stat.S_IRGRP and theirs.st_gid == ours.st_gid
        barred = stat.S_IRWXO if keeps_group else stat.S_IRWXO | stat.S_IRWXG
        if not ours.st_mode & barred:
            return
        try:
            for file in filter(Path.exists, (self._destination, self._live, *_logs(self._live))):
                file.chmod(stat.S_IMODE(ours.st_mode) & ~barred)
        except PermissionError as error:
            raise StoreError(
                f"{source} is more private than {self.path}, which is not yours to restrict;"
                " share the first, or choose another output"
            ) from error

    def close(self) -> None:
        """After a StoreError, what was committed before stays readable.

        If the file was removed meanwhile it is made anew. If its name has been taken, or its folder
        is gone, `path` changes to a free one.
        """
        try:
            Store.commit(self)
            is_copy = self._live != self._destination
            self._guarded("PRAGMA wal_checkpoint(PASSIVE)")
            owns_log = is_copy or _inode(self._live) in (None, self._inode)
            if not self._has_destination():
                self._claim_again()
            self._publish_in_place()
        finally:
            self.abandon()
        if owns_log:
            _remove_log(self._live)
        if is_copy:
            self._live.unlink(missing_ok=True)

    def _has_destination(self) -> bool:
        """Whether the file of that name is still the one that we claimed."""
        return _inode(self._destination) == self._inode

    def _place_live_file(self) -> Path:
        if not self._has_destination():
            return new_local_file()
        if is_local(self._live.parent):
            return self._live
        import shutil

        return Path(shutil.copy(self._destination, new_local_file()))

    def _publish_in_place(self) -> None:
        self.publish(self._destination)
        self._inode = _inode(self._destination)

    def _claim_again(self) -> None:
        old = self._destination
        try:
            folder = old.parent if old.parent.is_dir() else temporary_folder()
            self._destination = touch_free_name(folder, old.stem, old.suffix)
        except OSError as error:
            raise cannot_write(self.path, error) from error
        if self._destination != old:
            self.path = self._destination

    def abandon(self) -> None:
        """Let go of the file as it is."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _connect(self) -> Connection:
        try:
            self._live = self._place_live_file()
            is_new = not self._live.stat().st_size
        except OSError as error:
            raise cannot_write(self.path, error) from error
        connection = connect(f"{self._live.as_uri()}?mode=rw")
        # No fsync while the job runs: it could stall the job's own writes. `publish` syncs.
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("PRAGMA cache_size = -256")
        if is_new:
            connection.execute(f"PRAGMA page_size = {self.page_bytes}")
            create_schema(connection)
        connection.execute("PRAGMA journal_mode = WAL")
        if not is_new:
            self._bring_up_to_date(connection)
        return connection

    def _bring_up_to_date(self, connection: Connection) -> None:
        """Through the log, so that readers see the old format or the new, and never a part."""
        check_version(self.path, version := version_of(connection))
        if version < FORMAT_VERSION:
            from counterd.store.migrations import migrate

            migrate(connection)

    def _guarded(self, statement: str) -> Sequence[int]:
        try:
            row: Sequence[int] = self.connection.execute(statement).fetchone()
            return row
        except sqlite3.OperationalError as error:
            raise cannot_write(self.path, error) from error


def touch_free_name(
    folder: Path, stem: str, suffix: str = ".db", *, unless_in: Sequence[str] = ()
) -> Path:
    """Make the first of job.db, job-2.db... that does not exist, and is in none of these words."""
    names = (f"{stem}{suffix}" if n == 1 else f"{stem}-{n}{suffix}" for n in count(1))
    names = (name for name in names if not any(name in word for word in unless_in))
    while True:
        with suppress(FileExistsError):
            (path := folder / next(names)).touch(PRIVATE, exist_ok=False)
            return path


def remove(path: Path) -> None:
    """Delete a job file and its log."""
    path.unlink(missing_ok=True)
    _remove_log(path)


def _remove_log(path: Path) -> None:
    for log in _logs(path):
        log.unlink(missing_ok=True)


def _logs(path: Path) -> list[Path]:
    return [Path(f"{path}-wal"), Path(f"{path}-shm")]


def temporary_folder() -> Path:
    import tempfile

    return Path(tempfile.gettempdir())


def new_local_file() -> Path:
    import tempfile

    fd, name = tempfile.mkstemp(prefix=".counterd-", dir=_local_folder())
    os.close(fd)
    return Path(name)


def _local_folder() -> Path:
    folders = [temporary_folder(), Path("/tmp"), Path("/dev/shm")]
    return next(filter(is_local, folders), folders[0])


def _check_plain(path: Path) -> None:
    """Publishing renames over the path, and root can do that to /dev/null."""
    if path.exists() and not path.is_file():
        raise StoreError(f"{path} is not a plain file; choose another name")


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None
