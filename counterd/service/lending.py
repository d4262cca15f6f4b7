"""Sharing a job's hardware counters with a `counterd run` inside it.

The kernel serves a cgroup's events before a thread's, so ours would starve the recorder's. While
one runs we take only short turns, which are enough for the job's own verdict.
"""

import time
from sched import scheduler

from counterd.collectors import processes
from counterd.service.job import LiveJob

_FIRST_WAIT_S, _LONGEST_WAIT_S = 1.0, 9.0
_OUR_TURN = 0.1  # of the wait before it
_PROBING_S = 0.5  # in which a new recorder tries which events fit


class Lending:
    def __init__(self, timers: scheduler) -> None:
        self._timers = timers
        self._borrowers: dict[LiveJob, dict[int, int]] = {}  # pids, and when each started
        self._asked_at: dict[LiveJob, float] = {}

    def lend(self, job: LiveJob, pid: int) -> None:
        """From now until that process has ended."""
        if status := processes.status(pid):
            if job not in self._borrowers:
                self._hand_over(job, _FIRST_WAIT_S)
            self._borrowers.setdefault(job, {})[pid] = status.started
            self._asked_at[job] = time.monotonic()
            job.set_lent(True)

    def _hand_over(self, job: LiveJob, wait_s: float) -> None:
        job.set_lent(True)
        self._timers.enter(wait_s, 0, self._take_turn, (job, wait_s))

    def _take_turn(self, job: LiveJob, waited_s: float) -> None:
        if time.monotonic() - self._asked_at[job] < _PROBING_S:
            self._hand_over(job, _FIRST_WAIT_S)
            return
        job.set_lent(False)
        borrowers = self._borrowers[job]
        # One that still runs is enough to know.
        while borrowers and not _still_runs(*next(iter(borrowers.items()))):
            del borrowers[next(iter(borrowers))]
        if borrowers and job.cgroup:
            wait_s = min(2 * waited_s, _LONGEST_WAIT_S)
            self._timers.enter(_OUR_TURN * waited_s, 0, self._hand_over, (job, wait_s))
        else:
            del self._borrowers[job], self._asked_at[job]


def _still_runs(pid: int, started: int) -> bool:
    status = processes.status(pid)
    return status is not None and status.started == started and status.state != "Z"
