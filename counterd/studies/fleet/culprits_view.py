"""Slowed jobs and their likely culprits, as text."""

from collections.abc import Sequence

from counterd.base.words import duration, percent
from counterd.report.text import table
from counterd.studies.fleet.culprits import Slowed


def culprits_text(slowed: Sequence[Slowed]) -> str:
    if not slowed:
        return "No job here is known to have been slowed by others."
    rows = [
        [job.name, job.user, duration(job.lost_s), f"{job.slowdown:.2f}", job.cause, _who(job)]
        for job in slowed
    ]
    return table(["job", "user", "lost", "slowdown", "through", "likely culprit"], rows)


def _who(job: Slowed) -> str:
    names = [f"{each.name} ({each.user}, {percent(each.share)})" for each in job.culprits]
    return "; ".join(names) or "none of the recorded jobs"
