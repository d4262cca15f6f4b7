"""Sending each signal that we get to where it would have gone without us, once."""

import ctypes
import math
import os
import signal
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from counterd.collectors import processes
from counterd.recording.witness import CATCHABLE, Witness, signals_in_status

_SI_USER, _SI_QUEUE, _SI_KERNEL = 0, -1, 0x80
_ROUND_S = 0.03  # a scheduler signals a job's processes one after another
_ROUTINE = {signal.SIGCONT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGWINCH}
_SIGINFO = struct.Struct("3i0PiIi")  # number, errno and code; then pid, uid and status or value
_SIGINFO_BYTES = 128
_SIGSET = struct.pack("Q120x", sum(1 << number - 1 for number in CATCHABLE))
_libc = ctypes.CDLL(None)


def next_signal(timeout_s: float) -> signal.struct_siginfo | None:
    """Python's own sigtimedwait returns stale memory if we were stopped until after the timeout."""
    info = ctypes.create_string_buffer(_SIGINFO_BYTES)
    timeout = struct.pack("ll", *divmod(math.ceil(timeout_s * 1e9), 10**9))
    if _libc.sigtimedwait(_SIGSET, info, timeout) < 0:
        return None
    number, error, code, pid, uid, status = _SIGINFO.unpack_from(info)
    return signal.struct_siginfo((number, code, error, pid, uid, status, 0))


class _Received(NamedTuple):
    info: signal.struct_siginfo
    is_from_job: bool
    due: float


class Relay:
    def __init__(self, job: int) -> None:
        self.witness = Witness()
        self.was_signalled = False
        self.was_of_job: Callable[[int], bool] = lambda _: False  # of a process that has gone
        self._job, self._parent = job, os.getppid()
        self._held: list[_Received] = []

    @property
    def due(self) -> float:
        """When `pass_on` has work, by the monotonic clock."""
        return min((each.due for each in self._held), default=math.inf)

    def receive(self, info: signal.struct_siginfo) -> None:
        number, now = info.si_signo, time.monotonic()
        is_our_limit = number == signal.SIGXCPU and info.si_code == _SI_KERNEL
        is_repeated = number < signal.SIGRTMIN and any(
            each.info.si_signo == number for each in self._held
        )
        if is_our_limit or is_repeated or info.si_pid == os.getpid():
            return
        is_from_job = info.si_code <= _SI_USER and (
            _is_below_us(info.si_pid) or self.was_of_job(info.si_pid)
        )
        self.was_signalled |= not is_from_job and number not in _ROUTINE
        # Only kill(2) is used for rounds, and only a job that handles a signal can count copies.
        waits = info.si_code == _SI_USER and (is_from_job or _handles(self._job, number))
        self._held.append(_Received(info, is_from_job, now + _ROUND_S if waits else now))

    def pass_on(self, now: float) -> None:
        """The signals that are due."""
        if self.due > now:
            return
        due = [each for each in self._held if each.due <= now]
        self._held = [each for each in self._held if each.due > now]
        pending = self.witness.pending()
        for info, is_from_job, _ in due:
            if pending is None:
                is_for_all = is_from_job or info.si_code == _SI_KERNEL
            else:
                is_for_all = info.si_signo in pending
            with suppress(OSError):  # its target has gone, or has become another user's
                if is_for_all:
                    self._send_to_own_group(info.si_signo)
                elif is_from_job:
                    self._send_to_parent(info)
                else:
                    self._send_to_job(info)
        if pending:
            self._forget(pending)

    def _forget(self, pending: set[int]) -> None:
        """A new witness would know nothing of the signals that still wait, so they are settled."""
        settled = {each.info.si_signo for each in self._held} & pending
        self._held = [each for each in self._held if each.info.si_signo not in settled]
        for number in settled:
            with suppress(OSError):
                self._send_to_own_group(number)
        self.witness.forget()

    def _send_to_own_group(self, number: int) -> None:
        """In our place the job would have led our group, so making its own would not leave it."""
        if os.getpgrp() == os.getpid() and os.getpgid(self._job) == self._job:
            os.killpg(self._job, number)

    def _send_to_parent(self, info: signal.struct_siginfo) -> None:
        """`kill $PPID` means the process that started us. An orphan's parent would be init."""
        if self._parent and self._parent == os.getppid() and not self._is_orphan(info.si_pid):
            _send(self._parent, info)

    def _is_orphan(self, pid: int) -> bool:
        status = processes.status(pid)
        return pid != self._job and status is not None and status.parent == os.getpid()

    def _send_to_job(self, info: signal.struct_siginfo) -> None:
        if info.si_signo == signal.SIGTERM:  # SIGKILL may follow at once, and cannot be passed on
            self.witness.kill_when_we_die(self._job)
        _send(self._job, info)


def _send(pid: int, info: signal.struct_siginfo) -> None:
    if info.si_code == _SI_QUEUE:  # its value stands where a child's status does
        _libc.sigqueue(pid, info.si_signo, ctypes.c_long(info.si_status))
    else:
        os.kill(pid, info.si_signo)


def _handles(pid: int, number: int) -> bool:
    """With a handler, or by waiting for it: sigwait(3) unblocks signals while it sleeps."""
    with suppress(OSError):
        if b"sigtimedwait" not in processes.read(f"/proc/{pid}/wchan"):
            handled = signals_in_status(pid, "SigCgt", "SigBlk")
            return handled is None or number in handled
    return True


def _is_below_us(pid: int) -> bool:
    with suppress(OSError):
        while pid and (status := processes.status(pid)):
            if (pid := status.parent) == os.getpid():
                return True
    return False
