"""A job's counters: totals, metrics with their intervals, and a finding for any range of ticks."""

import math
from functools import cached_property
from typing import NamedTuple

from counterd.classifiers.core.counter_rules import classify_counters
from counterd.classifiers.core.finding import Finding
from counterd.classifiers.core.metrics import (
    SHARES,
    Measured,
    Processor,
    compute_metrics,
    dead_signals,
    ready_metric,
)
from counterd.classifiers.core.multiplexing import NINETY_PERCENT
from counterd.classifiers.core.signals import Recipes, compute_signals, parse_name
from counterd.store.reader import Job
from counterd.verdict.event_series import EventSeries, JobEvents

# Signals count seconds, joules and lines of 64 bytes.
_UNITS = {"msec": 1e-3, "ms": 1e-3, "ns": 1e-9, "MiB": 2**20 / 64, "MB": 1e6 / 64, "Bytes": 1 / 64}
_SOFTWARE = frozenset({"task-clock", "page-faults", "context-switches", "cpu-migrations"})
_SOCKET_METRICS = ("dram_gb", "dram_watts", "mcdram", "package", "socket")
_KERNEL_TURN_S = 0.004
_WHY_ABSENT = {
    "unsupported": "not supported on this machine",
    "denied": "not permitted at this kernel.perf_event_paranoid",
    "not-counted": "not counted",
    "invalid": "impossible values, so left out",
}
_WORTH_HAVING = {
    "last-level cache misses": ("llc_mpki", "llc_fills_pki", "dram_bound"),
    "branch misses": ("branch_mpki", "bad_speculation"),
    "top-down shares": ("backend_bound",),
    "memory bandwidth": ("dram_gb_s", "fill_gb_s", "mem_bandwidth"),
}


class Metric(NamedTuple):
    """`low` and `high` bound 90%. `coverage` is the least share of time that its events ran."""

    value: float
    low: float | None
    high: float | None
    coverage: float
    shared: bool = False  # it comes from a whole socket or machine, other jobs included


class Counters:
    """Reads the job's counters once. Each finding afterwards takes well under a millisecond."""

    def __init__(self, job: Job) -> None:
        self._job, self._events = job, JobEvents(job)
        series = self._events.series
        # Counts of a set-uid program end where it starts, and say nothing of it.
        self._is_fragment = "counted_share" in job.facts
        self._ready = {name: m for name in series if (m := _ready_metric(series[name]))}
        counts = [
            name for name in series if name not in self._ready and series[name].row.unit != "%"
        ]
        self._processor = Processor()
        self._recipes: list[Recipes] = [{"cpu_seconds": {"task-clock": 1.0}}]
        if not _SOFTWARE.issuperset(series):  # a machine with no PMU loads no table
            from counterd.verdict.processors import interpret

            self._processor, self._recipes = interpret(job.facts, counts)
        used = {name for each in self._recipes for recipe in each.values() for name in recipe}
        self._factors = {
            name: self._factor(name) for name in counts if name in used and not self._is_fragment
        }
        in_percent = any(
            abs(series[n].mean() or 0) > 1.5 for n, m in self._ready.items() if m in SHARES
        )
        self._share_unit = 0.01 if in_percent else 1.0
        self._dead = dead_signals(self.signals())
        self._recipes = [{s: r for s, r in e.items() if s not in self._dead} for e in self._recipes]

    def _factor(self, name: str) -> float:
        """From an event's total to what its signal counts."""
        row, parsed = self._events.series[name].row, parse_name(name)
        factor = _UNITS.get(row.unit, 1.0)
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
            elif not series.row.unit and (series.row.coverage or total > 1e3 or total % 1 < 1e-6):
                counts[name] = round(total)
            else:
                counts[name] = float(f"{total:.12g}")
        return counts

    @property
    def units(self) -> dict[str, str]:
        return {row.name: row.unit for row in self._events.rows}

    @property
    def cpu_seconds(self) -> float | None:
        return self.signals().get("cpu_seconds")

    def signals(self, first_tick: int = 0, stop_tick: int | None = None) -> dict[str, float]:
        return compute_signals(self._recipes, self._totals(first_tick, stop_tick))

    def finding(self, first_tick: int = 0, stop_tick: int | None = None) -> Finding | None:
        """None without hardware events. The label `unknown` comes with its reason."""
        totals = self._totals(first_tick, stop_tick)
        instructions = compute_signals(self._recipes, totals).get("instructions")
        measured = self._measure(totals, first_tick, stop_tick)
        invalid = [name for name, why in self._events.absent.items() if why == "invalid"]
        if invalid and self._job.info.origin not in ("run", "attach", "daemon"):
            measured.refused.append(f"impossible counts of {', '.join(invalid)} were left out")
        finding = classify_counters(measured, self._processor, instructions)
        blocks = self._blocks(first_tick, stop_tick)
        if finding and not all(self._events.series[name].coverage(*blocks) for name in totals):
            return finding._replace(confidence=min(finding.confidence, 0.7))
        return finding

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
            step = 1e-6 * total or 1e-6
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

    @cached_property
    def not_measured(self) -> list[str]:
        """Beside the recorder's own notes, which say why there is no PMU."""
        explained = any(note.source == "counters" for note in self._job.notes)
        lines = []
        # Where nothing at all could be counted, the recorder's note says it once.
        for why, words in () if explained and not self._events.series else _WHY_ABSENT.items():
            names = [name for name, state in self._events.absent.items() if state == why]
            names = [n for n in names if not (explained and n in ("cycles", "instructions"))]
            if names:
                more = f" and {len(names) - 4} more" if len(names) > 5 else ""
                lines.append(f"{', '.join(names[: 4 if more else 5])}{more}: {words}")
        if self._dead:
            dead = ", ".join(sorted(self._dead)).replace("_", " ")
            lines.append(f"{dead}: their counters read 0 throughout, so they did not work")
        if "ipc" in self.metrics:
            lacking = [w for w, names in _WORTH_HAVING.items() if not self.metrics.keys() & names]
            if lacking:
                lines.append(f"{', '.join(lacking)}: no event that was counted gives them")
        rows = [self._events.series[name].row for name in self._factors if name != "task-clock"]
        if any("user" in (row.mode, parse_name(row.name).mode) for row in rows):
            lines.append("the kernel's part of the counts: only user mode was counted")
        return lines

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
                    ready[metric] = mean * unit if metric in SHARES else mean
        return compute_metrics(signals, self._processor, ready)


def _ready_metric(series: EventSeries) -> str | None:
    """LIKWID's RETIRING is a count of slots, and a table's `retiring` a share."""
    metric = ready_metric(series.row.name)
    is_count = metric in SHARES and series.row.unit != "%" and (series.mean() or 0) > 1e4
    return None if is_count else metric
