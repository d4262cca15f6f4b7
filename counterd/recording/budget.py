"""The one budget of a recorder: how much CPU time watching may take, and what it has taken.

Each kind of work has an account with a fixed part of the budget, so that none starves another.
Work is measured as it is done. What an account has overdrawn is repaid by waiting.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Work = Literal["ticks", "samples", "looks", "memory", "waits"]

_PARTS: dict[Work, float] = {
    "ticks": 0.3,
    "samples": 0.55,
    "looks": 0.05,
    "memory": 0.1,
    "waits": 0.05,
}
# Shares of one CPU, each until that age in seconds. A short job needs its samples early.
_SHARES = ((2.0, 0.1), (28.0, 0.008))
_LASTING_SHARE, _LARGEST_SHARE = 0.0024, 0.012
_SHARE_OF_IDLE_TIME = 0.01  # work that is done while the job waits does not delay it
_WAITS_SHARE_OF_IDLE_TIME = 0.004
_SAMPLES_WITH_A_SPARE_CPU = 3  # times as much again; nor does work on a CPU that it leaves free
_LEAST_HELD_UP, _MOST_HELD_UP = 0.25, 0.8  # less may be our own doing
_SAVINGS_LAST_S = 4.0
_PASSED_ON = 0.7  # to samples, of what another account has no room to save
# A debt lasts at most this part of the job's age, so that one dear piece of work, such as reading
# a large library's symbols, does not blind the rest of a short job.
_DEBT_OVER_AGE: dict[Work, float] = dict.fromkeys(_PARTS, 0.2) | {"ticks": 1.0}
_LEAST_DEBT_S, _LONGEST_DEBT_S = 0.5, 60.0
WAKING_S = 40e-6  # what the loop takes to wake for a source


class Budget:
    def __init__(self, fixed_share: float | None = None) -> None:
        """With `fixed_share` it is a node's, and does not depend on any job's age or size."""
        self.cpus_used, self.idle_share = 1.0, 0.0  # of the job, lately
        self.has_spare_cpu = False
        self.measured_s = 0.0  # of our own CPU time, in `charging` blocks
        self._fixed_share, self._born = fixed_share, time.monotonic()
        self._held_up_s = 0.0
        self._accounts = {work: Account(self, work) for work in _PARTS}

    def __getitem__(self, work: Work) -> "Account":
        return self._accounts[work]

    def age_s(self, now: float) -> float:
        """The job's, by its own pace: one that others keep from its CPU has shown less."""
        return now - self._born - self._held_up_s

    def hold_up(self, wall_s: float, share: float) -> None:
        """For that share of these seconds, the job did nothing but wait for a CPU."""
        if share > _LEAST_HELD_UP:
            self._held_up_s += wall_s * min(share, _MOST_HELD_UP)

    def share(self, now: float) -> float:
        """Of one CPU. It grows with the CPUs that the job keeps busy, up to a ceiling."""
        if self._fixed_share is not None:
            return self._fixed_share
        each = next((share for age_s, share in _SHARES if self.age_s(now) < age_s), _LASTING_SHARE)
        wanted = each * max(1.0, self.cpus_used) + _SHARE_OF_IDLE_TIME * self.idle_share
        return min(wanted, max(each, _LARGEST_SHARE))

    def income(self, work: Work, now: float) -> float:
        """Seconds of CPU time a second."""
        part = _PARTS[work] * self.share(now)
        if work == "samples" and self.has_spare_cpu:
            return part * (1 + _SAMPLES_WITH_A_SPARE_CPU * min(1.0, self.cpus_used))
        return part + (_WAITS_SHARE_OF_IDLE_TIME * self.idle_share if work == "waits" else 0.0)

    def longest_debt_s(self, work: Work, now: float) -> float:
        return min(max(_DEBT_OVER_AGE[work] * (now - self._born), _LEAST_DEBT_S), _LONGEST_DEBT_S)


class Account:
    def __init__(self, budget: Budget, work: Work) -> None:
        self._budget, self._work = budget, work
        self._updated = time.monotonic()
        self._balance_s = self.income * _SAVINGS_LAST_S

    @property
    def income(self) -> float:
        return self._budget.income(self._work, time.monotonic())

    @property
    def balance_s(self) -> float:
        now, income = time.monotonic(), self.income
        earned = self._balance_s + income * (now - self._updated)
        if self._work != "samples":
            unneeded_s = min(earned - income * _SAVINGS_LAST_S, earned - self._balance_s)
            self._budget["samples"]._balance_s += _PASSED_ON * max(0.0, unneeded_s)
        self._balance_s = min(
            max(earned, -income * self._budget.longest_debt_s(self._work, now)),
            income * _SAVINGS_LAST_S,
        )
        self._updated = now
        return self._balance_s

    @property
    def is_well_off(self) -> bool:
        return self.balance_s > self.income * _SAVINGS_LAST_S / 2

    @property
    def debt_s(self) -> float:
        """The seconds until more of this work may be done."""
        return max(0.0, -self.balance_s / self.income)

    def charge(self, seconds: float) -> None:
        self._balance_s = self.balance_s - seconds

    def charge_own(self, seconds: float) -> None:
        """Our own CPU time, for which the ticks would else pay."""
        self._budget.measured_s += seconds
        self.charge(seconds)

    @contextmanager
    def charging(self) -> Iterator[None]:
        """Charge the CPU time that this thread spends in the block."""
        started = time.thread_time()
        try:
            yield
        finally:
            self.charge_own(time.thread_time() - started)
