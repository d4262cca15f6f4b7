"""A finding as numbers and kinds, and the most that its fix can gain."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from counterd.classifiers.findings.profile import Profile, Spot, Where, main_place

NOTABLE = 0.2  # of a job's time

_FEWEST_SAMPLES = 8
_LINES_OF_A_LOOP = 6  # either side of a line; its fix rewrites them too
_DEVIATIONS, _TENTHS_ABOVE = 2, 0.1
_OF_THE_REST, _SLACK = 0.85, 0.003  # a fix often speeds up other lines too
_LEAST_OF_A_LINE = 0.05  # of the finding's time


class Found(NamedTuple):
    form: str  # which of its id's wordings fits
    share: float  # of the job's time that it concerns
    where: Where | None = None
    gain_at_most: float | None = None
    figures: Mapping[str, float | str] = {}
    id: str = ""  # from the name of its module


def found_in(
    job: Profile,
    spots: Sequence[Spot],
    form: str,
    *,
    least: float = NOTABLE,
    **figures: float | str,
) -> Found | None:
    """If these spots take enough of the time. At best a fix frees all that their loops take."""
    if (share := min(1.0, job.share(spots))) < least:
        return None
    lines = _main_lines(spots)
    touched = [spot for spot in job.spots if _is_near(spot.calls.where, lines)]
    if sum(spot.samples for spot in touched or spots) < _FEWEST_SAMPLES:
        return None
    touched = touched or [spot for spot in job.spots if not spot.calls.where]  # any may be its loop
    unexplained = max(0.0, 1 - job.share(job.spots))
    return Found(
        form,
        share,
        main_place(spots),
        gain(job, max(share, job.share(touched)) + unexplained),
        figures,
    )


def gain(job: Profile, share: float) -> float | None:
    """Amdahl's bound, with room for the error of sampling. None where that leaves no bound."""
    sampled = [spot for spot in job.spots if spot.samples]
    weights = sum(spot.seconds**2 / spot.samples for spot in sampled)
    count = sum(spot.seconds for spot in sampled) ** 2 / weights if weights else math.inf
    # The root of a count of samples has a deviation of a half, however small the count.
    root = math.sqrt(max(0.0, 1 - share)) - _DEVIATIONS / 2 * math.sqrt(share / count)
    if (rest := _OF_THE_REST * max(0.0, root) ** 2 - _SLACK) < _SLACK:
        return None
    return math.ceil(10 / rest) / 10 if rest > _TENTHS_ABOVE else math.ceil(1 / rest)


def gain_at_once(job: Profile, threads: int) -> float | None:
    """If threads that took turns ran side by side, and were spared the handing over too."""
    if not (job.cpus and job.time.user_cpu_s):
        return None
    best_s = _OF_THE_REST * job.time.user_cpu_s / min(threads, job.cpus)
    return math.ceil(10 * (job.time.own + job.time.cpu_wait) / best_s) / 10


def _main_lines(spots: Sequence[Spot]) -> list[Where]:
    seconds: dict[Where | None, float] = {}
    for spot in spots:
        seconds[spot.calls.where] = seconds.get(spot.calls.where, 0.0) + spot.seconds
    least_s = _LEAST_OF_A_LINE * sum(seconds.values())
    return [where for where, each_s in seconds.items() if where and each_s >= least_s]


def _is_near(where: Where | None, lines: Sequence[Where]) -> bool:
    return where is not None and any(
        where.file == other.file and abs(where.line - other.line) <= _LINES_OF_A_LOOP
        if where.line and other.line
        else where == other
        for other in lines
    )
