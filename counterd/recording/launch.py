"""Starting a job exactly as it would have started without us, and ending as it did."""

import ctypes
import errno
import os
import resource
import shutil
import signal
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from counterd import bootstrap
from counterd.base.errors import CounterdError
from counterd.collectors import processes
from counterd.recording.collected import Collected
from counterd.recording.signals import PASSED_ON, Relay, inherited_descriptors

_PR_SET_CHILD_SUBREAPER = 36
_LONGEST_PREPARATION_S = 0.1
_AWAITED = PASSED_ON | {signal.SIGCHLD}
NOT_RUNNABLE, NOT_FOUND = 126, 127  # a shell's exit codes


class CannotRun(CounterdError):
    def __init__(self, program: str, cause: str, exit_code: int) -> None:
        super().__init__(f"cannot run {program}: {cause}")
        self.exit_code = exit_code


def check_runnable(program: str) -> None:
    """Before a file is made or replaced."""
    if shutil.which(program):
        return
    if not os.path.exists(program):  # noqa: PTH110  (a Path takes "" for ".")
        raise CannotRun(program, "command not found", NOT_FOUND)
    if "/" in program:
        raise CannotRun(program, "it is not executable", NOT_RUNNABLE)
    cause = f"command not found; write ./{program} for the one in this folder"
    raise CannotRun(program, cause, NOT_FOUND)


class Launcher:
    """Takes over this process's signals and children, so it is for a process of its own."""

    def __init__(self) -> None:
        self.inherited = bootstrap.inherited()
        self.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        self.ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
        self.file_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        raise_file_limit()
        # Orphans of the job come to us rather than to init, so that their work is counted.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def let_go_of_descriptors(self) -> None:
        """A pipe's reader sees its end only when every holder has closed it. We keep stderr."""
        with suppress(OSError), open(os.devnull, "r+b") as null:  # noqa: PTH123
            for fd in inherited_descriptors():
                if fd != 2:
                    os.dup2(null.fileno(), fd)


class HeldJob:
    """A child that waits for `release` before it runs the command."""

    def __init__(
        self, launcher: Launcher, command: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        self.exit_code: int | None = None
        self.was_signalled = False
        self.collected = Collected()
        self.ended_at: float | None = None
        self._stopwatch = threading.Thread(target=self._time_the_end, daemon=True)
        self._relay, self._strangers = Relay(), set[int]()
        gate, self._gate = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                os.close(self._gate)
                _become(launcher, command, environment, gate)
            finally:
                os._exit(NOT_RUNNABLE)
        os.close(gate)

    def await_gate(self) -> None:
        """Until the child has nothing left to do but exec, so that its work is not the job's."""
        deadline = time.monotonic() + _LONGEST_PREPARATION_S
        while processes.thread_state(self.pid, self.pid) == "R" and time.monotonic() < deadline:
            os.sched_yield()

    def release(self) -> None:
        self._strangers = set(self._our_children()) - {self.pid}
        os.close(self._gate)
        with suppress(RuntimeError):  # no more threads are allowed
            self._stopwatch.start()
        self._relay.start()

    def was_continued(self) -> bool:
        """After a stop, since the last call."""
        with suppress(ChildProcessError):
            return os.waitid(os.P_PID, self.pid, os.WCONTINUED | os.WNOHANG) is not None
        return False

    def _time_the_end(self) -> None:
        """The main thread may be busy then, and its delay must not count as the job's."""
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
            self.ended_at = time.monotonic()

    def roots(self) -> list[int]:
        """The command, and its descendants that we have adopted."""
        return list(filter(self._is_of_job, self._our_children()))

    def wait(self, timeout_s: float | None) -> bool:
        """Sleep, passing signals on. Returns whether the job still runs."""
        if timeout_s is None:
            received: signal.struct_siginfo | None = signal.sigwaitinfo(_AWAITED)
        else:
            received = signal.sigtimedwait(_AWAITED, timeout_s)
        if received is not None and received.si_signo in PASSED_ON:
            self.was_signalled = True
            self._relay.pass_on(received, self.pid)
        elif received is not None:
            self.collect()  # at once, since an orphan counts against `ulimit -u` until then
        # The ended job is left uncollected, so that its last figures can still be read.
        ended = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended is not None:
            self.exit_code = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
            if self._stopwatch.is_alive():
                self._stopwatch.join()
        return ended is None

    def collect(self) -> None:
        """The adopted orphans that have ended, and the command once its end has been seen."""
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if not self._may_collect(ended.si_pid):  # and it hides those behind it
                    for pid in filter(self._may_collect, self._our_children()):
                        self.collected.try_to_add(pid)
                    return
                self.collected.try_to_add(ended.si_pid)

    def _may_collect(self, pid: int) -> bool:
        return self._is_of_job(pid) and (pid != self.pid or self.exit_code is not None)

    def _is_of_job(self, child: int) -> bool:
        is_ours = child == self._relay.witness or child in processes.HELPERS
        return not is_ours and child not in self._strangers

    def close(self) -> None:
        self.collect()
        self._relay.stop()

    def _our_children(self) -> list[int]:
        return processes.children(os.getpid(), [os.getpid()])


def raise_file_limit() -> None:
    """Events take a descriptor for each thread and CPU."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _become(
    launcher: Launcher, command: Sequence[str], added: Mapping[str, str], gate: int
) -> None:
    environment = launcher.inherited.environment | {
        os.fsencode(name): os.fsencode(value) for name, value in added.items()
    }
    resource.setrlimit(resource.RLIMIT_NOFILE, launcher.file_limit)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these as it starts
        if not launcher.inherited.ignores(number):
            signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if launcher.ignores_children:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, launcher.mask)
    words, program = list(command), shutil.which(command[0]) or command[0]
    try:
        try:
            os.read(gate, 1)  # also returns if we die first, and the job then runs unwatched
            os.execve(program, words, environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # A script without `#!`: the shell runs it, as execvp(3) would have it.
            os.execve("/bin/sh", ["sh", "-c", '"$0" "$@"', *command], environment)
    except OSError as error:
        os.write(2, os.fsencode(f"counterd: cannot run {command[0]}: {error.strerror}\n"))
        os._exit(NOT_FOUND if error.errno == errno.ENOENT else NOT_RUNNABLE)


def end_as(exit_code: int) -> NoReturn:
    """Exit with the job's code, or die of its signal."""
    if exit_code < 0:
        number = -exit_code
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the job's
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        os.kill(os.getpid(), number)
        exit_code = 128 + number  # a container's first process does not die of its own signals
    with suppress(OSError, AttributeError):
        sys.stderr.flush()
    os._exit(exit_code)  # a failed flush at shutdown would change the code
