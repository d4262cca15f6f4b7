"""Giving every run of `--repeat` the same standard input."""

import ctypes
import fcntl
import os
import select
import stat
import tempfile
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from counterd.base.errors import CounterdError

_CHUNK_BYTES = 1 << 16
_LOOK_PERIOD_MS = 10
_WAY_OUT = "put it in a file, and give that with <"


class RepeatedInput:
    """A file is rewound, and a pipe or socket is replayed. A terminal stays as it is."""

    def __init__(self) -> None:
        self._position: int | None = None
        self._replay: _Replay | None = None
        try:
            mode = os.fstat(0).st_mode if os.get_inheritable(0) else 0
        except OSError:  # it is closed
            return
        if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            self._replay = _Replay()
        elif mode:
            with suppress(OSError):
                self._position = os.lseek(0, 0, os.SEEK_CUR)

    @contextmanager
    def for_one_run(self) -> Iterator[None]:
        if self._replay:
            with self._replay.feeding():
                yield
        else:
            if self._position is not None:
                os.lseek(0, self._position, os.SEEK_SET)
            yield


class _Replay:
    """Each run gets what the earlier ones took, then whatever else arrives."""

    def __init__(self) -> None:
        self._source = os.dup(0)
        self._kept_bytes = 0
        self._has_ended = False
        self._loss: OSError | None = None
        try:
            self._kept = tempfile.TemporaryFile()  # noqa: SIM115  (for the life of the process)
        except OSError as error:
            raise CounterdError(
                f"cannot keep the input for --repeat ({error}); {_WAY_OUT}"
            ) from error

    @contextmanager
    def feeding(self) -> Iterator[None]:
        if self._loss:
            raise CounterdError(
                f"no more runs, since their input could not be kept ({self._loss}); {_WAY_OUT}"
            )
        jobs_end, pipe = os.pipe()
        self._run_ended, end_run = os.pipe()
        os.dup2(jobs_end, 0)
        os.close(jobs_end)
        feeder = threading.Thread(target=self._feed, args=[pipe], daemon=True)
        try:
            feeder.start()
        except RuntimeError as error:
            raise CounterdError(f"cannot repeat piped input ({error}); {_WAY_OUT}") from error
        try:
            yield
        finally:
            os.write(end_run, b"\0")
            feeder.join()
            os.close(end_run)
            os.close(self._run_ended)

    def _feed(self, pipe: int) -> None:
        os.set_blocking(pipe, False)
        try:
            sent = 0 if self._kept_bytes else self._offer(pipe)
            while sent < self._kept_bytes:
                chunk = os.pread(self._kept.fileno(), _CHUNK_BYTES, sent)
                self._write(pipe, chunk)
                sent += len(chunk)
            while not self._has_ended:
                self._write(pipe, self._take(_CHUNK_BYTES))
        except (_RunEnded, OSError):  # the job has closed its input, or ours has broken
            pass
        finally:
            os.close(pipe)

    def _offer(self, pipe: int) -> int:
        """Take nothing until the job reads: the input may be that of a loop around us."""
        self._await(self._source, select.POLLIN)
        offered: int = ctypes.CDLL(None).tee(self._source, pipe, ctypes.c_size_t(_CHUNK_BYTES), 0)
        if offered <= 0:  # it has ended, or is a socket
            return 0
        with suppress(_RunEnded):
            while _unread_bytes(pipe) == offered:
                self._await(self._run_ended, select.POLLIN, _LOOK_PERIOD_MS)
        if _unread_bytes(pipe) == offered:
            raise _RunEnded
        self._keep(os.read(self._source, offered))
        return offered

    def _take(self, most: int) -> bytes:
        self._await(self._source, select.POLLIN)
        chunk = os.read(self._source, most)
        self._has_ended = not chunk
        self._keep(chunk)
        return chunk

    def _keep(self, chunk: bytes) -> None:
        if not self._loss:
            try:
                self._kept.write(chunk)
                self._kept.flush()
                self._kept_bytes += len(chunk)
            except OSError as error:  # this run still gets it all
                self._loss = error

    def _write(self, pipe: int, chunk: bytes) -> None:
        while chunk:
            self._await(pipe, select.POLLOUT)
            chunk = chunk[os.write(pipe, chunk) :]

    def _await(self, fd: int, event: int, timeout_ms: int | None = None) -> None:
        poll = select.poll()
        poll.register(fd, event)
        poll.register(self._run_ended, select.POLLIN)
        if self._run_ended in dict(poll.poll(timeout_ms)):
            raise _RunEnded


class _RunEnded(Exception):
    pass


def _unread_bytes(pipe: int) -> int:
    count = ctypes.c_int()
    fcntl.ioctl(pipe, termios.FIONREAD, count)
    return count.value
