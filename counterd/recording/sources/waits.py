"""Looks at a job for the time that samples miss: in waits, and in the kernel or without a timer."""

import time
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from counterd.recording.budget import WAKING_S
from counterd.recording.loop import Source, Tick
from counterd.recording.samples import SampleSource
from counterd.recording.subjects import ProcessSubject, Subject
from counterd.recording.tree_accounting import TreeAccounting
from counterd.store.writer import JobWriter

if TYPE_CHECKING:
    from counterd.collectors.stacks.looks import Looker
    from counterd.recording.waits import LookLog

AFTER = ("accounting", "sampling")

_FIRST_LOOK_S, _SHORTEST_S, _LONGEST_S, _LOOKS_IN_AN_AGE = 0.04, 0.008, 4.0, 300
_LEAST_NEED, _FADING = 0.02, 0.8  # by the tick
_WORKING, _ALL_AT_ONCE, _NEED_OF_TURNS, _MOST_TURNS = 0.03, 0.85, 0.25, 8
_MOSTLY_LASTING, _EARLY_S = 0.5, 1.5
_NEED_OF_A_CALLER, _MOSTLY_WAITING = 0.1, 0.5  # the latter of the busiest thread's time
_MUCH_IN_KERNEL = 0.2  # of its CPU time


class LookSource(Source):
    """The more of the job's time the looks can explain, the more often they are taken."""

    name = "waits"

    def __init__(self, job: ProcessSubject, accounting: TreeAccounting, *, has_timer: bool) -> None:
        self._job, self._accounting, self._has_timer = job, accounting, has_timer
        self._at_running, self._need = not has_timer, 1.0
        self._looked_at, self._jitter = time.monotonic() + _FIRST_LOOK_S, 1.0
        self._log: LookLog | None = None
        self._taking_turns: list[tuple[int, int]] = []
        self._caller: int | None = None
        self._is_python = lru_cache(_MOST_TURNS)(lambda pid: self._looker.is_python(pid))

    @cached_property
    def _looker(self) -> "Looker":
        from counterd.collectors.stacks.looks import Looker  # after the job's start

        return Looker()

    def poll(self) -> float:
        recording, now = self._job.recording, time.monotonic()
        account = recording.budget["samples" if self._at_running or self._taking_turns else "waits"]
        if now >= self._due(now) and not account.debt_s:
            looker = self._looker
            account.charge_own(WAKING_S)
            with account.charging():
                self._look(looker)
            self._looked_at = now
        return max(self._due(now) - now, account.debt_s)

    def read(self, tick: Tick, writer: JobWriter) -> None:
        if self._log:
            self._log.write(tick.number, writer)
        need, usage = self._job.recording.budget.idle_share, self._accounting.latest
        system_us = (usage and usage.system_us) or 0
        is_in_kernel = system_us > _MUCH_IN_KERNEL * (system_us + ((usage and usage.user_us) or 0))
        is_busy = need < 1 - _MUCH_IN_KERNEL
        sampling = self._job.recording.find(SampleSource)
        runs_python = sampling is not None and sampling.has_met_python
        self._at_running = not self._has_timer or (is_in_kernel and is_busy and runs_python)
        if sampling:  # or looks would find the job at its samples, which are all in user code
            sampling.may_hurry = not self._at_running
        self._taking_turns = self._threads_that_take_turns(tick, writer.info.cpus or 1)
        is_early = tick.end_s < _EARLY_S  # later, a look costs a busy job more than it tells
        need = max(need, _NEED_OF_TURNS if self._taking_turns and is_early else _LEAST_NEED)
        self._caller = self._caller_of_workers() if runs_python and is_busy else None
        need = max(need, _NEED_OF_A_CALLER) if self._caller else need
        self._need = 1.0 if self._at_running else max(need, _FADING * self._need)

    def _threads_that_take_turns(self, tick: Tick, cpus: float) -> list[tuple[int, int]]:
        """The working threads, if fewer were ready than the CPUs could have run.

        Or those that start the short-lived children which do the work.
        """
        if self._accounting.lasting_share < _MOSTLY_LASTING:
            lasting = (each for each in self._accounting.latest_threads if not each.is_new)
            return [(each.pid, each.tid) for each in lasting][:1]
        wall_ns = 1e9 * (tick.end_s - tick.start_s)
        working = [t for t in self._accounting.latest_threads if t.run_ns > _WORKING * wall_ns]
        ready = sum(thread.run_ns + thread.wait_ns for thread in working) / wall_ns
        is_held_up = len(working) > 1 and ready < _ALL_AT_ONCE * min(len(working), cpus)
        return [(each.pid, each.tid) for each in working[:_MOST_TURNS]] if is_held_up else []

    def _caller_of_workers(self) -> int | None:
        """The Python process whose first thread mostly waits, while another or a child works."""
        threads, tree = self._accounting.latest_threads, self._job.tree
        busiest = max(threads, key=lambda thread: thread.run_ns, default=None)
        if busiest is None or busiest.pid not in tree:
            return None
        pid = tree.statuses()[busiest.pid].parent if busiest.tid == busiest.pid else busiest.pid
        run_ns = sum(thread.run_ns for thread in threads if thread.tid == pid)
        is_waiting = pid in tree and run_ns < _MOSTLY_WAITING * busiest.run_ns
        return pid if is_waiting and self._is_python(pid) else None

    def _due(self, now: float) -> float:
        period_s = max((now - self._job.recording.origin) / _LOOKS_IN_AN_AGE, _SHORTEST_S)
        return self._looked_at + self._jitter * min(period_s / self._need, _LONGEST_S)

    def _look(self, looker: "Looker") -> None:
        from random import uniform

        self._jitter = uniform(0.5, 1.5)  # so that no periodic work hides between looks
        found = [looker.look(self._job.tree.threads_to_look_at(), at_running=self._at_running)]
        found.append(looker.look_beside(self._taking_turns))
        found.append(looker.look_at_caller(self._caller) if self._caller else None)
        for seen in filter(None, found):
            if self._log is None:
                from counterd.recording.waits import LookLog

                self._log = LookLog(self._job.recording.next_number, has_timer=self._has_timer)
            self._log.add(seen)


def open_source(job: Subject) -> Source | None:
    accounting = job.recording.find(TreeAccounting)
    if not isinstance(job, ProcessSubject) or accounting is None or job.options.sample_hz == 0:
        return None
    return LookSource(job, accounting, has_timer=job.recording.find(SampleSource) is not None)
