"""An idle `cat` in our process group, with every signal blocked.

A signal for us alone and one for the whole group look alike to their receiver. What is pending at
the witness was sent to all.
"""

import os
import signal
from contextlib import suppress

from counterd.collectors import processes

# The C library keeps the numbers between the standard signals and SIGRTMIN for itself.
CATCHABLE = {*range(1, 32), *range(signal.SIGRTMIN, signal.NSIG)} - {signal.SIGKILL, signal.SIGSTOP}


class Witness:
    def __init__(self) -> None:
        self.pid: int | None = None
        self._lifeline: tuple[int, ...] = ()  # a pipe: `cat` ends when we do, even by kill -9
        self._seen_pending: set[int] = set()
        with suppress(OSError):  # without a process to spare, we do without
            self._lifeline = os.pipe()
            self._spawn()

    def pending(self) -> set[int] | None:
        return signals_in_status(self.pid, "ShdPnd") if self.pid else None

    def forget(self) -> None:
        """Pending signals can only be cleared by their own process, so it is replaced."""
        old, self.pid, self._seen_pending = self.pid, None, set()
        with suppress(OSError):
            self._spawn()
        _end(old)

    def forget_strays(self) -> None:
        """Those that it has had since the last call and we never got, as from `killall cat`."""
        pending = self.pending() or set()
        if pending & self._seen_pending:
            self.forget()
        else:
            self._seen_pending = pending

    def kill_when_we_die(self, pid: int) -> None:
        """The kernel signals the owner of a pipe's end when the other end closes; see fcntl(2)."""
        import fcntl

        if self.pid:
            fcntl.fcntl(self._lifeline[0], fcntl.F_SETOWN, pid)
            fcntl.fcntl(self._lifeline[0], fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(self._lifeline[0], fcntl.F_SETFL, os.O_ASYNC)

    def close(self) -> None:
        _end(self.pid)
        for fd in self._lifeline:
            os.close(fd)
        self.pid, self._lifeline = None, ()

    def _spawn(self) -> None:
        self.pid = os.posix_spawn(
            "/bin/cat",
            ["cat"],
            {},
            file_actions=[
                (os.POSIX_SPAWN_DUP2, self._lifeline[0], 0),
                *((os.POSIX_SPAWN_CLOSE, fd) for fd in inherited_descriptors() if fd),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            ],
            setsigmask=CATCHABLE,
        )
        processes.HELPERS.add(self.pid)


def _end(pid: int | None) -> None:
    if pid:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        processes.HELPERS.discard(pid)


def signals_in_status(pid: int, *masks: str) -> set[int] | None:
    """Those in any of these masks of /proc/PID/status. None if it cannot be read."""
    with suppress(OSError, IndexError):
        text, bits = processes.read(f"/proc/{pid}/status"), 0
        for name in masks:
            bits |= int(text.partition(f"\n{name}:".encode())[2].split(None, 1)[0], 16)
        return {n + 1 for n in range(bits.bit_length()) if bits >> n & 1}
    return None


def inherited_descriptors() -> list[int]:
    """Those that we were started with: all that Python opens close on exec."""
    found = []
    for fd in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        with suppress(OSError):  # the listing's own descriptor is among them
            if os.get_inheritable(fd):
                found.append(fd)
    return found
