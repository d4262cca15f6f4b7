"""What every reader returns, and the sums over CPUs and intervals that lead to it."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_EVENTS = 10_000
MAX_VALUES = 50_000_000
SHARE = "%"

# Tools round their shares, and multiplexing moves them a little further.
_POSSIBLE_SHARES = (-5.0, 105.0)


class FormatError(ValueError):
    """A file of a known kind that cannot be used. The message names the cause and the way out."""


@dataclass
class Series:
    """One event over all CPUs: a value for each interval, NaN where it was not counted."""

    name: str
    unit: str
    values: "array[float]" = field(default_factory=lambda: array("d"))
    supported: bool = False
    _running: float = 0.0
    _weight: int = 0

    @property
    def counted(self) -> bool:
        return not all(map(math.isnan, self.values))

    @property
    def coverage(self) -> float | None:
        """The mean share of time for which the event was on a counter."""
        return self._running / self._weight if self._weight else None


@dataclass
class Result:
    """One block, region or cgroup of a file. What the file does not say is None."""

    series: list[Series] = field(default_factory=list)
    ends_s: list[float] = field(default_factory=list)  # empty unless the file has intervals
    name: str | None = None
    group: str | None = None  # LIKWID's name for the set of events
    command: str | None = None
    started_at: float | None = None
    elapsed_s: float | None = None
    elapsed_error_s: float | None = None  # the standard error of a mean over `runs`
    exit_code: int | None = None
    user_s: float | None = None
    system_s: float | None = None
    cpus: int | None = None
    runs: int = 1  # above 1, the values are means
    shared: bool = False  # whole CPUs were counted, whatever ran on them
    processor: dict[str, str] = field(default_factory=dict)  # name, type, vendor, family, model
    remarks: list[str] = field(default_factory=list)


class Line(NamedTuple):
    """What one place (a CPU, a thread, a memory channel) counted in a run of intervals."""

    event: str
    values: list[float]
    unit: str = ""
    place: str = ""
    coverage: float | None = None
    supported: bool = True


class Tally:
    """Builds a result's series: counts are summed over places, and shares are averaged."""

    def __init__(self) -> None:
        self._series: dict[tuple[str, str, int], Series] = {}
        self._ends_s: list[float] = []
        self._length = 0

    def add(self, lines: Iterable[Line], ends_s: Sequence[float] = ()) -> None:
        """Add the next intervals, or without `ends_s` the totals of a whole run."""
        # An event that one place prints twice was asked for twice, and must not be added up.
        seen: Counter[tuple[str, str]] = Counter()
        alike: dict[tuple[str, str, int], list[Line]] = {}
        for line in lines:
            key = line.event, line.place
            alike.setdefault((line.event, line.unit, seen[key]), []).append(line)
            seen[key] += 1
        added = len(ends_s) or 1
        self._check_size(len(self._series) + sum(key not in self._series for key in alike), added)
        for identity, places in alike.items():
            series = self._series.get(identity)
            if series is None:
                series = self._series[identity] = Series(*identity[:2])
            self._pad(series)
            series.values.fromlist(_combined([line.values for line in places], series.unit))
            for line in places:
                series.supported |= line.supported
                if line.coverage is not None:
                    series._running += line.coverage * added
                    series._weight += added
        self._ends_s.extend(ends_s)
        self._length += added

    def result(self) -> Result:
        for series in self._series.values():
            self._pad(series)
        return Result(list(self._series.values()), self._ends_s)

    def _pad(self, series: Series) -> None:
        if missing := self._length - len(series.values):
            series.values.extend(array("d", [math.nan]) * missing)

    def _check_size(self, events: int, added: int) -> None:
        if events > MAX_EVENTS:
            raise FormatError(f"a job has more than {MAX_EVENTS:,} events; keep fewer")
        if events * (self._length + added) > MAX_VALUES:
            raise FormatError(f"a job has more than {MAX_VALUES:,} values; split the file")


def _combined(columns: list[list[float]], unit: str) -> list[float]:
    if len(columns) == 1:
        return columns[0]
    rows = zip(*columns, strict=True)
    if unit == SHARE:
        return list(map(_mean_share, rows))
    totals: list[float] = list(map(sum, rows))
    if math.isnan(sum(totals)):
        return list(map(sum_of_counted, zip(*columns, strict=True)))
    return totals


def sum_of_counted(values: Sequence[float]) -> float:
    counted = [value for value in values if value == value]
    return sum(counted) if counted else math.nan


def _mean_share(values: Sequence[float]) -> float:
    """An impossible share is passed on as it is, since a mean would make it look possible."""
    counted = [value for value in values if value == value]
    for value in counted:
        if not _POSSIBLE_SHARES[0] <= value <= _POSSIBLE_SHARES[1]:
            return value
    return sum(counted) / len(counted) if counted else math.nan


def known(value: float) -> float | None:
    return None if math.isnan(value) else value
