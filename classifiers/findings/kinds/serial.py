"""A parallel program that spends much of its time on one thread."""

import re

from counterd.classifiers.findings.found import Found
from counterd.classifiers.findings.profile import Profile, main_place
from counterd.classifiers.findings.teams import team_of

UNLESS = ("gil", "oversubscribed", "round-trips", "polling")

_LEAST_SHARE = 0.35
_STARTING = re.compile(r"importlib")


def find(job: Profile) -> Found | None:
    if (team := team_of(job)) is None:
        return None
    starting_s = sum(spot.cpu_s for spot in team.serial if spot.calls.any_function(_STARTING))
    share = min(1.0, min(team.serial_s - starting_s, team.idle_s) / job.time.own)
    if share < _LEAST_SHARE:
        return None
    return Found("", share, main_place(team.serial), team.gain_at_most)
