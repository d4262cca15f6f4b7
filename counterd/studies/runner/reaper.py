"""Leave no process behind, even when the experiment itself is killed with SIGKILL.

Every run has a session of its own. This file, run as a script, is told of each one through a
pipe, and kills those still open when the pipe closes. It imports only the standard library.
"""

import contextlib
import functools
import os
import signal
import subprocess
import sys


def signal_session(session: int, number: int) -> None:
    # Not only the first process group: mpirun and shells with job control make their own.
    with contextlib.suppress(OSError):
        os.killpg(session, number)
    # Not psutil: the reaper runs with the standard library alone.
    for entry in os.listdir("/proc"):  # noqa: PTH208
        if entry.isdigit():
            try:
                if os.getsid(pid := int(entry)) == session and os.getpgid(pid) != session:
                    os.kill(pid, number)
            except OSError:
                continue


@functools.cache
def _reaper_of(_pid: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd="/",
        start_new_session=True,
    )


def start() -> None:
    """Start this process's reaper, unless it has one."""
    _reaper_of(os.getpid())


def watch(session: int) -> None:
    _tell(session)


def forget(session: int) -> None:
    _tell(-session)


def _tell(number: int) -> None:
    pipe = _reaper_of(os.getpid()).stdin
    assert pipe
    with contextlib.suppress(BrokenPipeError):
        pipe.write(b"%d\n" % number)


def _reap() -> None:
    sessions: set[int] = set()
    for number in map(int, sys.stdin):
        if number > 0:
            sessions.add(number)
        else:
            sessions.discard(-number)
    for session in sessions:
        signal_session(session, signal.SIGKILL)


if __name__ == "__main__":
    _reap()
