"""Timer samples of a process tree, in bursts when being watched would slow it.

An open timer is stopped and started at each context switch, and copied at each fork, whatever its
rate. So for a job that does much of either, the timer is closed most of the time.
"""

import math
import os
import time
from collections.abc import Iterable
from contextlib import suppress

from counterd.collectors import processes
from counterd.collectors.perf_event import Target
from counterd.collectors.tree import ProcessTree
from counterd.recording.bursts import Burst, BurstPolicy
from counterd.recording.loop import Tick
from counterd.recording.samples import RATES, SampleSource
from counterd.recording.tree_accounting import TreeAccounting
from counterd.store.writer import JobWriter

# Measured in a virtual machine, where they are highest.
_SWITCH_S, _FORK_S, _SAMPLE_S = 3e-6, 40e-6, 15e-6
_ALLOWED_SHARE = 0.002
_FIRST_LOOK_S, _BURST_S, _LONGEST_PAUSE_S = 1.0, 0.08, 60.0
_MOST_EVENTS = 4096


class PacedSampleSource(SampleSource):
    def __init__(self, tree: ProcessTree, accounting: TreeAccounting | None) -> None:
        super().__init__()
        self._tree, self._accounting = tree, accounting
        self._policy = BurstPolicy[SampleSource](_ALLOWED_SHARE, _BURST_S * RATES[-1] * _SAMPLE_S)
        self._next_change = math.inf  # while it is finite, sampling goes in bursts
        self._is_on, self._is_fixed = True, False
        self._burden = self._fork_share = 0.0

    def start(self, tids: Iterable[int], hertz: float | None, *, on_exec: bool) -> None:
        """A rate that the user chose is kept, whatever it costs."""
        self._is_fixed = bool(hertz)
        targets = timer_targets(tids)
        rates = RATES if len(targets) * len(RATES) <= _MOST_EVENTS else RATES[1:2]
        self.watch(targets, [hertz] if hertz else rates, on_exec=on_exec, keep_all=self._is_fixed)

    def poll(self) -> float:
        now = time.monotonic()
        if now >= self._next_change:
            if self._is_on:
                self._pause(now)
            elif self._burden < _ALLOWED_SHARE / 2 and not self._fork_share:
                self._resume(RATES[:2], math.inf)
            else:
                self._resume(RATES[-1:], now + _BURST_S)
        return min(super().poll(), self._next_change - now)

    def read(self, tick: Tick, writer: JobWriter) -> None:
        super().read(tick, writer)
        usage = self._accounting.latest if self._accounting else None
        forks, self.forks = self.forks, 0
        if usage is None or self._is_fixed:
            return
        busy_s = max(
            tick.end_s - tick.start_s, ((usage.user_us or 0) + (usage.system_us or 0)) / 1e6
        )
        self._burden = (usage.switches or 0) * _SWITCH_S / busy_s
        if self._next_change == math.inf:
            self._fork_share = forks * _FORK_S / busy_s
            if tick.end_s >= _FIRST_LOOK_S and self._burden + self._fork_share > _ALLOWED_SHARE:
                self._pause(time.monotonic())
        elif forks:
            self._fork_share = forks * _FORK_S / _BURST_S

    def _pause(self, now: float) -> None:
        self.watch([])
        burst_cost_s = _BURST_S * (self._burden + self._fork_share + RATES[-1] * _SAMPLE_S)
        cost_s = min(burst_cost_s, _LONGEST_PAUSE_S * _ALLOWED_SHARE)
        self._policy.settle(Burst(self, now, False), now, 0, cost_s)
        burst = self._policy.next_burst([self], now)
        self._is_on, self._next_change = False, burst.due if burst else math.inf

    def _resume(self, rates: tuple[int, ...], until: float) -> None:
        tree = self._tree
        tids = [tid for pid in tree for tid in processes.threads(pid)]
        targets = timer_targets(sorted(tids, key=set(tree.busy_threads).__contains__, reverse=True))
        if len(targets) * len(rates) > _MOST_EVENTS:  # the busiest threads stand for the rest
            targets, rates, until = targets[:_MOST_EVENTS], RATES[-1:], time.monotonic() + _BURST_S
        self._is_on, self._next_change, self._fork_share = True, until, 0.0
        with suppress(PermissionError):  # it runs a set-uid program for now
            self.watch(targets, rates)


def timer_targets(tids: Iterable[int]) -> list[Target]:
    """A thread may move to any CPU that the job, or whoever started it, can use."""
    tids, cpus = list(tids), os.sched_getaffinity(0)
    for tid in tids:
        with suppress(ProcessLookupError):
            cpus |= os.sched_getaffinity(tid)
    return [Target(tid, cpu) for tid in tids for cpu in sorted(cpus)]
