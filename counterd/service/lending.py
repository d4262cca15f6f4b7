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
_ROTATING_PART = 0.75  # of our turn
_PROBING_S = 0.5  # in which a new recorder tries which events fit


class Lending:
    def __init__(self, timers: scheduler) -> None:
        self._timers = timers
        self._borrowers: dict[LiveJob, dict[int, int]] = {}  # pids, and when each started
        self._asked_at: dict[LiveJob, float] = {}

    def lend(self, job: LiveJob, pid: int) -> None:
        """From now until that process has ended."""
        if status := processes.status(pid):
            self._add(job, {pid: status.started})
            job.note_borrowers(self._borrowers[job])

    def resume(self, job: LiveJob) -> None:
        """What the daemon before us had lent."""
        if borrowers := dict(each for each in job.identity.borrowers if _still_runs(*each)):
            self._add(job, borrowers)

    def _add(self, job: LiveJob, borrowers: dict[int, int]) -> None:
        if job not in self._borrowers:
            self._hand_over(job, _FIRST_WAIT_S)
        self._borrowers.setdefault(job, {}).update(borrowers)
        self._asked_at[job] = time.monotonic()
        job.keep_counting("software")

    def _hand_over(self, job: LiveJob, wait_s: float) -> None:
        job.keep_counting("software")
        self._timers.enter(wait_s, 0, self._take_turn, (job, wait_s))

    def _take_turn(self, job: LiveJob, waited_s: float) -> None:
        borrowers = self._borrowers[job]
        # One that still runs is enough to know.
        while borrowers and not _still_runs(*next(iter(borrowers.items()))):
            del borrowers[next(iter(borrowers))]
        if not (borrowers and job.cgroup):
            job.keep_counting(None)
            del self._borrowers[job], self._asked_at[job]
        elif time.monotonic() - self._asked_at[job] < _PROBING_S:
            self._hand_over(job, _FIRST_WAIT_S)
        else:
            # The recorder's always-on group is pinned, and ours do not all fit beside it.
            job.keep_counting("rotating")
            turn_s, wait_s = _OUR_TURN * waited_s, min(2 * waited_s, _LONGEST_WAIT_S)
            self._timers.enter(_ROTATING_PART * turn_s, 0, self._count_always, (job,))
            self._timers.enter(turn_s, 0, self._hand_over, (job, wait_s))

    def _count_always(self, job: LiveJob) -> None:
        if time.monotonic() - self._asked_at[job] >= _PROBING_S:
            job.keep_counting("always")


def _still_runs(pid: int, started: int) -> bool:
    status = processes.status(pid)
    return status is not None and status.started == started and status.state != "Z"
