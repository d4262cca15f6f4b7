"""Checking the accounting against a second clock, which sees children that nobody waits for.

The clock stays open while it costs the job next to nothing, and for as long as it is needed.
"""

from collections.abc import Sequence
from contextlib import suppress

from counterd.base.words import percent
from counterd.collectors.task_clock import TaskClock
from counterd.collectors.tree import ProcessTree, TreeUsage
from counterd.store.facts import COUNTED_SHARE, CPU_TIME_IS_PARTIAL
from counterd.store.writer import JobWriter

_MOST_THREADS = 256
_NOTABLE_NS = 100e6
_LEAST_COUNTED, _LEAST_COUNTED_IF_SET_UID, _LEAST_USABLE_SHARE = 0.2, 0.9, 0.5  # of its CPU time


class SecondClock:
    def __init__(self, tree: ProcessTree, tids: Sequence[int], *, on_exec: bool) -> None:
        self._tree = tree
        self._clock: TaskClock | None = None
        self._ahead_ns = 0  # the clock's lead over what has been recorded, since it was opened
        self._clock_ns = self._accounted_ns = self._lost_ns = 0
        self._is_needed = self._missed_children = False
        self._open(tids, on_exec=on_exec)

    def lost_ns(self, usage: TreeUsage, *, is_costly: bool) -> int:
        """The CPU time that the accounting of this tick lacks."""
        self._is_needed |= usage.may_lose_children or usage.has_lost_children
        if self._clock is None:
            if self._is_needed:
                self._open(self._tree.threads(), on_exec=False)
                self._missed_children |= self._clock is None and usage.has_lost_children
            return 0
        clock_ns = self._clock.read_ns()
        self._clock_ns += clock_ns
        self._accounted_ns += usage.used.cpu_ns
        self._ahead_ns += clock_ns - usage.used.cpu_ns
        if not self._is_needed:  # the clock also runs while a hypervisor has the CPU
            if is_costly:
                self.close()
            return 0
        lost_ns = max(0, self._ahead_ns)
        self._ahead_ns -= lost_ns
        self._lost_ns += lost_ns
        return lost_ns

    def close(self) -> None:
        if self._clock:
            self._clock.close()
        self._clock, self._ahead_ns = None, 0

    def note_gaps(self, writer: JobWriter, *, has_counters: bool) -> None:
        if self._missed_children:
            writer.set_fact(CPU_TIME_IS_PARTIAL, True)
            text = "the CPU time of children that nobody waited for: only perf_event could tell it"
            writer.note("accounting", "denied", text)
        if self._lost_ns > _NOTABLE_NS:
            text = "some page faults, switches and traffic of children that nobody waited for"
            writer.note("accounting", "unsupported", text)
        if self._accounted_ns - self._clock_ns < _NOTABLE_NS:
            return
        # The kernel silently detaches every event from a process that gains rights. Events also
        # miss the end of every process, so a small gap proves nothing by itself.
        share = self._clock_ns / self._accounted_ns
        if share < (_LEAST_COUNTED_IF_SET_UID if self._tree.met_closed_process else _LEAST_COUNTED):
            text = (
                f"counts and samples of {percent(1 - share)} of its CPU time: the kernel allows "
                "none in a program that is set-uid or unreadable"
            )
            writer.note("counters", "denied", text)
            if has_counters and share < _LEAST_USABLE_SHARE:
                writer.set_fact(COUNTED_SHARE, share)

    def _open(self, tids: Sequence[int], *, on_exec: bool) -> None:
        if len(tids) <= _MOST_THREADS or self._is_needed:
            with suppress(OSError):
                self._clock = TaskClock(tids[:_MOST_THREADS], on_exec=on_exec)
