"""Each event of a job over time, scaled and with its gaps filled, ready to sum over any range."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, groupby

from counterd.classifiers.core.metrics import SHARES, ready_metric
from counterd.classifiers.core.multiplexing import Stretch, fill_gaps, total_deviation
from counterd.store.counters import Block, EventRow, has_times, summed_readings, tick_count
from counterd.store.reader import Job

# Longer jobs are read in blocks of ticks, so that their analysis takes no longer.
_MOST_BLOCKS = 720
_LARGEST_COUNT = 2.0**62
# Groups are read one after another, so their times always differ a little.
_WHOLE = 0.995


class EventSeries:
    """`row` describes the event. Ranges are in blocks, and may cut through one."""

    def __init__(self, row: EventRow, stretches: list[Stretch], counts: list[float]) -> None:
        self.row, self._stretches = row, stretches
        self._counts = [0.0, *accumulate(counts)]

    @cached_property
    def _counted(self) -> list[float]:
        return [0.0, *accumulate(min(each.counted, each.clock) for each in self._stretches)]

    @cached_property
    def _clock(self) -> list[float]:
        return [0.0, *accumulate(each.clock for each in self._stretches)]

    def total(self, start: float = 0, stop: float = math.inf) -> float:
        return _between(self._counts, start, stop)

    def mean(self, start: float = 0, stop: float = math.inf) -> float | None:
        """For a share or a ratio that another tool printed for each tick."""
        ticks = _between(self._clock, start, stop)
        return self.total(start, stop) / ticks if ticks else None

    def coverage(self, start: float = 0, stop: float = math.inf) -> float:
        clock = _between(self._clock, start, stop)
        share = _between(self._counted, start, stop) / clock if clock else 1.0
        return (1.0 if share > _WHOLE else share) * (self.row.coverage or 1.0)

    def deviation(self) -> float:
        return total_deviation(self._stretches) if self.coverage() < 1 else 0.0


def _between(sums: list[float], start: float, stop: float) -> float:
    def up_to(place: float) -> float:
        if place >= len(sums) - 1:
            return sums[-1]
        whole = int(place)
        return sums[whole] + (place - whole) * (sums[whole + 1] - sums[whole])

    return up_to(stop) - up_to(start)


class JobEvents:
    """`series` holds the events that have a value, and `absent` why the others have none."""

    def __init__(self, job: Job) -> None:
        self.rows = job.rows("events", EventRow)
        self.ticks = tick_count(job)
        self.block_size = math.ceil(self.ticks / _MOST_BLOCKS)
        self.series: dict[str, EventSeries] = {}
        self.absent: dict[str, str] = {row.name: row.state for row in self.rows}
        clocks: dict[int, list[float]] = {}
        copies: dict[str, list[tuple[EventRow, list[Block]]]] = {}
        counted = (row for row in self.rows if row.state == "counted")
        for group, members in groupby(counted, lambda row: row.grp):
            rows = list(members)
            columns = summed_readings(job, group, [row.slot for row in rows], self.block_size)
            clocks[group] = [block.enabled for block in columns[0]] if has_times(job, group) else []
            for row, blocks in zip(rows, columns, strict=True):
                copies.setdefault(row.name, []).append((row, blocks))
        for each in copies.values():
            # Copies with clocks of their own are parts of a job whose recording was resumed.
            own = {row.grp if row.clock_grp is None else row.clock_grp for row, _ in each}
            timed = [clocks[group] for group in own if clocks.get(group)]
            clock = list(map(math.fsum, zip(*timed, strict=True)))
            self._add(each[0][0], clock, [blocks for _, blocks in each])
        for name in self.series:
            del self.absent[name]

    def _add(self, row: EventRow, clock: list[float], copies: Sequence[list[Block]]) -> None:
        """An event that stands in several groups is one event seen several times."""
        blocks = copies[0]
        if copies[1:]:
            blocks = [
                Block(*map(sum, zip(*each, strict=True))) for each in zip(*copies, strict=True)
            ]
        asleep = bool(clock) and not any(clock)
        # Another tool's `<not counted>` is mostly a job asleep, so its gaps are left empty.
        clock = clock or [max(b.enabled for b in each) for each in zip(*copies, strict=True)]
        # Shares may stray below 0, and are checked as metrics.
        least = -math.inf if row.unit == "%" or ready_metric(row.name) in SHARES else 0
        if not all(least <= block.total < _LARGEST_COUNT for block in blocks):
            self.absent[row.name] = "invalid"
            return
        stretches = [
            Stretch(time, block.running, block.total * row.scale / block.measured)
            if block.measured
            else Stretch(time)
            for time, block in zip(clock, blocks, strict=True)
        ]
        counts = clock if asleep else fill_gaps(stretches)
        if counts is None:
            self.absent[row.name] = "not-counted"
        else:
            self.series[row.name] = EventSeries(row, stretches, counts)
