"""The one burst policy: which job is sampled next, and when, so that sampling stays cheap.

Part of the allowance goes round the busy jobs. The rest is saved up for jobs that have too few
samples for a label yet, so that they get one within seconds.
"""

import math
from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

Job = TypeVar("Job")

_FIRST_BURSTS, _MOST_FIRST_BURSTS, _SAMPLES_FOR_A_LABEL = 5, 12, 200
_FIRST_PAUSE_S, _LONGEST_FIRST_PAUSE_S = 0.25, 4.0
_SAVINGS_LAST_S = 3600
_EARLINESS = 0.99  # a turn that falls due just after a tick would wait for the next


class _History:
    def __init__(self) -> None:
        self.bursts = self.samples = 0
        self.last_at = 0.0

    @property
    def first_burst_due(self) -> float:
        """The pauses between a job's first bursts double."""
        wanted = _MOST_FIRST_BURSTS if self.samples < _SAMPLES_FOR_A_LABEL else _FIRST_BURSTS
        if self.bursts >= wanted:
            return math.inf
        return self.last_at + min(_FIRST_PAUSE_S * 2.0**self.bursts, _LONGEST_FIRST_PAUSE_S)


class Burst(NamedTuple, Generic[Job]):
    job: Job
    due: float
    is_saved_for: bool


class BurstPolicy(Generic[Job]):
    """Costs are in any one unit: samples for the daemon, seconds of the job's time for `run`."""

    def __init__(self, cost_per_s: float, usual_cost: float, saved_share: float = 0.0) -> None:
        self.cost_per_s = cost_per_s
        self._usual_cost, self._saved_share = usual_cost, saved_share
        self._history = WeakKeyDictionary[Job, _History]()
        self._saved, self._saved_at = math.inf, 0.0
        self._next_round = 0.0

    def next_burst(self, busy_jobs: Iterable[Job], now: float) -> Burst[Job] | None:
        """The burst that is due now or, if none is, soonest."""
        histories = {job: self._history.setdefault(job, _History()) for job in busy_jobs}
        if not histories:
            return None
        longest_unseen = min(histories, key=lambda job: histories[job].last_at)
        bursts = [Burst(longest_unseen, self._next_round, False)]
        if self._savings(now) >= self._usual_cost:
            young = sorted(histories, key=lambda job: histories[job].bursts)
            bursts[:0] = [Burst(job, histories[job].first_burst_due, True) for job in young]
        return min(bursts, key=lambda burst: max(burst.due, now))

    def settle(self, burst: Burst[Job], started_at: float, samples: int, cost: float) -> None:
        """Pay for a burst that has ended."""
        history = self._history.setdefault(burst.job, _History())
        history.bursts += 1
        history.samples += samples
        history.last_at = started_at
        if burst.is_saved_for:
            self._saved -= cost
        else:
            owed = max(cost, _EARLINESS * self._usual_cost)
            self._next_round = started_at + owed / (self.cost_per_s * (1 - self._saved_share))

    def _savings(self, now: float) -> float:
        per_s = self.cost_per_s * self._saved_share
        self._saved = min(self._saved + per_s * (now - self._saved_at), per_s * _SAVINGS_LAST_S)
        self._saved_at = now
        return self._saved
