"""Timer samples of a process tree, within the budget: many at first, then few, or in bursts.

An open timer is stopped and started at each context switch, and an inherited one is copied at each
fork, whatever its rate. So for a job that does much of either, it is closed most of the time.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress

from counterd.collectors import processes
from counterd.collectors.tree import ProcessTree
from counterd.recording import timer_targets
from counterd.recording.budget import WAKING_S
from counterd.recording.bursts import Burst, BurstPolicy
from counterd.recording.loop import Recording, Tick
from counterd.recording.samples import SampleSource
from counterd.recording.timer_targets import MOST_INHERITED_CPUS, Placement
from counterd.recording.tree_accounting import TreeAccounting
from counterd.store.writer import JobWriter

# Per second of a thread's CPU time. Primes, so that no periodic work hides between samples.
RATES = (17, 61, 331)
# By the number of rates still running: the samples, or the seconds, after which one stops.
_SLOWING = {3: (700, 10.0), 2: (2500, 120.0)}
# However many threads there are, the samples that are kept thin out with age.
_KEPT_TIMES_AGE, _LEAST_KEPT_PER_S, _MOST_KEPT_PER_S, _KEPT_BURST_S = 20_000, 2, 400, 5
# What the job itself pays, measured in a virtual machine, where it is highest.
_SWITCH_S, _FORK_S, _COPY_S, _SAMPLE_S = 3e-6, 10e-6, 1.5e-6, 15e-6
_CHANGE_S = 4e-6  # to follow a new process or mapping
_ALLOWED_BURDEN = 0.002  # the share of the job's time that switches and forks may cost
_BURSTS_BURDEN = 0.005  # and what bursts may cost a job that does more of them
_FIRST_LOOK_S, _BURST_S, _FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 0.08, 5.0, 60.0
_FIRST_DECODING_S, _DECODING_MEMORY = 50e-6, 200  # a sample's cost, as a mean over so many
_LEAST_LASTING_SHARE = 0.5
_CHANGES_A_FORK, _MANY_CHANGES = 200, 1000  # in one tick or burst
_MOST_LOOKED_AT = 64
_RATE_IN_KERNEL, _IN_KERNEL, _LONGEST_BOOST_S = 1999, 4, 1.5  # the second is system over user time
_PAUSING_DEBT_S = 5.0
_HASTE_LASTS_S, _LATEST_READ_S, _QUIET_POLL_S = 2.0, 0.35, 0.25
_CREDIT_S = 1.0  # of income, so that samples which have been taken are seldom dropped


class PacedSampleSource(SampleSource):
    copies_stacks = True

    def __init__(self, tree: ProcessTree, recording: Recording) -> None:
        super().__init__(recording.next_number)
        self._tree, self._accounting = tree, recording.find(TreeAccounting)
        self._budget, self._doorbell = recording.budget, recording.doorbell
        self._account = self._budget["samples"]
        self._boosted_until, self._boost_left_s = 0.0, _LONGEST_BOOST_S
        self._hasty_until, self._sampled_at = 0.0, time.monotonic()
        self._policy = BurstPolicy[SampleSource](_BURSTS_BURDEN, _BURST_S * RATES[-1] * _SAMPLE_S)
        self._placement: Placement | None = None  # None during a pause
        self._fixed_hz: float | None = None
        self._tiers = len(RATES)  # the rates that the job's age allows
        self._next_change = math.inf  # while it is finite, sampling goes in bursts
        self._switch_burden = self._fork_burden = 0.0
        self._maps_all_the_time = False  # as some JIT compilers do
        self._decoding_s = _FIRST_DECODING_S
        self._started = self._refilled = time.monotonic()
        self._keepable = float(_MOST_KEPT_PER_S * _KEPT_BURST_S)

    def start(self, tids: Sequence[int], hertz: float | None, *, on_exec: bool) -> None:
        """A rate that the user chose is kept, whatever it costs."""
        self._fixed_hz, rates = hertz, [hertz] if hertz else RATES
        whole = timer_targets.everywhere(tids, len(rates), None if hertz else MOST_INHERITED_CPUS)
        self._place(whole or timer_targets.on_threads(tids, len(tids)), rates, on_exec=on_exec)

    def poll(self) -> float:
        now = time.monotonic()
        with self._account.charging():
            if now >= self._next_change:
                self._pause(now) if self._placement else self._resume(now)
            samples = self.samples
            due_s = self._listen(now, super().poll(), had_samples=self.samples > samples)
            if self._next_change == math.inf and not self._fixed_hz:
                self._slow_down(now)
        return min(due_s, self._next_change - now)

    def read(self, tick: Tick, writer: JobWriter) -> None:
        with self._account.charging():
            super().read(tick, writer)
            self._measure_burden(tick)
            self._boost_if_in_kernel(tick)
            if self._next_change == math.inf and self._placement:
                is_costly = self._switch_burden + self._fork_burden > _ALLOWED_BURDEN
                if is_costly and tick.end_s >= _FIRST_LOOK_S and not self._fixed_hz:
                    self._pause(time.monotonic())
                elif not self._placement.is_whole and not self._account.debt_s:
                    self._follow(self._rates())

    def close(self, writer: JobWriter) -> None:
        self._doorbell.listen(self, ())
        super().close(writer)

    def _listen(self, now: float, due_s: float, *, had_samples: bool) -> float:
        """Wake for each sample if its process must be read too, and if that can be paid for.

        A sample costs a fifth as much in a batch, where the recorder's code is in the cache.
        """
        if self._profiler and self._profiler.stacks.needs_haste:
            self._profiler.stacks.needs_haste = False
            self._hasty_until = now + _HASTE_LASTS_S
        self._sampled_at = now if had_samples else self._sampled_at
        is_wanted = now < self._hasty_until
        polls_in_vain = due_s < _QUIET_POLL_S < now - self._sampled_at
        if self.timer and (
            polls_in_vain or (is_wanted and self.may_hurry and self._account.is_well_off)
        ):
            self._doorbell.listen(self, self.timer.descriptors)
            return max(due_s, _QUIET_POLL_S) if polls_in_vain else due_s
        self._doorbell.listen(self, ())
        return min(due_s, _LATEST_READ_S) if is_wanted else due_s

    def share_to_keep(self, count: int) -> float:
        if self._fixed_hz:
            return 1.0
        now = time.monotonic()
        rate = _KEPT_TIMES_AGE / max(now - self._started, _KEPT_TIMES_AGE / _MOST_KEPT_PER_S)
        rate = max(rate, _LEAST_KEPT_PER_S)
        waited, self._refilled = now - self._refilled, now
        self._keepable = min(self._keepable + rate * waited, rate * max(waited, _KEPT_BURST_S))
        self._account.charge_own(WAKING_S)
        self._account.charge(count * _SAMPLE_S / max(1.0, self._budget.cpus_used))
        means_s = self._account.balance_s + _CREDIT_S * self._account.income
        affordable = max(means_s / self._decoding_s, _LEAST_KEPT_PER_S * waited)
        kept = min(count, self._keepable, affordable)
        self._keepable -= kept
        return kept / max(count, 1)

    def decoded(self, count: int, seconds: float) -> None:
        weight = min(1.0, count / _DECODING_MEMORY)
        self._decoding_s += weight * (seconds / count - self._decoding_s)

    def _rates(self) -> Sequence[float]:
        """Those that the job's age allows, and whose samples can be paid for."""
        if self._fixed_hz:
            return [self._fixed_hz]
        tiers, savings_s = self._tiers, max(0.0, self._account.balance_s)
        each_s = _SAMPLE_S + self._decoding_s * max(1.0, self._budget.cpus_used)
        while tiers > 1 and sum(RATES[:tiers]) * each_s > 2 * self._account.income + savings_s:
            tiers -= 1
        # The first samples cost far more than later ones, so savings show best what can be paid.
        return RATES[: max(tiers, min(self._tiers, 2)) if savings_s else tiers]

    def _slow_down(self, now: float) -> None:
        samples, seconds = _SLOWING.get(self._tiers, (math.inf, math.inf))
        if self.samples >= samples or self._budget.age_s(now) >= seconds:
            self._tiers -= 1
        if self._account.debt_s > _PAUSING_DEBT_S:
            self._pause(now)
        elif self.timer:
            tiers = len(self._rates())
            self.timer.use_slowest(tiers + (tiers == len(RATES) and now < self._boosted_until))

    def _boost_if_in_kernel(self, tick: Tick) -> None:
        """The kernel drops the samples that fall inside it, so few show which line called it."""
        usage, seconds = (
            self._accounting.latest if self._accounting else None,
            tick.end_s - tick.start_s,
        )
        if (
            usage
            and self._boost_left_s > 0
            and (usage.system_us or 0) > _IN_KERNEL * (usage.user_us or 0)
        ):
            self._boosted_until = time.monotonic() + seconds
            self._boost_left_s -= (usage.system_us or 0) / 1e6

    def _measure_burden(self, tick: Tick) -> None:
        usage = self._accounting.latest if self._accounting else None
        if usage is None:
            return
        cpu_s = ((usage.user_us or 0) + (usage.system_us or 0)) / 1e6
        busy_s = max(tick.end_s - tick.start_s, cpu_s)
        self._switch_burden = (usage.switches or 0) * _SWITCH_S / busy_s
        if self._next_change == math.inf:
            self._fork_burden = self._take_fork_cost_s(self._fork_s()) / busy_s

    def _fork_s(self) -> float:
        copies = (
            len(self._placement.cpus) * self.timer.tiers if self._placement and self.timer else 0
        )
        return _FORK_S + copies * _COPY_S if copies else 0.0

    def _take_fork_cost_s(self, fork_s: float) -> float:
        """Of the forks and new mappings since the last call."""
        forks, changes, self.forks, self.changes = self.forks, self.changes, 0, 0
        self._maps_all_the_time |= changes > _CHANGES_A_FORK * forks + _MANY_CHANGES
        return forks * fork_s + changes * _CHANGE_S

    def _pause(self, now: float) -> None:
        fork_s = self._fork_s()
        self._doorbell.listen(self, ())
        self.watch([])
        if self._next_change < math.inf:  # a burst has ended
            busy_s = _BURST_S * max(1.0, self._budget.cpus_used)
            self._fork_burden = self._take_fork_cost_s(fork_s) / busy_s
        burden = self._switch_burden + self._fork_burden + RATES[-1] * _SAMPLE_S
        longest_s = min(max(now - self._started, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
        cost_s = min(_BURST_S * burden, longest_s * _BURSTS_BURDEN)
        self._policy.settle(Burst(self, now, False), now, 0, cost_s)
        burst = self._policy.next_burst([self], now)
        assert burst is not None
        self._placement, self._next_change = None, max(burst.due, now + self._account.debt_s)

    def _resume(self, now: float) -> None:
        """All the time if the job has calmed down, and else for a burst."""
        is_calm = self._switch_burden + self._fork_burden < _ALLOWED_BURDEN / 2
        self._next_change = math.inf if is_calm else now + _BURST_S
        self._follow(self._rates() if is_calm else RATES[-1:])

    def _follow(self, rates: Sequence[float]) -> None:
        """Move the timers to where the work was in the last tick."""
        lasting = self._accounting.lasting_share if self._accounting else 0.0
        present = self._placement or Placement([], 0, False)
        if lasting >= _LEAST_LASTING_SHARE:
            each_s = sum(rates) * (_SAMPLE_S + self._decoding_s)
            most = round((2 * self._account.income + max(0.0, self._account.balance_s)) / each_s)
            threads = self._tree.busy_threads or self._tree.threads()[:1]
            wanted = timer_targets.on_threads(threads, len(threads) if self._fixed_hz else most)
        else:
            tids = self._tree.threads()
            wanted = timer_targets.on_some_cpus(tids, self._living(tids))
        if wanted.targets != present.targets or not self.timer or self.timer.tiers < len(rates):
            self._placement = Placement([], 0, False)
            with suppress(PermissionError):  # it runs a set-uid program for now
                self._place(wanted, rates)

    def _living(self, tids: Sequence[int]) -> list[int]:
        """With the children that were born since the last tick."""
        known = tids[:_MOST_LOOKED_AT]
        return [*known, *(child for tid in known for child in processes.children(tid, [tid]))]

    def _place(
        self, placement: Placement, rates: Sequence[float], *, on_exec: bool = False
    ) -> None:
        # A lasting process's mappings can also be read from /proc, when a sample needs them.
        follows_maps = bool(placement.cpus) or not self._maps_all_the_time
        self._doorbell.listen(self, ())
        self.watch(
            placement.targets,
            rates,
            placement.ring_bytes,
            on_exec=on_exec,
            follows_maps=follows_maps,
            spare_rate=_RATE_IN_KERNEL if rates is RATES and on_exec else None,
        )
        self._placement = placement
