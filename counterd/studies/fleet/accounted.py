"""The rows of sacct's tables, each job once. A row becomes a record only when it is needed."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain
from math import isnan

import numpy as np
from numpy.typing import NDArray

from counterd.inputs.sacct.table import Accounting
from counterd.inputs.sacct.values import known, whole
from counterd.store.allocation import Allocation
from counterd.studies.fleet.records import JobRecord, record_of_accounted
from counterd.verdict.whole_jobs import distance_s


class Rows:
    """A row's place counts through all the tables."""

    def __init__(self, tables: Sequence[Accounting], only_joins: Sequence[Accounting] = ()) -> None:
        """The rows of `only_joins` complete records, and are no jobs of their own."""
        self._tables = [*tables, *only_joins]
        self._firsts = [0, *accumulate(map(len, self._tables))]
        self._own_rows = sum(map(len, tables))
        self._written_at = [table.written_at for table in self._tables]
        self.taken: set[int] = set()  # they have joined a record
        self.ids = self.texts("ids")
        self._are_jobs = np.fromiter(
            chain.from_iterable(map(t.has_run, range(len(t))) for t in self._tables),
            bool,
            len(self),
        )
        self._drop_copies()

    def __len__(self) -> int:
        return self._firsts[-1]

    def texts(self, column: str) -> list[str]:
        return list(chain.from_iterable(getattr(table, column) for table in self._tables))

    def numbers(self, column: str) -> NDArray[np.float64]:
        return np.concatenate([[], *(np.asarray(getattr(t, column)) for t in self._tables)])

    def written_at(self) -> NDArray[np.float64]:
        return np.repeat(np.array(self._written_at, float), np.diff(self._firsts))

    def are_left(self) -> NDArray[np.bool_]:
        left = self._are_jobs.copy()
        left[list(self.taken)] = left[self._own_rows :] = False
        return left

    def record(self, place: int) -> JobRecord:
        number = bisect(self._firsts, place) - 1
        table, row = self._at(place)
        return record_of_accounted(table.job(row), str(table.path), self._written_at[number])

    def cpu_seconds(self, place: int) -> float:
        table, row = self._at(place)
        return known(table.cpu_seconds[row]) or 0.0

    def find(self, job: JobRecord) -> int | None:
        """The row of that very attempt."""
        own = job.attempt_told
        places = {*self._places.get(job.job, ()), *self._places.get(job.own_id, ())}
        fits = [
            (apart_s, -place)
            for place in places
            if place not in self.taken
            and (apart_s := distance_s(own, self._told(place))) is not None
        ]
        return -min(fits)[1] if fits else None

    def take(self, job: JobRecord) -> JobRecord | None:
        if (place := self.find(job)) is None:
            return None
        self.taken.add(place)
        return self.record(place)

    @cached_property
    def _places(self) -> dict[str | None, list[int]]:
        places: dict[str | None, list[int]] = defaultdict(list)
        raw_ids = self.texts("raw_ids")
        for place in self._are_jobs.nonzero()[0].tolist():
            places[self.ids[place]].append(place)
            if raw_ids[place]:
                places[raw_ids[place]].append(place)
        return places

    def _at(self, place: int) -> tuple[Accounting, int]:
        number = bisect(self._firsts, place) - 1
        return self._tables[number], place - self._firsts[number]

    def _told(self, place: int) -> Allocation:
        table, row = self._at(place)
        return Allocation(
            *("", "", table.clusters[row] or None),
            attempt=whole(table.restarts[row] + 1),
            started_at=known(table.starts[row]),
            elapsed_s=known(table.elapsed_s[row]),
        )

    def _drop_copies(self) -> None:
        """A job that crosses the end of a month is in both months' files. The longer row stays."""
        if len(set(self.ids)) == len(self):
            return
        counts, best = Counter(self.ids), dict[object, tuple[float, int]]()
        for place in [place for place, name in enumerate(self.ids) if counts[name] > 1]:
            name, (table, row) = self.ids[place], self._at(place)
            if not name or name.endswith("+") or not self._are_jobs[place]:  # cut short
                continue
            start, elapsed_s = table.starts[row], known(table.elapsed_s[row]) or 0.0
            key = (
                name,
                table.clusters[row],
                (table.states[row], elapsed_s) if isnan(start) else start,
            )
            if other := best.get(key):
                self._are_jobs[place if elapsed_s <= other[0] else other[1]] = False
            if not other or elapsed_s > other[0]:
                best[key] = elapsed_s, place
