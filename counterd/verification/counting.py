"""Counting the kernels with a plan's own groups, one run for each group."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from counterd.collectors import limits, machine
from counterd.collectors.counters.groups import OpenGroup
from counterd.collectors.counters.kernels.catalogue import Kernel, kernels
from counterd.collectors.counters.kernels.runner import KernelError, Runner
from counterd.collectors.counters.plan import Group, Plan
from counterd.collectors.counters.tables import load_table
from counterd.collectors.node import US_PER_JIFFY, Node
from counterd.collectors.perf_event import Target
from counterd.store.verifications import Trial
from counterd.verification.comparing import NOT_COUNTED, Comparer

_ATTEMPTS = 3  # a kernel fails, or goes uncounted, only if it does so each time
_LONGEST_S = 20
_THROUGHOUT = 0.99  # of a run; a group that had less shared the counters with another tool
_BUSY = 0.25  # CPUs
_MOST_OF_MEMORY = 0.7


def count_kernels(plan: Plan, comparer: Comparer, root: Path) -> Iterator[Trial]:
    deadline = time.monotonic() + _LONGEST_S
    info, line = machine.cpuinfo(), load_table(plan.table or "generic").line_bytes
    allowed = os.sched_getaffinity(0)
    core_types = {group.pmu: group.cpus for group in plan.groups if group.role == "always"}
    for pmu, cpus in core_types.items() or [("", None)]:
        usable = allowed if cpus is None else allowed & cpus
        cpu = max(usable or allowed)  # interrupts go to the first CPUs
        groups = [group for group in plan.groups if group.pmu in ("", pmu)]
        with closing(_Bench(groups, cpu, line, root)) as bench:
            for kernel in kernels(os.uname().machine, info, machine.data_caches(cpu), line):
                trial = Trial(kernel.name, kernel.kind, "" if cpus is None else pmu)
                if not comparer.expectations(trial):
                    continue
                if not usable:
                    yield trial._replace(problem="this process may not use those cores")
                elif time.monotonic() > deadline:
                    yield trial._replace(problem="there was no time left")
                elif kernel.buffer > _MOST_OF_MEMORY * limits.free_memory():
                    yield trial._replace(problem=f"it needs {kernel.buffer >> 20} MiB of memory")
                else:
                    yield bench.best_attempt(kernel, trial, comparer)


class _Bench:
    """One CPU, with the groups that can count on it."""

    def __init__(self, groups: Sequence[Group], cpu: int, line: int, root: Path) -> None:
        self._groups, self._cpu, self._line = groups, cpu, line
        self._runner, self._node = Runner(cpu), Node(root=root)
        self._siblings: list[int] = []
        with suppress(OSError):
            path = root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
            self._siblings = machine.parse_cpu_list(path.read_text())

    def best_attempt(self, kernel: Kernel, trial: Trial, comparer: Comparer) -> Trial:
        loop, attempts = kernel.loop, []
        try:
            turns = self._runner.load(kernel)
            trial = trial._replace(
                instructions=turns * loop.instructions,
                operations=turns * loop.operations,
                amount=turns * loop.operations * (loop.flops or self._line),
            )
            for _ in range(_ATTEMPTS):
                trial = self._attempt(trial)
                found = [comparison for _, comparison in comparer.compare(trial)]
                failed = sum(each.state == "failed" for each in found)
                uncounted = sum(each.reason == NOT_COUNTED for each in found)
                if not (failed or uncounted):
                    return trial
                attempts.append(((uncounted, failed), trial))
        except KernelError as error:
            return trial._replace(problem=f"it could not run ({error})")
        except OSError as error:
            return trial._replace(problem=f"it could not be counted ({error.strerror})")
        return min(attempts, key=lambda attempt: attempt[0])[1]

    def _attempt(self, trial: Trial) -> Trial:
        roles = ("rotating", "shared") if trial.kind == "stream" else ("rotating",)
        steady = [group for group in self._groups if group.role in ("software", "always")]
        extras = [[group] for group in self._groups if group.role in roles] or [[]]
        counts: dict[str, list[float]] = {}
        before, start, seconds = self._node.totals().busy_us, time.monotonic(), 0.0
        for extra in extras:
            with ExitStack() as stack:
                opened = [(group, self._open(group, stack)) for group in (*steady, *extra)]
                seconds += self._runner.run()
                for group, parts in opened:
                    for name, count in _read(group, parts).items():
                        counts.setdefault(name, []).append(count)
        after = self._node.totals().busy_us
        others = {cpu: after[cpu] - before[cpu] for cpu in (after.keys() & before) - {self._cpu}}
        most_us = _BUSY * (time.monotonic() - start) * 1e6 + US_PER_JIFFY
        return trial._replace(
            seconds=seconds / len(extras),
            counts={name: float(f"{sum(each) / len(each):.7g}") for name, each in counts.items()},
            sibling_busy=sum(others.get(cpu, 0) for cpu in self._siblings) > most_us,
            machine_busy=sum(others.values()) > most_us,
        )

    def _open(self, group: Group, stack: ExitStack) -> list[OpenGroup]:
        copies = [
            ([c._replace(attr=c.attr._replace(type=box)) for c in group.counters], Target(cpu=cpu))
            for box, cpu in group.boxes
        ]
        # In user mode only: what interrupts do is not known.
        counters = [c._replace(mode="user") if group.pmu else c for c in group.counters]
        copies = copies or [(counters, Target(self._runner.pid))]
        parts = [stack.enter_context(OpenGroup(*copy)) for copy in copies]
        for part in parts:
            part.switch(True)
        return parts

    def close(self) -> None:
        self._runner.close()
        self._node.close()


def _read(group: Group, parts: Sequence[OpenGroup]) -> dict[str, float]:
    readings = [reading for part in parts if (reading := part.read())]
    if len(readings) < len(parts):
        return {}
    enabled, running, *values = map(sum, zip(*readings, strict=True))
    if not running or running < _THROUGHOUT * enabled:
        return {}
    return {c.name: value * c.scale for c, value in zip(group.counters, values, strict=True)}
