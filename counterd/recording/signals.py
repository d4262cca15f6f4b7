"""Passing signals on to the job, once."""

import os
import signal
import time
from contextlib import suppress

from counterd.collectors import processes

PASSED_ON = {
    signal.SIGABRT,
    signal.SIGALRM,
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGPROF,
    signal.SIGPWR,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGURG,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGVTALRM,
    signal.SIGXCPU,
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}
_SI_KERNEL = 0x80
_DELIVERY_S = 0.03  # a scheduler signals a job's processes one after another


class Relay:
    """Tells a signal for us alone from one for the whole group, which the job has had already.

    The two look alike to their receiver. So a witness, an idle `cat` with every signal blocked,
    sits in our process group: what is pending there was sent to all.
    """

    def __init__(self) -> None:
        self.witness: int | None = None
        self._lifeline = -1

    def start(self) -> None:
        with suppress(OSError):
            watched, self._lifeline = os.pipe()  # `cat` ends when we do, even by kill -9
            try:
                self.witness = os.posix_spawnp(
                    "/bin/cat",
                    ["cat"],
                    {},
                    file_actions=[
                        (os.POSIX_SPAWN_DUP2, watched, 0),
                        *((os.POSIX_SPAWN_CLOSE, fd) for fd in inherited_descriptors() if fd),
                        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                    ],
                    setsigmask=signal.valid_signals(),
                )
            finally:
                os.close(watched)

    def pass_on(self, first: signal.struct_siginfo, job: int) -> None:
        time.sleep(_DELIVERY_S)
        received = {first.si_signo: first}
        while (more := signal.sigtimedwait(PASSED_ON, 0)) is not None:
            received[more.si_signo] = more
        pending = self._pending_at_witness()
        for number, info in received.items():
            from_kernel = info.si_code == _SI_KERNEL
            to_all = from_kernel if pending is None else pending >> number - 1 & 1
            is_our_limit = from_kernel and number == signal.SIGXCPU
            if not is_our_limit and not (to_all and os.getpgid(job) == os.getpgrp()):
                with suppress(PermissionError):
                    os.kill(job, number)
        if pending:  # pending signals can only be cleared by their own process
            self.stop()
            self.start()

    def stop(self) -> None:
        if self._lifeline >= 0:
            os.close(self._lifeline)
        if self.witness is not None:
            os.kill(self.witness, signal.SIGKILL)
            os.waitpid(self.witness, 0)
        self.witness, self._lifeline = None, -1

    def _pending_at_witness(self) -> int | None:
        words = processes.read(f"/proc/{self.witness}/status").partition(b"ShdPnd:")[2].split()
        return int(words[0], 16) if words else None


def inherited_descriptors() -> list[int]:
    """Those that we were started with: all that Python opens close on exec."""
    found = []
    for fd in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        with suppress(OSError):  # the listing's own descriptor is among them
            if os.get_inheritable(fd):
                found.append(fd)
    return found
