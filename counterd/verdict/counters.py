"""A job's counters: totals, metrics with their intervals, and a diagnosis of any ticks."""

import math
from collections.abc import Iterator
from functools import cached_property

from counterd.classifiers.core.counter_rules import classify_counters
from counterd.classifiers.core.diagnosis import Diagnosis
from counterd.classifiers.core.evidence import ImpossibleEvents
from counterd.classifiers.core.metrics import (
    SHARES,
    Measured,
    Processor,
    compute_metrics,
    dead_signals,
    ready_metric,
)
from counterd.classifiers.core.multiplexing import NINETY_PERCENT
from counterd.classifiers.core.signals import (
    UNITS,
    Recipes,
    compute_signals,
    event_recipe,
    parse_name,
)
from counterd.store.facts import COUNTED_SHARE, SCOPE
from counterd.store.reader import Job
from counterd.verdict import statements as said
from counterd.verdict.event_series import EventSeries, JobEvents
from counterd.verdict.machine import failed_signals
from counterd.verdict.parts import Metric

_SOFTWARE = frozenset({"task-clock", "page-faults", "context-switches", "cpu-migrations"})
_SOCKET_METRICS = ("dram_gb", "dram_watts", "mcdram", "package", "socket")
_KERNEL_TURN_S = 0.004
_LARGEST_FRACTION, _LARGEST_PERCENTAGE = 1.5, 1e4  # above these: a percentage, and a count
_LARGEST_RATIO, _ROUNDING = 1e3, 1e-6  # a value without a unit is a count if larger, or whole
_SMALL_STEP = 1e-6  # of a total, to find the slope of a metric
_PARTLY_COUNTED = 0.7  # the most confidence where an event had no turn
_ABSENT_STATES = ("unsupported", "denied", "not-counted", "invalid")
_WORTH_HAVING = {
    said.Topic.CACHE_MISSES: ("llc_mpki", "llc_fills_pki", "dram_bound"),
    said.Topic.BRANCH_MISSES: ("branch_mpki", "bad_speculation"),
    said.Topic.TOP_DOWN: ("backend_bound",),
    said.Topic.BANDWIDTH: ("dram_gb_s", "fill_gb_s", "mem_bandwidth"),
}


