"""Being the job's parent: passing signals on, collecting orphans, and seeing it stop and end.

This has a thread of its own, so that none of it waits for decoding or for a disk.
"""

import math
import mmap
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from counterd.collectors import processes
from counterd.recording.collected import Collected
from counterd.recording.signals import Relay, next_signal

_STORM_PAUSE_S = 0.005  # signals that come faster than this are taken in batches
_LARGEST_BATCH = 32
_FIRST_LOOK_S, _LONGEST_LOOK_S = 0.1, 1.0
_STACK_BYTES = 1 << 19  # the default is `ulimit -s`, which may not fit in `ulimit -v`


class Supervisor:
    """Every signal must be blocked in every thread. `reserve` is freed once the job has ended."""

    def __init__(self, pid: int, reserve: mmap.mmap | None) -> None:
        self.pid, self._reserve = pid, reserve
        self.exit_code: int | None = None
        self.ended_at: float | None = None
        self.collected = Collected()
        self.collecting = threading.Lock()  # whoever holds it sees no child vanish
        self.relay = Relay(pid)
        self._strangers = set(_our_children()) - {pid}
        self._thread = threading.Thread(target=self._serve_to_the_end, daemon=True)
        self.end_bell: list[int] = []  # a descriptor that can be read once the job has ended
        self._has_uncollected = False
        self._waker: int | None = None
        self._started = self._woken_at = self._next_look = time.monotonic()

    def start(self) -> None:
        threading.stack_size(_STACK_BYTES)
        with suppress(RuntimeError, OSError):  # if no more are allowed, `wait` does the work
            self.end_bell.append(os.eventfd(0, os.EFD_CLOEXEC))
            self._thread.start()
        threading.stack_size(0)

    def wait(self, timeout_s: float | None, sleep: Callable[[float], None] | None = None) -> bool:
        """For at most that long, or by a `sleep` that heeds `end_bell`. Whether the job runs on."""
        if sleep and timeout_s is not None and self.exit_code is None and self._thread.is_alive():
            sleep(timeout_s)
        elif self._thread.is_alive():
            self._thread.join(timeout_s)
        elif self.exit_code is None:
            self._serve(math.inf if timeout_s is None else timeout_s)
        return self._thread.is_alive() or self.exit_code is None

    def was_continued(self) -> bool:
        """After a stop, since the last call."""
        return self._event(os.WCONTINUED) is not None

    def roots(self) -> list[int]:
        """The command, and its descendants that we have adopted."""
        return list(filter(self._is_of_job, _our_children()))

    def collect(self) -> None:
        """The adopted orphans that have ended, and the command once its end has been seen."""
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if not self._may_collect(ended.si_pid):  # and it hides those behind it
                    for pid in filter(self._may_collect, _our_children()):
                        self.collected.try_to_add(pid)
                    return
                self.collected.try_to_add(ended.si_pid)

    def close(self) -> None:
        with suppress(OSError):
            self.collect()
        self.relay.witness.close()
        for fd in self.end_bell:
            os.close(fd)

    def _serve_to_the_end(self) -> None:
        try:
            while self.exit_code is None:
                self._serve(math.inf)
        finally:
            for fd in self.end_bell:
                os.eventfd_write(fd, 1)

    def _serve(self, timeout_s: float) -> None:
        now = time.monotonic()
        retry_s = _STORM_PAUSE_S if self._has_uncollected else math.inf
        self._take_signals(min(timeout_s, retry_s, self.relay.due - now, self._next_look - now))
        # The ended job is left uncollected, so that its last figures can still be read.
        if ended := self._event(os.WEXITED | os.WNOWAIT):
            self.ended_at, self._reserve = time.monotonic(), None
            self._take_signals(0)
            self.relay.pass_on(math.inf)
            self.exit_code = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
            return
        self.relay.pass_on(now := time.monotonic())
        if stopped := self._event(os.WSTOPPED):
            self._stop_too(stopped.si_status)
        # At once, since an orphan counts against `ulimit -u` until then.
        if self._has_uncollected and self.collecting.acquire(blocking=False):
            self._has_uncollected = False
            try:
                with suppress(OSError):  # out of descriptors
                    self.collect()
            finally:
                self.collecting.release()
        if now >= self._next_look:
            self._look_around(now)
        if now - self._woken_at < _STORM_PAUSE_S:
            time.sleep(_STORM_PAUSE_S)
        self._woken_at = time.monotonic()

    def _take_signals(self, timeout_s: float) -> None:
        for _ in range(_LARGEST_BATCH):
            info, timeout_s = next_signal(max(timeout_s, 0)), 0
            if info is None:
                return
            if info.si_signo == signal.SIGCHLD:
                self._has_uncollected = True
            elif info.si_pid != self._waker:
                self.relay.receive(info)

    def _stop_too(self, number: int) -> None:
        from counterd.recording import job_control

        wants_terminal = number in (signal.SIGTTIN, signal.SIGTTOU)
        if not (wants_terminal and job_control.hand_over_terminal(self.pid)):
            self.relay.pass_on(math.inf)
            self._waker = job_control.stop_with(self.pid, number)
            job_control.hand_over_terminal(self.pid)

    def _look_around(self, now: float) -> None:
        """For what no signal tells us."""
        self._next_look = now + min(max(now - self._started, _FIRST_LOOK_S), _LONGEST_LOOK_S)
        self.relay.witness.forget_strays()
        if os.getpgid(self.pid) != os.getpgrp():
            from counterd.recording import job_control

            job_control.hand_over_terminal(self.pid)

    def _event(self, kinds: int) -> os.waitid_result | None:
        with suppress(ChildProcessError):  # as the kernel says of a zombie, unless asked for those
            return os.waitid(os.P_PID, self.pid, kinds | os.WNOHANG)
        return None

    def _may_collect(self, pid: int) -> bool:
        return self._is_of_job(pid) and (pid != self.pid or self.exit_code is not None)

    def _is_of_job(self, child: int) -> bool:
        return child not in processes.HELPERS and child not in self._strangers


def _our_children() -> list[int]:
    return processes.children(os.getpid(), [os.getpid()])
