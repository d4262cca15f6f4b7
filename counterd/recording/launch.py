"""Starting a job exactly as it would have started without us, and ending as it did."""

import ctypes
import errno
import os
import resource
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from counterd import bootstrap
from counterd.base.errors import CounterdError
from counterd.collectors import processes
from counterd.recording.own_limits import lift_limits, outlast
from counterd.recording.supervisor import Supervisor
from counterd.recording.witness import CATCHABLE, inherited_descriptors

_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_TITLE = b"counterd run"
_ARGUMENTS_IN_STAT = slice(45, 47)  # arg_start and arg_end, counted from the state
_LONGEST_PREPARATION_S = 0.1
NOT_RUNNABLE, NOT_FOUND = 126, 127  # a shell's exit codes


class CannotRun(CounterdError):
    def __init__(self, program: str, cause: str, exit_code: int) -> None:
        super().__init__(f"cannot run {program}: {cause}")
        self.exit_code = exit_code


class CannotRecord(CounterdError):
    """The command could run, but only without us."""


def check_recordable() -> None:
    if not bootstrap.has_own_proc():
        raise CannotRecord("/proc is that of another pid namespace; mount its own (--mount-proc)")


def check_runnable(program: str) -> None:
    """Before a file is made or replaced."""
    if _find_program(program):
        return
    if not os.path.exists(program):  # noqa: PTH110  (a Path takes "" for ".")
        is_for_a_shell = any(letter in program for letter in " =")
        way_out = "; for a pipeline or NAME=VALUE, write sh -c '...'" if is_for_a_shell else ""
        raise CannotRun(program, f"command not found{way_out}", NOT_FOUND)
    if "/" in program:
        raise CannotRun(program, "it is not executable", NOT_RUNNABLE)
    cause = f"command not found; write ./{program} for the one in this folder"
    raise CannotRun(program, cause, NOT_FOUND)


def _find_program(name: str) -> str | None:
    """As shutil.which, whose module takes as long to import as a short job takes to run."""
    places = [name] if "/" in name else [f"{folder or '.'}/{name}" for folder in os.get_exec_path()]
    files = filter(os.path.isfile, places)
    return next((file for file in files if os.access(file, os.X_OK, effective_ids=True)), None)


class Launcher:
    """Takes over this process's signals and children, so it is for a process of its own."""

    def __init__(self) -> None:
        self.inherited = bootstrap.inherited()
        self.mask = signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
        self.ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
        self.limits = lift_limits()
        _drop_jobs_name()
        # Orphans of the job come to us rather than to init, so that their work is counted.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def become(self, command: Sequence[str]) -> NoReturn:
        """Give this process to the command."""
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
        _become(self, command, {}, None)

    def let_go_of_descriptors(self) -> None:
        """A pipe's reader sees its end only when every holder has closed it. We keep stderr."""
        if os.getpid() == 1:  # a container's programs log to /proc/1/fd/1
            return
        with suppress(OSError), open(os.devnull, "r+b") as null:  # noqa: PTH123
            for fd in inherited_descriptors():
                if fd != 2:
                    os.dup2(null.fileno(), fd)


def _drop_jobs_name() -> None:
    """From our command line, or `pgrep -f NAME` and `pkill -f NAME` would find the job twice."""
    ctypes.CDLL(None).prctl(_PR_SET_NAME, b"counterd", 0, 0, 0)
    fields = processes.read("/proc/self/stat").rpartition(b")")[2].split()
    start, end = map(int, fields[_ARGUMENTS_IN_STAT] or (0, 0))
    if start and end - start > len(_TITLE):
        ctypes.memmove(start, _TITLE.replace(b" ", b"\0").ljust(end - start, b"\0"), end - start)


class HeldJob(Supervisor):
    """A child that waits for `release` before it runs the command."""

    def __init__(
        self, launcher: Launcher, command: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        gate, self._gate = os.pipe()
        if not (pid := os.fork()):
            try:
                os.close(self._gate)
                _become(launcher, command, environment, gate)
            finally:
                os._exit(NOT_RUNNABLE)
        os.close(gate)
        super().__init__(pid, outlast(pid))

    def await_gate(self) -> None:
        """Until the child has nothing left to do but exec, so that its work is not the job's."""
        deadline = time.monotonic() + _LONGEST_PREPARATION_S
        while processes.thread_state(self.pid, self.pid) == "R" and time.monotonic() < deadline:
            os.sched_yield()

    def release(self) -> None:
        os.close(self._gate)
        self.start()


def _become(
    launcher: Launcher, command: Sequence[str], added: Mapping[str, str], gate: int | None
) -> NoReturn:
    environment = launcher.inherited.environment | {
        os.fsencode(name): os.fsencode(value) for name, value in added.items()
    }
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these as it starts
        if not launcher.inherited.ignores(number):
            signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if launcher.ignores_children:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, launcher.mask)
    words, program = list(command), _find_program(command[0]) or command[0]
    for kind, limit in launcher.limits.items():
        resource.setrlimit(kind, limit)
    try:
        try:
            if gate is not None:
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
