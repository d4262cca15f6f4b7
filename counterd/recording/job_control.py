"""Standing in for the job before a shell, which sees us stop and gives us the terminal."""

import os
import signal
import threading
import time
from contextlib import suppress
from typing import NoReturn

from counterd.collectors import processes

_LOOK_PERIOD_S = 0.05


def stop_with(job: int, number: int) -> int | None:
    """Stop as the job has, until it or we are continued. Returns the pid that may have woken us.

    Somebody may continue the job by its own pid, so a copy of us stays awake to watch for that.
    """
    stopped = os.getpid()
    try:
        waker = os.fork()
    except OSError:
        return None
    if not waker:
        _wake_when_continued(job, stopped)
    if number != signal.SIGSTOP and signal.getsignal(number) != signal.SIG_DFL:
        number = signal.SIGSTOP
    signal.pthread_kill(threading.get_ident(), number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.pthread_sigmask(signal.SIG_BLOCK, {number})
    os.kill(waker, signal.SIGKILL)
    os.waitpid(waker, 0)
    return waker


def _wake_when_continued(job: int, stopped: int) -> NoReturn:
    try:
        os.setsid()
        os.closerange(0, os.sysconf("SC_OPEN_MAX"))
        while os.getppid() == stopped:
            time.sleep(_LOOK_PERIOD_S)
            if not _is_stopped(job):
                os.kill(stopped, signal.SIGCONT)
    finally:
        os._exit(0)


def hand_over_terminal(job: int) -> bool:
    """To a job that has made a process group, as `timeout` does, and has stopped for want of it.

    In our place it would have led the terminal's group already.
    """
    with suppress(OSError):
        if os.getpgrp() == os.getpid() and os.getpgid(job) == job:
            terminal = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
            try:
                below = (pid for pid, _ in processes.walk([job]))
                if os.tcgetpgrp(terminal) == os.getpid() and any(map(_is_stopped, below)):
                    os.tcsetpgrp(terminal, job)
                    os.killpg(job, signal.SIGCONT)
                    return True
            finally:
                os.close(terminal)
    return False


def _is_stopped(pid: int) -> bool:
    return any(processes.thread_state(pid, tid) == "T" for tid in processes.threads(pid)[:2])
