"""One look at a job, by reading alone: where it runs, or what it waits for, and at which line."""

from collections.abc import Iterable, Sequence
from random import sample
from typing import NamedTuple

from counterd.collectors import processes, system_calls
from counterd.collectors.python.interpreter import PythonFrame
from counterd.collectors.samples.code import CodeReader
from counterd.collectors.samples.maps import Mapping, parse_maps
from counterd.collectors.samples.modules import Modules
from counterd.collectors.stacks import ownership
from counterd.collectors.stacks.reader import Stack, StackReader
from counterd.collectors.wait_channels import FOR_WORKERS
from counterd.collectors.waits import Wait, wait_of

_MOST_READ, _MOST_REMEMBERED = 8, 256
# Waits that mostly just pass on another thread's.
_FOR_OTHERS = ("lock", "child", "pipe")

Thread = tuple[int, int]  # the pid and the tid


class Sleeper(NamedTuple):
    thread: Thread
    wait: Wait
    stack: Stack
    has_own_code: bool
    scheduling: processes.Scheduling
    since: int  # the number of the look that first saw this wait
    is_beside: bool = False  # another thread ran meanwhile


class _Code(NamedTuple):
    auxv: bytes  # it holds random addresses, so it changes at exec
    mappings: list[Mapping]
    uses: int


class Looker:
    def __init__(self) -> None:
        self._modules = Modules(CodeReader())
        self._stacks = StackReader(self._modules)
        self._sleepers: dict[Thread, Sleeper] = {}
        self._code: dict[int, _Code] = {}
        self._looks = 0

    def look_beside(self, threads: Sequence[Thread]) -> Sleeper | None:
        """One of these threads that waits for another's work, with its native frames."""
        calls = [(thread, system_calls.read(*thread)) for thread in sample(threads, len(threads))]
        blocked = [each for each in calls if each[1] and not each[1].startswith(b"running")]
        if not blocked or (len(blocked) == len(calls) > 1):
            return None
        (thread, call), unknown = blocked[0], processes.Scheduling(0, 0, 0)
        try:
            found = self._read(unknown, thread, call, with_native=True)
        finally:
            self._modules.close_files()
        return found._replace(is_beside=True) if found and found.wait.kind in _FOR_OTHERS else None

    def is_python(self, pid: int) -> bool:
        return self._stacks.is_python(pid, self._code_of(pid))

    def look_at_caller(self, pid: int) -> Sleeper | None:
        """A Python process's first thread, if it waits for its workers."""
        call, unknown = system_calls.read(pid, pid), processes.Scheduling(0, 0, 0)
        if (found := self._read(unknown, (pid, pid), call)) is None:
            return None
        leaf = found.stack.frames[-1]
        polls = isinstance(leaf, PythonFrame) and not ownership.is_own_source(leaf.file)
        if found.wait.kind in _FOR_OTHERS or (found.wait.kind == "sleep" and polls):
            return found._replace(wait=Wait("child", call=FOR_WORKERS), is_beside=True)
        return None

    def look(self, threads: Sequence[Thread], *, at_running: bool) -> Sleeper | Stack | None:
        """The wait that holds the job up or, if a thread runs and that is wanted, its stack."""
        self._looks += 1
        known, changed, running = [], [], []
        for thread in threads:
            scheduling, sleeper = processes.scheduling(*thread), self._sleepers.get(thread)
            if sleeper and sleeper.scheduling == scheduling:
                known.append(sleeper)
                continue
            call = system_calls.read(*thread)
            if call.startswith(b"running") or (not call and processes.thread_state(*thread) == "R"):
                if not at_running:
                    return None
                running.append(thread)
            else:
                changed.append((scheduling or processes.Scheduling(0, 0, 0), thread, call))
        if running:
            return self._running_stack(running)
        if len(self._sleepers) > _MOST_REMEMBERED or len(self._code) > _MOST_REMEMBERED:
            self._sleepers.clear()
            self._code.clear()
        found = (self._read(*each) for each in sorted(changed, reverse=True)[:_MOST_READ])
        try:
            return deciding([*known, *filter(None, found)])
        finally:
            self._modules.close_files()

    def _running_stack(self, running: list[Thread]) -> Stack:
        """A Python thread's if there is one: a library's own threads work for it."""
        for pid, tid in sample(running, min(len(running), _MOST_READ)):
            stack = self._stacks.of_running(pid, tid, self._code_of(pid))
            if any(stack.frames):
                break
        return stack

    def _read(
        self,
        scheduling: processes.Scheduling,
        thread: Thread,
        call: bytes,
        *,
        with_native: bool = False,
    ) -> Sleeper | None:
        if (wait := wait_of(*thread, call)) is None:
            return None
        code = self._code_of(thread[0])
        if wait.sp and wait.pc:
            stack = self._stacks.of_blocked(
                *thread, code, wait.sp, wait.pc, with_native=with_native
            )
        else:
            stack = self._stacks.of_running(*thread, code)
        has_moved = processes.scheduling(*thread) not in (scheduling, None)
        has_own_code = _has_own_code(stack)
        # A loop of short waits is often back in the same one. Else the stack is of another time.
        if has_moved and system_calls.place(*thread) != (wait.sp, wait.pc):
            stack = stack._replace(frames=(None,))
        sleeper = Sleeper(thread, wait, stack, has_own_code, scheduling, self._looks)
        if scheduling.switches:
            self._sleepers[thread] = sleeper
        return sleeper

    def _code_of(self, pid: int) -> list[Mapping]:
        """Libraries are mostly loaded early, so it is read anew as its uses double."""
        auxv, known = processes.read(f"/proc/{pid}/auxv"), self._code.get(pid)
        if known is None or known.auxv != auxv:
            known = _Code(auxv, [], 0)
            self._stacks.renew(pid)
            self._modules.forget(pid)
        if known.uses.bit_count() <= 1:
            found = [each for each in parse_maps(self._modules.reader.maps(pid)) if each.is_code]
            known = known._replace(mappings=found)
            self._stacks.has_new_code(pid)
        self._code[pid] = known._replace(uses=known.uses + 1)
        return known.mappings


