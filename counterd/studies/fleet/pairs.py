"""Which applications slow which, summed over many jobs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from counterd.studies.fleet.culprits import Neighbours
from counterd.studies.fleet.records import JobRecord

# Pairs grow with the square of the jobs that run at once on a host.
MOST_COMPARISONS = 1_000_000


class Pair(NamedTuple):
    victim: str
    culprit: str
    cause: str
    jobs: int
    slowdown: float  # the mean of those jobs
    lost_core_hours: float


class Loss(NamedTuple):
    victim: JobRecord
    core_hours: float


class Blamed(NamedTuple):
    pairs: list[Pair]  # the costliest first
    unexamined_core_hours: float


def find_pairs(losses: Sequence[Loss], records: Sequence[JobRecord]) -> Blamed:
    """`records` are all that may have been neighbours."""
    neighbours, unexamined = Neighbours(records), 0.0
    hours: dict[tuple[str, str, str], float] = defaultdict(float)
    slowdowns: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
    for victim, core_hours in sorted(losses, key=lambda loss: -loss.core_hours):
        if neighbours.compared >= MOST_COMPARISONS:
            unexamined += core_hours
            continue
        for culprit, share in neighbours.blame(victim):
            key = victim.application, culprit.application, victim.cause or ""
            hours[key] += core_hours * share
            slowdowns[key].setdefault(victim.whole, victim.slowdown)
    pairs = [
        Pair(*key, len(jobs), sum(jobs.values()) / len(jobs), hours[key])
        for key, jobs in slowdowns.items()
    ]
    return Blamed(sorted(pairs, key=lambda pair: -pair.lost_core_hours), unexamined)
