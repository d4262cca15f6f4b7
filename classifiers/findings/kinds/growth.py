"""Memory that grows steadily to the end, as when results pile up or are never freed."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from counterd.classifiers.findings.found import Found
from counterd.classifiers.findings.profile import Profile, Where

UNLESS = ("copying",)  # whose fix, to collect the pieces, would contradict this one

_PARTS = 5  # of the run; it must grow in each but the first, by a like amount
_LEAST_BYTES, _LEAST_FACTOR, _EVEN = 80 << 20, 1.5, 0.5
_WIDE_BYTES, _UNSEEN = 16 << 20, 1.1
_SHORTEST_S, _FEWEST_READINGS = 0.5, 8
_IMPORT, _IMPORTED_BYTES_PER_S, _MOST_IMPORTED_BYTES = re.compile("importlib"), 400 << 20, 1 << 30
_RANK, _RANK_IF_FATAL = 0.6, 1.0  # it costs no time until it ends the job


def find(job: Profile) -> Found | None:
    # The last readings may be of a job that is giving its memory back.
    peak_at = max(range(len(job.memory)), key=lambda n: (job.memory[n][1], -n), default=0)
    readings = job.memory[: peak_at + 1]
    if len(readings) < _FEWEST_READINGS or not job.script_or_own_spots(lambda _: True):
        return None
    end_s = readings[-1][0]
    # A peak above every reading came after the highest, and before the next.
    grew_on = (job.peak_memory or 0) > _UNSEEN * readings[-1][1]
    until_s = job.memory[: peak_at + 1 + grew_on][-1][0]
    if end_s < _SHORTEST_S or until_s < (1 - 1 / _PARTS) * job.memory[-1][0]:
        return None
    sizes = [_most_by(readings, end_s * (part / _PARTS)) for part in range(1, _PARTS + 1)]
    steps, grown = [b - a for a, b in pairwise(sizes)], sizes[-1] - sizes[0]
    importing_s = sum(spot.seconds for spot in job.spots if spot.calls.any_function(_IMPORT))
    if not job.own_spots(lambda _: True):
        importing_s = math.inf  # nothing shows what a script loads, or how late it collects garbage
    least = _LEAST_BYTES + min(_IMPORTED_BYTES_PER_S * importing_s, _MOST_IMPORTED_BYTES)
    is_large = grown > least and sizes[-1] > _LEAST_FACTOR * sizes[0]
    # Late readings are far apart, so one part may get its neighbour's growth.
    slowest = min(sum(pair) / 2 for pair in pairwise(steps)) if min(steps) > 0 else 0
    if not is_large or slowest < _EVEN * grown / len(steps):
        return None
    # A few large arrays look like this too. A loop at such a rate soon runs out of memory.
    running = job.own_spots(lambda s: s.state != "waiting" and not s.calls.any_function(_IMPORT))
    if job.fills_new_memory(running) and not job.ran_out_of_memory:
        return None
    figures = {"rate": grown / (end_s * (1 - 1 / _PARTS)), "bytes": job.peak_memory or sizes[-1]}
    rank = _RANK_IF_FATAL if job.ran_out_of_memory else _RANK
    return Found("", rank, _filling_line(job), None, figures)


def _filling_line(job: Profile) -> Where | None:
    """Estimates of kernel time err by the root of a line's time, so a hot line needs more of it."""
    filling, whole = defaultdict[Where, float](float), defaultdict[Where, float](float)
    for spot in job.spots:
        if (where := spot.calls.where) and spot.state != "waiting":
            whole[where] += spot.seconds
            if spot.state == "kernel" or (
                spot.instruction.stride and spot.instruction.reach > _WIDE_BYTES
            ):
                filling[where] += spot.seconds
    return max(filling, key=lambda where: filling[where] ** 2 / (whole[where] or 1), default=None)


def _most_by(readings: Sequence[tuple[float, float]], at_s: float) -> float:
    """Between two readings, on the line that joins them."""
    return max(
        before + (after - before) * min(1.0, (at_s - from_s) / (to_s - from_s or 1))
        for (from_s, before), (to_s, after) in pairwise([(0.0, 0.0), *readings])
        if from_s <= at_s
    )
