"""A finding as numbers and kinds, and the most that its fix can gain."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from counterd.classifiers.findings.profile import Profile, Spot, Where, main_place

NOTABLE = 0.2  # of a job's time

_FEWEST_SAMPLES = 8
_LINES_OF_A_LOOP = 6  # either side of a line; its fix rewrites them too
_DEVIATIONS, _SLACK, _NEARLY_ALL = 2, 0.03, 0.98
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
    share += _SLACK + _DEVIATIONS * math.sqrt(max(0.0, share * (1 - share)) / count)
    return math.ceil(10 / (1 - share)) / 10 if share < _NEARLY_ALL else None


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
