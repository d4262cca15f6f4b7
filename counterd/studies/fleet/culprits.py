"""Which of the jobs that shared a node probably slowed which."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.classifiers.core.labels import sharing_of
from counterd.inputs.jobs import Skipped
from counterd.store.facts import USE_STEPS
from counterd.studies.fleet.index import Index, no_job_in
from counterd.studies.fleet.records import JobRecord, unpack_use
from counterd.studies.runner.executor import Executor

_MOST_SUSPECTS, _LEAST_SHARE = 3, 0.1
_USUAL_PRESSURE, _CROWD = 0.4, 50
_STEP_EDGES = np.linspace(0, 1, USE_STEPS + 1)
_CPUS, _STORAGE = 0, 1  # the rows of a record's unpacked use

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Suspect(NamedTuple):
    name: str
    user: str | None
    path: Path
    label: str
    share: float  # of what the recorded neighbours used of the contended resource


class Slowed(NamedTuple):
    name: str
    user: str | None
    path: Path
    cause: str
    slowdown: float
    lost_s: float
    culprits: list[Suspect]  # the likeliest first; none if it was no recorded job


def find_culprits(paths: Sequence[Path], executor: Executor, warn: Skipped) -> list[Slowed]:
    """The jobs that were slowed, the greatest loss first."""
    with Index(warn) as index:
        contents = index.read(paths, -math.inf, executor, lambda *_: None)
    if not contents.records:
        raise no_job_in(paths, next(iter(contents.skipped), "name job files, or a folder of them"))
    for problem in contents.skipped:
        warn(problem)
    neighbours, slowed = Neighbours(contents.records), []
    for victim in contents.records:
        if victim.cause:
            culprits = [
                Suspect(other.name, other.user, Path(other.path), other.label, share)
                for other, share in neighbours.blame(victim)
            ]
            figures = victim.cause, victim.slowdown, victim.lost_s
            slowed.append(Slowed(victim.name, victim.user, Path(victim.path), *figures, culprits))
    return sorted(slowed, key=lambda each: -each.lost_s)


class Neighbours:
    """Jobs by host. `compared` counts the neighbours that have been weighed so far."""

    def __init__(self, records: Iterable[JobRecord]) -> None:
        self._jobs: dict[str | None, list[JobRecord]] = defaultdict(list)
        for record in records:
            self._jobs[record.host].append(record)
        self._hosts: dict[str, _Host] = {}
        self.compared = 0

    def blame(self, victim: JobRecord) -> list[tuple[JobRecord, float]]:
        """The likeliest culprits, each with its share of what the neighbours used."""
        if victim.host is None or victim.cause == "hypervisor":
            return []
        if victim.host not in self._hosts:
            self._hosts[victim.host] = _Host(self._jobs[victim.host])
        host = self._hosts[victim.host]
        during, aside = host.during(victim), host.no_neighbours(victim)
        found, total = host.without(during, aside), None
        # A neighbour that barely ran is no culprit, even if it is the only one recorded.
        floor = 0.0 if victim.cause == "disk" else victim.lost_s
        if len(found) > _CROWD:  # only those that could have used enough are weighed
            total = host.use_of_all(victim) - float(host.uses(aside, victim).sum())
            found = found[host.most_use(found, victim) > _LEAST_SHARE * max(total, floor)]
        self.compared += len(found) + len(during) // _CROWD
        uses = host.uses(found, victim)
        total = float(uses.sum()) if total is None else max(total, float(uses.sum()))
        least = _LEAST_SHARE * max(total, floor)
        ranked = (-uses).argsort(kind="stable")[:_MOST_SUSPECTS].tolist()
        return [(host.jobs[found[n]], float(uses[n]) / total) for n in ranked if uses[n] > least]


@cache
def _pressure(label: str) -> float:
    return sharing.pressure if (sharing := sharing_of(label)) else _USUAL_PRESSURE


def _episodes(victim: JobRecord) -> Sequence[Sequence[float]]:
    return victim.episodes or [(0.0, victim.end - victim.start)]


def _row(victim: JobRecord) -> int:
    return _STORAGE if victim.cause == "disk" else _CPUS


class _Host:
    def __init__(self, jobs: list[JobRecord]) -> None:
        self.jobs = sorted(jobs, key=lambda job: (job.start, job.uuid))
        rows = [(job.start, job.end, _pressure(job.label)) for job in self.jobs]
        self._starts, self._ends, self._pressures = np.array(rows).T.copy()
        self._latest_ends = np.maximum.accumulate(self._ends)
        self._rates = unpack_use(self.jobs)
        # Positive half floats sort as their bits do, which numpy compares far faster.
        self._peaks = self._rates.view("<i2").max(axis=2).view("<f2").astype(float)
        self._numbers = {job.uuid: number for number, job in enumerate(self.jobs)}
        self._parts = defaultdict[str, list[int]](list)
        for number, job in enumerate(self.jobs):
            if job.whole != job.uuid:
                self._parts[job.whole].append(number)
        self._is_aside = np.zeros(len(jobs), bool)
        self._curves: dict[str | None, tuple[Floats, Floats]] = {}

    def during(self, job: JobRecord) -> Indices:
        first = self._latest_ends.searchsorted(job.start, "right")
        starts, ends = (
            times[first : self._starts.searchsorted(job.end)]
            for times in (self._starts, self._ends)
        )
        found: Indices = first + ((ends > job.start) & (ends > starts)).nonzero()[0]
        return found

    def no_neighbours(self, job: JobRecord) -> Indices:
        """Its own parts, and the jobs that ran on other CPUs."""
        numbers = {self._numbers[name] for name in (job.uuid, *job.apart) if name in self._numbers}
        return np.array(sorted(numbers.union(self._parts.get(job.whole, ()))), np.intp)

    def without(self, some: Indices, aside: Indices) -> Indices:
        """Several times faster than `np.isin` on so few."""
        self._is_aside[aside] = True
        found = some[~self._is_aside[some]]
        self._is_aside[aside] = False
        return found

    def use_of_all(self, victim: JobRecord) -> float:
        """The sum of `uses` over every job, from one rising curve."""
        origin = self._starts[0]
        if victim.cause not in self._curves:
            starts, ends = self._starts[:, None], self._ends[:, None]
            edges = (starts - origin + (ends - starts) * _STEP_EDGES).ravel()
            rates = self._rates[:, _row(victim)] * self._weights(victim)[:, None]
            order = edges.argsort()
            levels = np.diff(rates, prepend=0, append=0).ravel()[order].cumsum()
            so_far = np.r_[0, (levels[:-1] * np.diff(edges[order])).cumsum()]
            self._curves[victim.cause] = edges[order], so_far
        times = victim.start - origin + np.array(_episodes(victim))
        return float(np.diff(np.interp(times, *self._curves[victim.cause])).sum())

    def most_use(self, others: Indices, victim: JobRecord) -> Floats:
        slowed_s = sum(end - start for start, end in _episodes(victim))
        seconds = np.minimum(self._ends[others] - self._starts[others], slowed_s)
        most: Floats = seconds * self._peaks[others, _row(victim)] * self._weights(victim)[others]
        return most

    def _weights(self, victim: JobRecord) -> Floats:
        return np.ones(len(self.jobs)) if victim.cause in ("cpu", "disk") else self._pressures

    def uses(self, others: Indices, victim: JobRecord) -> Floats:
        """What each used of the contended resource while the victim was slowed."""
        # The victim's time spent slowed, as a rising curve; its episodes follow each other.
        episodes, slowed_s = _episodes(victim), [0.0]
        for start, end in episodes:
            slowed_s += [slowed_s[-1], slowed_s[-1] + end - start]
        starts, ends = self._starts[others, None], self._ends[others, None]
        edges = starts - victim.start + (ends - starts) * _STEP_EDGES
        so_far = np.interp(edges, np.ravel(episodes), slowed_s[1:])
        rates = self._rates[others, _row(victim)]
        uses: Floats = ((so_far[:, 1:] - so_far[:, :-1]) * rates).sum(axis=1)
        return uses if victim.cause in ("cpu", "disk") else uses * self._pressures[others]
