"""The job file of `counterd run`, which the job itself may read, pack up, remove or overwrite."""

import os
import signal
import stat
import time
from contextlib import suppress
from pathlib import Path

from counterd.base.atomic import PRIVATE
from counterd.collectors.mounts import is_local
from counterd.store import running
from counterd.store.files import JobFile, new_local_file, remove
from counterd.store.format import cannot_write
from counterd.store.writer import Store

_COPYING_TIME_SHARE = 0.0005
_SHORTEST_REMOTE_PERIOD_S = 5.0
_STILL_AFTER_READ_S = 60.0
_ABANDONED_AFTER_S = 7 * 24 * 3600
_CHUNK_BYTES = 1 << 20
_JOURNAL_MODE_OFFSET, _ROLLBACK_MODE = 18, b"\1\1"  # sqlite.org/fileformat


class RunFile(JobFile):
    """The live database is in a private folder, and is copied into the named file now and then.

    The copy is written in place, since `tar` fails if a folder's entries change under it, and not
    while somebody reads it. Once another has written to the file, it is theirs.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._as_left = self._claimed = self._destination.stat()
        self._live_fd: int | None = None
        self._next_copy = 0.0
        self._is_local = True

    def commit(self) -> None:
        Store.commit(self)
        if time.monotonic() < self._next_copy:
            return
        started_s = time.thread_time()
        try:
            pause_s = self._copy_unless_in_use()
        except OSError as error:
            raise cannot_write(self.path, error) from error
        earned_s = (time.thread_time() - started_s) / _COPYING_TIME_SHARE
        self._next_copy = time.monotonic() + max(pause_s, earned_s)

    def close(self) -> None:
        with suppress(OSError):
            self._take_copy_from_jobs_output()
            if self._has_destination():  # the user may have shared it meanwhile
                self._live.chmod(stat.S_IMODE(self._destination.stat().st_mode))
        super().close()
        running.link_back(self._live).unlink(missing_ok=True)
        with suppress(OSError):
            self._remove_abandoned()

    def abandon(self) -> None:
        super().abandon()
        if self._live_fd is not None:  # only now, since closing it drops SQLite's locks
            os.close(self._live_fd)
            self._live_fd = None

    def _has_destination(self) -> bool:
        try:
            return _stamp(self._destination.stat()) == _stamp(self._as_left)
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _place_live_file(self) -> Path:
        self._is_local = is_local(self._destination.parent)
        for place in sorted(running.PLACES, key=lambda place: place == self._destination.parent):
            with suppress(OSError):
                (folder := running.live_folder(place, os.geteuid())).mkdir(0o700, exist_ok=True)
                if running.is_private_folder(folder, os.geteuid()) and is_local(folder):
                    return self._new_live_file(folder / running.live_name(self._claimed))
        return new_local_file()

    def _new_live_file(self, live: Path) -> Path:
        """One of that name is left from a file that has been removed; it may still be written."""
        _remove_live(live)
        live.touch(PRIVATE, exist_ok=False)
        running.link_back(live).symlink_to(self._destination)
        return live

    def _copy_unless_in_use(self) -> float:
        """Returns the seconds for which the file should then be left alone."""
        _, logged, moved = self._guarded("PRAGMA wal_checkpoint(PASSIVE)")
        if logged != moved or not self._has_destination():
            return 0
        if self._live_fd is None:
            self._live_fd = os.open(self._live, os.O_RDONLY)
        fd = os.open(self._destination, os.O_WRONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(fd)
            if status.st_atime_ns != self._as_left.st_atime_ns:
                self._as_left = status
                return _STILL_AFTER_READ_S
            if _stamp(status) != _stamp(self._as_left) or (self._is_local and _is_open(fd)):
                return 0
            try:
                _copy(self._live_fd, fd)
            finally:
                self._as_left = os.fstat(fd)
        finally:
            os.close(fd)
        if self._is_local:
            return 0
        self._as_left = self._destination.stat()  # the server sets the time as the file is closed
        return _SHORTEST_REMOTE_PERIOD_S

    def _take_copy_from_jobs_output(self) -> None:
        """A job that appended to the file expects to find only what it wrote."""
        status, ours = self._destination.stat(), self._as_left.st_size
        is_same_file = status.st_ino == self._as_left.st_ino
        if is_same_file and 0 < ours < status.st_size and running.is_copy(self._destination):
            with self._destination.open("r+b") as file:
                for start in range(ours, status.st_size, _CHUNK_BYTES):
                    file.write(os.pread(file.fileno(), _CHUNK_BYTES, start))
                file.truncate()

    def _remove_abandoned(self) -> None:
        """What killed recorders left long ago. Their copies stay."""
        for link in self._live.parent.glob("[0-9]*-[0-9]*-for"):
            live = link.with_name(link.name.removesuffix("-for"))
            if not live.exists() or time.time() - live.stat().st_mtime > _ABANDONED_AFTER_S:
                _remove_live(live)


def _remove_live(live: Path) -> None:
    remove(live)
    running.link_back(live).unlink(missing_ok=True)


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_open(fd: int) -> bool:
    """In another process: the kernel then grants no write lease."""
    import fcntl

    try:
        # An open in the meantime would raise SIGIO, which is fatal. A spare SIGCHLD is harmless.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGCHLD)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _copy(live: int, copy: int) -> None:
    """New pages first, so that a full disk leaves the earlier copy whole."""
    earlier, size = os.fstat(copy).st_size, os.fstat(live).st_size
    try:
        _copy_range(live, copy, earlier, size)
    except OSError:
        os.ftruncate(copy, earlier)
        raise
    _copy_range(live, copy, 0, earlier)


def _copy_range(live: int, copy: int, start: int, end: int) -> None:
    while start < end and (
        chunk := bytearray(os.pread(live, min(_CHUNK_BYTES, end - start), start))
    ):
        if not start:
            chunk[_JOURNAL_MODE_OFFSET : _JOURNAL_MODE_OFFSET + 2] = _ROLLBACK_MODE
            for offset in running.COPY_MARK_OFFSETS:
                chunk[offset : offset + len(running.COPY_MARK)] = running.COPY_MARK
        start += os.pwrite(copy, chunk, start)