class Counters:
    """Reads the job's counters once. A diagnosis then takes well under a millisecond."""

    def __init__(self, job: Job) -> None:
        self._job, self._events = job, JobEvents(job)
        series = self._events.series
        # Counts of a set-uid program end where it starts, and say nothing of it.
        self._is_fragment = job.has(COUNTED_SHARE)
        self._ready = {name: m for name in series if (m := _ready_metric(series[name]))}
        counts = [
            name for name in series if name not in self._ready and series[name].row.unit != "%"
        ]
        self._processor = Processor()
        self._recipes: list[Recipes] = [{"cpu_seconds": event_recipe("task-clock")}]
        if not _SOFTWARE.issuperset(series):  # a machine with no PMU loads no table
            from counterd.verdict.processors import interpret

            self._processor, self._recipes = interpret(job, counts)
        used = {
            name for each in self._recipes for recipe in each.values() for name in recipe.events
        }
        self._factors = {
            name: self._factor(name) for name in counts if name in used and not self._is_fragment
        }
        in_percent = any(
            abs(series[n].mean() or 0) > _LARGEST_FRACTION
            for n, m in self._ready.items()
            if m in SHARES
        )
        self._share_unit = 0.01 if in_percent else 1.0
        self._failed = failed_signals(job) & {signal for each in self._recipes for signal in each}
        self._leave_out(self._failed)
        self._dead = dead_signals(self.signals())
        self._leave_out(self._dead)

    def _leave_out(self, signals: set[str]) -> None:
        self._recipes = [{s: r for s, r in e.items() if s not in signals} for e in self._recipes]

    def _factor(self, name: str) -> float:
        """From an event's total to what its signal counts."""
        row, parsed = self._events.series[name].row, parse_name(name)
        factor = UNITS.get(row.unit, 1.0)
        if parsed.key in ("task_clock", "cpu_clock") and not row.unit:
            factor = 1e-3
        if parsed.core_type and row.coverage and not row.shared:
            # perf stretches each core type's count over the whole run, which invents work.
            factor *= self._core_type_shares[parsed.core_type]
        return factor

    @cached_property
    def _core_type_shares(self) -> dict[str, float]:
        """The part of the run spent on each core type, from how long its events ran."""
        ran: dict[str, float] = {}
        for row in self._events.rows:
            if core_type := parse_name(row.name).core_type:
                ran[core_type] = max(ran.get(core_type, 0.0), row.coverage or 0.0)
        return {core_type: time / max(sum(ran.values()), 1e-9) for core_type, time in ran.items()}

    @cached_property
    def counts(self) -> dict[str, float | None]:
        """Scaled totals under the source's own names and units; None for what was not counted."""
        counts: dict[str, float | None] = dict.fromkeys(row.name for row in self._events.rows)
        if self._is_fragment:
            return counts
        for name, series in self._events.series.items():
            total = series.total()
            if name in self._ready or series.row.unit == "%":
                counts[name] = series.mean()
            elif not series.row.unit and (series.row.coverage or _looks_counted(total)):
                counts[name] = round(total)
            else:
                counts[name] = float(f"{total:.12g}")
        return counts

    @property
    def units(self) -> dict[str, str]:
        return {row.name: row.unit for row in self._events.rows}

    @property
    def cpu_seconds(self) -> float | None:
        """A clock on whole CPUs runs whether they work or not."""
        return None if self._job.has(SCOPE) else self.signals().get("cpu_seconds")

    def signals(self, first_tick: int = 0, stop_tick: int | None = None) -> dict[str, float]:
        return compute_signals(self._recipes, self._totals(first_tick, stop_tick))

    def diagnosis(self, first_tick: int = 0, stop_tick: int | None = None) -> Diagnosis | None:
        """None without hardware events. The label `unknown` comes with its reason."""
        totals = self._totals(first_tick, stop_tick)
        instructions = compute_signals(self._recipes, totals).get("instructions")
        measured = self._measure(totals, first_tick, stop_tick)
        invalid = [name for name, why in self._events.absent.items() if why == "invalid"]
        if invalid and self._job.info.origin not in ("run", "attach", "daemon"):
            measured.refused.append(ImpossibleEvents(tuple(invalid)))
        found = classify_counters(measured, self._processor, instructions)
        blocks = self._blocks(first_tick, stop_tick)
        if found and not all(self._events.series[name].coverage(*blocks) for name in totals):
            return found.at_most(_PARTLY_COUNTED)
        return found

    def series(self, metric: str) -> list[float]:
        """The metric in each tick, NaN where it is missing. A long job's are means over blocks."""
        size, ticks = self._events.block_size, self._events.ticks
        values: list[float] = []
        for first in range(0, ticks, size):
            measured = self._measure(self._totals(first, first + size), first, first + size)
            values += [measured.metrics.get(metric, math.nan)] * size
        return values[:ticks]

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Each event is moved by its own error, to see how far it moves each metric."""
        totals, series = self._totals(0, None), self._events.series
        values = self._measure(totals, 0, None).metrics
        sources: dict[str, list[EventSeries]] = {metric: [] for metric in values}
        variances = dict.fromkeys(values, 0.0)
        for name, total in totals.items() if values else ():
            step = _SMALL_STEP * (total or 1)
            moved = self._measure({**totals, name: total + step}, 0, None).metrics
            deviation = self._deviation(series[name]) * self._factors[name]
            for metric, value in values.items():
                if change := moved.get(metric, value) - value:
                    sources[metric].append(series[name])
                    variances[metric] += (change / step * deviation) ** 2
        metrics = {}
        for metric, value in values.items():
            used = sources[metric] or [series[n] for n, m in self._ready.items() if m == metric]
            half = NINETY_PERCENT * math.sqrt(variances[metric])
            coverage = min((each.coverage() for each in used), default=1.0)
            bounded = not math.isnan(half) and (bool(sources[metric]) or coverage == 1)
            metrics[metric] = Metric(
                value,
                low=max(value - half, 0.0) if bounded else None,
                high=min(value + half, 1.0 if metric in SHARES else math.inf) if bounded else None,
                coverage=coverage,
                shared=any(each.row.shared for each in used) or metric.startswith(_SOCKET_METRICS),
            )
        return metrics

    def _deviation(self, series: EventSeries) -> float:
        coverage = series.row.coverage
        if coverage is None or coverage >= 1:
            return series.deviation()
        # perf keeps no single turns. Each is taken to vary by as much as its mean.
        turns = (
            coverage * (self.cpu_seconds or self._job.info.elapsed_s or math.nan) / _KERNEL_TURN_S
        )
        return series.total() * math.sqrt((1 - coverage) / max(turns, 1.0))

    def gaps(self) -> Iterator[said.Gap]:
        """What is missing, beside the recorder's own notes, which say why there is no PMU."""
        absent = self._events.absent
        if any(note.source == "counters" for note in self._job.notes):
            # The note covers these two, or all events where none could be counted.
            covered = ("cycles", "instructions") if self._events.series else absent
            absent = {name: state for name, state in absent.items() if name not in covered}
        if self._job.info.origin in ("run", "attach"):  # no label needs it
            absent = {name: state for name, state in absent.items() if name != "cpu-migrations"}
        for state in _ABSENT_STATES:
            if names := tuple(name for name in absent if absent[name] == state):
                yield said.AbsentEvents(state, names)
        if self._failed:
            yield said.FailedSignals(tuple(sorted(self._failed)))
        if self._dead:
            yield said.DeadSignals(tuple(sorted(self._dead)))
        lacking = [topic for topic, ways in _WORTH_HAVING.items() if not self.metrics.keys() & ways]
        if lacking and "ipc" in self.metrics and not self._failed:
            yield said.UncountedTopics(tuple(lacking))
        rows = [self._events.series[name].row for name in self._factors if name != "task-clock"]
        if any("user" in (row.mode, parse_name(row.name).mode) for row in rows):
            yield said.Unmeasured.KERNEL_MODE_COUNTS

    def _blocks(self, first_tick: int, stop_tick: int | None) -> tuple[float, float]:
        size, ticks = self._events.block_size, self._events.ticks
        last = (ticks - 1) // size  # it may be shorter than the others

        def place(tick: int) -> float:
            if tick <= last * size:
                return tick / size
            return last + (tick - last * size) / (ticks - last * size)

        return place(first_tick), math.inf if stop_tick is None else place(stop_tick)

    def _totals(self, first_tick: int, stop_tick: int | None) -> dict[str, float]:
        blocks, series = self._blocks(first_tick, stop_tick), self._events.series
        return {
            name: factor * series[name].total(*blocks) for name, factor in self._factors.items()
        }

    def _measure(
        self, totals: dict[str, float], first_tick: int, stop_tick: int | None
    ) -> Measured:
        signals = compute_signals(self._recipes, totals)
        info = self._job.info
        seconds = info.elapsed_s
        if first_tick or stop_tick is not None:
            ends = self._job.tick_ends or [seconds or 0.0]
            stop = min(stop_tick or len(ends), len(ends))
            seconds = ends[stop - 1] - (ends[min(first_tick, stop) - 1] if first_tick else 0.0)
        signals |= {
            key: value for key, value in (("seconds", seconds), ("cpus", info.cpus)) if value
        }
        ready = {}
        for name, metric in self._ready.items():
            series = self._events.series[name]
            if (mean := series.mean(*self._blocks(first_tick, stop_tick))) is not None:
                unit = 0.01 if series.row.unit == "%" else self._share_unit
                # Of a hybrid processor perf prints both core types' shares; the big cores' win.
                if metric not in ready or parse_name(name).core_type == "cpu_core":
                    ready[metric] = (
                        mean * unit if metric in SHARES or series.row.unit == "%" else mean
                    )
        return compute_metrics(signals, self._processor, ready)


def _looks_counted(total: float) -> bool:
    return total > _LARGEST_RATIO or total % 1 < _ROUNDING


def _ready_metric(series: EventSeries) -> str | None:
    """LIKWID's RETIRING is a count of slots, and a table's `retiring` a share."""
    metric = ready_metric(series.row.name)
    is_count = (
        metric in SHARES and series.row.unit != "%" and (series.mean() or 0) > _LARGEST_PERCENTAGE
    )
    return None if is_count else metric
