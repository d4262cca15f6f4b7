"""Totals of an event that was counted only part of the time, and how far off they may be.

A gap is filled from the rates on both sides of it. Scaling the whole count by its share of the
time would be biased, because a group's share changes with the job's phases.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

# Half of a 90% interval in standard deviations.
NINETY_PERCENT = 1.645
# The more of a tick was counted, the closer its turns lie, and the better the rest is guessed.
# Fitted by benchmarks/multiplexing.py.
_CLOSENESS = 1.4
_SLIVER, _SLIVER_OF_USUAL = 0.03, 0.25  # of a tick, and of the share that is usually counted


class Stretch(NamedTuple):
    """Part of a job: how long it ran, how much of that was counted, and the rate while counted."""

    clock: float
    counted: float = 0.0
    rate: float = 0.0


def fill_gaps(stretches: Sequence[Stretch]) -> list[float] | None:
    """The estimated count of each stretch, or None if the event was never counted."""
    stretches = _without_slivers(stretches)
    counts = [stretch.clock * stretch.rate for stretch in stretches]
    for gap, source, time in _stand_ins(stretches):
        counts[gap] += time * stretches[source].rate
    return counts if any(stretch.counted for stretch in stretches) else None


def _without_slivers(stretches: Sequence[Stretch]) -> Sequence[Stretch]:
    """The last moments of a turn, which a tick's end cut off, must not speak for a whole tick."""
    seen = [(s.counted / s.clock, s.counted) for s in stretches if s.counted and s.clock]
    if not seen or min(seen)[0] >= _SLIVER:
        return stretches
    usual = sum(share * counted for share, counted in seen) / sum(counted for _, counted in seen)
    least = min(_SLIVER, _SLIVER_OF_USUAL * usual)
    return [
        Stretch(each.clock) if each.counted < least * each.clock else each for each in stretches
    ]


def _stand_ins(stretches: Sequence[Stretch]) -> Iterator[tuple[int, int, float]]:
    """Each uncounted stretch, a counted one that stands in for it, and for how much of its time.

    A neighbour weighs more when it is near, and when the job was about as busy in it: the rate
    of a job that barely woke says little of the same job at work.
    """
    seen = [index for index, stretch in enumerate(stretches) if stretch.counted]
    if not seen:
        return
    for gap in (*range(seen[0]), *range(seen[-1] + 1, len(stretches))):
        yield gap, seen[0] if gap < seen[0] else seen[-1], stretches[gap].clock
    for left, right in pairwise(seen):
        for gap in range(left + 1, right):
            if clock := stretches[gap].clock:
                before = (right - gap) * _likeness(clock, stretches[left].clock)
                after = (gap - left) * _likeness(clock, stretches[right].clock)
                yield gap, left, clock * (before / (before + after))
                yield gap, right, clock * (after / (before + after))


def _likeness(one: float, other: float) -> float:
    return (min(one, other) / max(one, other)) ** 2 + 1e-12


def _between_turns(stretch: Stretch) -> float:
    if stretch.counted >= stretch.clock:
        return 0.0
    uncounted = stretch.clock - stretch.counted
    return uncounted * math.pow(uncounted / stretch.clock, _CLOSENESS)


def total_deviation(stretches: Sequence[Stretch]) -> float:
    """The standard deviation of the filled total, from how well each rate's neighbours guess it."""
    stretches = _without_slivers(stretches)
    seen = [index for index, stretch in enumerate(stretches) if stretch.counted]
    # The uncounted time that each reading stands for.
    guessed = {i: _between_turns(stretches[i]) for i in seen}
    for _, source, time in _stand_ins(stretches):
        guessed[source] += time
    rates = [stretches[index].rate for index in seen]
    parts = []
    for place, index in enumerate(seen):
        others = rates[max(place - 1, 0) : place] + rates[place + 1 : place + 2]
        # A lone reading says nothing of its spread, which is then taken to be as large as itself.
        miss = rates[place] - sum(others) / len(others) if others else rates[place]
        spread = miss**2 / (1 + 1 / len(others)) if others else miss**2
        parts.append(spread * guessed[index] * (guessed[index] + stretches[index].counted))
    if not (variance := sum(parts)):
        return 0.0
    # A spread that rests on a few readings is itself uncertain: Student's t, to first order.
    readings = 1 / sum((part / variance) ** 2 for part in parts)
    return math.sqrt(variance) * (1 + 0.5 / readings)
