"""Memory that grows steadily to the end, as when results pile up or are never freed."""

import math
import re
from itertools import pairwise

from counterd.classifiers.findings.found import Found
from counterd.classifiers.findings.profile import Profile, main_place

_PARTS = 5  # of the run; it must grow in each but the first, by a like amount
_LEAST_BYTES, _LEAST_FACTOR, _EVEN = 80 << 20, 1.5, 0.4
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
    if end_s < max(_SHORTEST_S, (1 - 1 / _PARTS) * job.memory[-1][0]):
        return None
    sizes = [
        max((size for at_s, size in readings if at_s <= end_s * part / _PARTS), default=0)
        for part in range(1, _PARTS + 1)
    ]
    steps, grown = [b - a for a, b in pairwise(sizes)], sizes[-1] - sizes[0]
    importing_s = sum(spot.seconds for spot in job.spots if spot.calls.any_function(_IMPORT))
    if not job.own_spots(lambda _: True):
        importing_s = math.inf  # nothing shows what a script loads, or how late it collects garbage
    least = _LEAST_BYTES + min(_IMPORTED_BYTES_PER_S * importing_s, _MOST_IMPORTED_BYTES)
    is_large = grown > least and sizes[-1] > _LEAST_FACTOR * sizes[0]
    if not is_large or min(steps) < _EVEN * grown / len(steps):
        return None
    figures = {"rate": grown / (end_s * (1 - 1 / _PARTS)), "bytes": job.peak_memory or sizes[-1]}
    where = main_place(spot for spot in job.spots if spot.state == "kernel")
    return Found("", _RANK_IF_FATAL if job.ran_out_of_memory else _RANK, where, None, figures)