def deciding(sleepers: Iterable[Sleeper]) -> Sleeper | None:
    """Of threads that all wait, the one for whose sake the others do.

    A process whose first thread waits for more than a lock is waiting for that, and its other
    threads are idle. If the deciding one is not in the user's code, it takes the stack of one that
    is.
    """
    known = [each for each in sleepers if each.wait.kind]
    known = [each for each in known if not _is_heartbeat(each, known)]
    leading = {s.thread[0] for s in known if s.thread[0] == s.thread[1] and s.wait.kind != "lock"}
    ranked = sorted(
        (s for s in known if s.wait.kind == "file" or s.thread[0] not in leading - {s.thread[1]}),
        key=_rank,
    )
    if not ranked:
        return None
    own = next((each for each in reversed(ranked) if each.has_own_code), ranked[-1])
    return ranked[-1]._replace(stack=own.stack)


def _is_heartbeat(sleeper: Sleeper, known: Sequence[Sleeper]) -> bool:
    """A further thread that sleeps, while one beside it waits for another process."""
    pid, tid = sleeper.thread
    if sleeper.wait.kind != "sleep" or pid == tid:
        return False
    kinds = {each.wait.kind for each in known if each.thread[0] == pid and each.has_own_code}
    return "child" in kinds or ("pipe" in kinds and any(each.thread[0] != pid for each in known))


def _rank(sleeper: Sleeper) -> tuple[bool, bool, bool, int, bool, int]:
    """The last thread to fall asleep is no idle one; nor, unlike a heartbeat, is a busy one."""
    is_for_others = sleeper.wait.kind in _FOR_OTHERS
    return (
        sleeper.wait.kind == "file",
        sleeper.has_own_code,
        not is_for_others,
        sleeper.since if is_for_others else 0,
        sleeper.wait.kind != "lock",
        sleeper.scheduling.run_ns,
    )


def _has_own_code(stack: Stack) -> bool:
    return any(
        ownership.is_own_source(frame.file)
        if isinstance(frame, PythonFrame)
        else not ownership.is_installed_by_name(frame[0].path)
        for frame in stack.frames
        if frame
    )
