"""Turns the matched lines of one block of `perf stat` into series.

perf prints the same events in the same order in every interval. So a run of intervals is a matrix,
and an event's values are one slice of it: the work for each line stays inside the interpreter's C.
"""

import math
import operator
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, count, groupby
from typing import Any, NamedTuple

from counterd.collectors.formats.numerals import number, numbers
from counterd.collectors.formats.perf_syntax import Label, Syntax
from counterd.collectors.formats.result import (
    SHARE,
    FormatError,
    Line,
    Result,
    Tally,
    sum_of_counted,
)

MAX_LINES_AT_ONCE = 1_000_000
_BATCH = 30_000
_THREAD = re.compile(r".+-\d+")
_CLOCK = re.compile(r"(?:task|cpu)-clock\b")


class Columns(NamedTuple):
    """The groups of a syntax's pattern, a list for each. A group that did not match is None."""

    time: list[Any]
    place: list[Any]
    value: list[Any]
    label: list[Any]
    running: list[Any]
    share: list[Any]
    name: list[Any]


class Counts:
    """Collects the lines of one block. Each cgroup in it becomes a result."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._lines = Columns([], [], [], [], [], [], [])
        self._batch = _BATCH
        self._labels: dict[str, Label | None] = {}
        self._tallies: dict[str, Tally] = {}
        self._places: dict[str, None] = {}
        self._last_s = -math.inf
        self._results: list[list[Result]] = []

    def extend(self, lines: Columns) -> None:
        for column, more in zip(self._lines, lines, strict=True):
            column.extend(more)
        times = self._lines.time
        if len(times) > self._batch:
            self._consume(times.index(times[-1]))  # the last interval may go on
            if len(times) > MAX_LINES_AT_ONCE:
                raise FormatError(f"one result has more than {MAX_LINES_AT_ONCE:,} lines; split it")
            self._batch = max(_BATCH, min(64 * len(times), MAX_LINES_AT_ONCE // 2))

    def extend_regular(self, lines: Columns) -> None:
        """Add whole intervals in the short form that `perf_bulk.Regular` describes."""
        self._consume(len(self._lines.time))
        self._add_intervals(lines, 0, len(lines.label), numbers(lines.time))

    def starts_like(self, lines: Columns) -> bool:
        """Whether these lines begin as the block did, so that they are another run's."""
        own = self._lines
        return (own.time[:1], own.place[:1], own.label[:1]) == (
            [None],
            lines.place[:1],
            lines.label[:1],
        )

    def finish(self) -> list[list[Result]]:
        """The runs since the last call. Without headers, several may follow one another."""
        self._consume(len(self._lines.time))
        self._close_run()
        runs, self._results = self._results, []
        return runs

    def _consume(self, total: int) -> None:
        times = self._lines.time
        start = 0
        while start < total:
            width = self._interval_length(start, total)
            if times[start] is None:
                self._add_totals(start, start + width)
                start += width
            elif times[start] == "summary":  # repeats what the intervals add up to
                start += width
            else:
                stop = start + width * self._repeats(start, width, total)
                ends_s = numbers(times[start:stop:width])
                self._add_intervals(self._lines, start, width, ends_s)
                start = stop
        for column in self._lines:
            del column[:total]

    def _interval_length(self, start: int, stop: int) -> int:
        times, end = self._lines.time, start + 1
        while end < stop and times[end] == times[start]:
            end += 1
        return end - start

    def _repeats(self, start: int, width: int, stop: int) -> int:
        """How many intervals from `start` have one layout, found in steps that double."""
        done, step = 1, 1
        while step := min(step, (stop - start) // width - done):
            if self._same_layout(start + done * width, width, step, stop):
                done, step = done + step, step * 2
            else:
                step //= 2
        return done

    def _same_layout(self, start: int, width: int, intervals: int, stop: int) -> bool:
        lines, end = self._lines, start + width * intervals
        firsts = lines.time[start:end:width]
        return (
            firsts == lines.time[start + width - 1 : end : width]
            and len({*firsts, lines.time[start - 1], None, "summary"}) == intervals + 3
            and (end == stop or lines.time[end] != firsts[-1])
            and all(
                column[start:end] == column[start - width : end - width]
                for column in (lines.label, lines.place, lines.name)
            )
        )

    def _add_intervals(self, lines: Columns, start: int, width: int, ends_s: list[float]) -> None:
        """Where time goes back, another run begins."""
        restarts = compress(count(), map(operator.ge, [self._last_s, *ends_s], ends_s))
        first = 0
        for stop in [*restarts, len(ends_s)]:
            if stop > first:
                self._add(lines, start + first * width, width, ends_s[first:stop])
            if stop < len(ends_s):
                self._close_run()
            first = stop
        self._last_s = ends_s[-1]

    def _add_totals(self, start: int, stop: int) -> None:
        lines = self._lines
        keys = list(
            zip(*(c[start:stop] for c in (lines.label, lines.place, lines.name)), strict=True)
        )
        width = len(keys)
        if not self._syntax.headed and keys[0] in keys[1:]:
            # Runs appended to one file repeat the whole list of events, unlike a doubled event.
            period = keys.index(keys[0], 1)
            if keys[period:] == keys[:-period] and len(keys) >= 2 * period:
                width = period
        for first in range(start, stop, width):
            self._close_run()
            self._add(lines, first, min(width, stop - first), ())
        self._close_run()

    def _add(self, lines: Columns, start: int, width: int, ends_s: Sequence[float]) -> None:
        by_cgroup: dict[str, list[Line]] = {}
        read = (
            self._summed if len(ends_s) == 1 and is_by_thread(lines, start, width) else self._read
        )
        for cgroup, line in read(lines, start, width, start + width * (len(ends_s) or 1)):
            by_cgroup.setdefault(cgroup, []).append(line)
        for cgroup, own in by_cgroup.items():
            self._tallies.setdefault(cgroup, Tally()).add(own, ends_s)

    def _summed(self, lines: Columns, start: int, _: int, stop: int) -> Iterator[tuple[str, Line]]:
        """Threads come in another order in each interval, so there an event is a slice of one."""
        for text, alike in groupby(lines.label[start:stop]):
            end = start + len(list(alike))
            if label := self._label(text):
                coverage = self._coverage(lines, start, end, end, 1)
                line = self._count(label, str(start), lines.value[start:end], coverage)
                yield label.cgroup, line._replace(values=[sum_of_counted(line.values)])
            start = end

    def _read(
        self, lines: Columns, start: int, width: int, stop: int
    ) -> Iterator[tuple[str, Line]]:
        cgroup, core_type, coverage = "", "", None
        shares: Counter[tuple[str, str, str]] = Counter()
        for at in range(start, start + width):
            text, place = lines.label[at] or "", lines.place[at] or ""
            if text:
                core_type = next((name for name in ("cpu_core", "cpu_atom") if name in text), "")
                coverage = self._coverage(lines, at, start + width, stop, width)
            if lines.value[at] is not None and (label := self._label(text)):
                cgroup = label.cgroup
                self._places[place] = None
                yield cgroup, self._count(label, place, lines.value[at:stop:width], coverage)
            if name := lines.name[at]:
                # Some versions leave out the heading above the second core type's shares.
                pmu = "cpu_atom" if core_type and shares[core_type, name, place] else core_type
                shares[pmu, name, place] += 1
                values = list(map(number, lines.share[at:stop:width]))
                event = f"{pmu}/{name}/" if pmu else name
                yield cgroup, Line(event, values, SHARE, place, coverage)

    def _label(self, text: str) -> Label | None:
        if text not in self._labels:
            self._labels[text] = self._syntax.label(text)
        return self._labels[text]

    def _count(self, label: Label, place: str, texts: list[str], coverage: float | None) -> Line:
        event, unit = label.event, label.unit
        if "supported" in texts[0] and len(set(texts)) == 1:
            return Line(event, [math.nan] * len(texts), unit, place, supported=False)
        values = self._syntax.numbers(texts)
        if event.endswith("]"):  # --no-merge: `event [pmu]`
            event, _, pmu = event[:-1].partition(" [")
            event, place = (f"{pmu}/{event}/", place) if pmu[:4] == "cpu_" else (event, place + pmu)
        if not unit and _CLOCK.match(event):
            # Old versions print milliseconds without saying so; 6.16 to 6.18, whole nanoseconds.
            unit = "msec"
            if not any(re.search(r"[.,](?!0{6})(?:\d\d|\d{6})$", text) for text in texts[:99]):
                values = [value / 1e6 for value in values]
        return Line(event, values, unit, place, coverage)

    def _coverage(self, lines: Columns, at: int, end: int, stop: int, width: int) -> float | None:
        """As text, the running share follows an event's last metric, and is left out at 100%."""
        if self._syntax.format == "perf-text":
            while at + 1 < end and not lines.label[at + 1] and not lines.running[at]:
                at += 1
        elif not lines.running[at]:
            return None
        texts = lines.running[at:stop:width]
        printed = list(filter(None, texts))
        return (sum(numbers(printed)) / 100 + len(texts) - len(printed)) / len(texts)

    def _close_run(self) -> None:
        run = []
        for cgroup, tally in self._tallies.items():
            result = tally.result()
            result.name, result.cpus = cgroup or None, _cpus(list(self._places))
            result.shared = not cgroup and result.cpus is not None
            run.append(result)
        if run:
            self._results.append(run)
        self._tallies, self._places, self._last_s = {}, {}, -math.inf


def is_by_thread(lines: Columns, start: int, width: int) -> bool:
    """With nothing but counts, each of them once."""
    places, labels, values, names = (
        column[start : start + width]
        for column in (lines.place, lines.label, lines.value, lines.name)
    )
    if not _THREAD.fullmatch(places[0] or "") or None in values or any(names):
        return False
    return len(set(zip(places, labels, strict=True))) == width


def _cpus(places: list[str]) -> int | None:
    """The CPUs behind places such as `CPU3`, or `S0-D0-C1 2` for a core with two."""
    counts: dict[str, int] = {}
    for place in places:
        if found := re.fullmatch(r"((?:CPU)?\d+)|([SN]\d[\w-]*)[^\w-]\D*(\d{1,5})", place):
            key = found[1] or found[2]
            counts[key] = max(counts.get(key, 0), int(found[3] or 1))
    return sum(counts.values()) or None
