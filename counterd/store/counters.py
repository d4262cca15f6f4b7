"""Rows of the counter tables, which schema/counters.sql explains, and their sums."""

from collections.abc import Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from counterd.store.rows import EventState, Mode
from counterd.store.writer import JobWriter

if TYPE_CHECKING:
    from counterd.store.reader import Job


class EventRow(NamedTuple):
    """A row of `events`."""

    grp: int
    slot: int
    name: str
    unit: str = ""
    scale: float = 1.0
    mode: Mode = "all"
    shared: bool = False
    state: EventState = "counted"
    coverage: float | None = None
    clock_grp: int | None = None


class Reading(NamedTuple):
    """A row of `readings`."""

    grp: int
    tick: int
    enabled_ns: int | None
    running_ns: int | None
    v0: float | None = None
    v1: float | None = None
    v2: float | None = None
    v3: float | None = None
    v4: float | None = None
    v5: float | None = None
    v6: float | None = None
    v7: float | None = None


class Block(NamedTuple):
    """One event over some consecutive ticks. Where times are unknown, ticks are the unit."""

    enabled: float = 0.0
    measured: float = 0.0  # the enabled time of the ticks in which it ran at all
    running: float = 0.0
    total: float = 0.0  # of those ticks, each scaled by itself


def add_events(writer: JobWriter, rows: list[EventRow]) -> int:
    """Returns the number of their first group: a resumed job may have had other events before."""
    first = 0
    if saved := writer.saved():
        earlier = saved.rows("events", EventRow)
        if earlier and earlier != rows:
            first = earlier[-1].grp + 1
    moved = [
        row._replace(
            grp=first + row.grp, clock_grp=None if row.clock_grp is None else first + row.clock_grp
        )
        for row in rows
    ]
    writer.append("events", moved)
    return first


def summed_readings(job: "Job", group: int, slots: Sequence[int], size: int) -> list[list[Block]]:
    """For each slot, its blocks of `size` ticks. SQLite adds them, ten times as fast as Python."""
    # `places` says, for each slot, which of the columns fill the fields of its Block.
    if has_times(job, group):
        columns = ["total(enabled_ns)", "total(enabled_ns * (running_ns > 0))", "total(running_ns)"]
        columns += [f"total(v{slot} * (1.0 * enabled_ns / running_ns))" for slot in slots]
        places = [(0, 1, 2, total) for total in range(3, len(columns))]
    else:
        columns = [f"{function}(v{slot})" for slot in slots for function in ("count", "total")]
        places = [(ticks, ticks, ticks, ticks + 1) for ticks in range(0, len(columns), 2)]
    query = f"""SELECT {", ".join(columns)} FROM readings
        WHERE job = ?1 AND grp = ?2 AND tick >= ?3 AND tick < ?3 + {size}"""
    starts = range(0, tick_count(job), size)
    rows = [row for start in starts for row in job.query(query, group, start)]
    return [list(map(Block._make, map(itemgetter(*place), rows))) for place in places]


def has_times(job: "Job", group: int) -> bool:
    query = "SELECT enabled_ns FROM readings WHERE job = ?1 AND grp = ?2 LIMIT 1"
    return any(enabled is not None for (enabled,) in job.query(query, group))


def tick_count(job: "Job") -> int:
    """A table of totals has one tick, which may have no known end."""
    ((last,),) = job.query("SELECT max(tick) FROM ticks WHERE job = ?1")
    return int(last or 0) + 1
