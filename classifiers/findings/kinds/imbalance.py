"""Parallel work that is divided unevenly, so that some threads wait for the last."""

from counterd.classifiers.findings.found import Found
from counterd.classifiers.findings.profile import Profile, main_place, most_of
from counterd.classifiers.findings.teams import team_of

UNLESS = ("gil", "lock", "oversubscribed", "polling")

_LEAST_SHARE, _CROWDED, _UNEVEN = 0.17, 0.15, 2
_SWITCHES_PER_S = 5000


def find(job: Profile) -> Found | None:
    team = team_of(job)
    if team is None or team.unused_s < _LEAST_SHARE * job.time.own:
        return None
    # On a busy node a thread also waits for one that has lost its CPU.
    if job.time.cpu_wait > _CROWDED * job.time.own and not _has_uneven_totals(job):
        return None
    is_openmp = most_of((spot for spot in team.parallel if spot.calls.in_openmp), team.parallel)
    takes_turns = job.switches > _SWITCHES_PER_S * job.running_s
    if takes_turns and not is_openmp and not _has_uneven_totals(job):
        return None
    parallel_s = job.running_s - team.serial_s
    figures = {"size": team.size, "busy": 1 - team.unused_s / parallel_s}
    started = (s._replace(calls=s.calls._replace(where=s.calls.directive)) for s in team.parallel)
    where = main_place(started) or main_place(team.parallel)
    return Found(
        "openmp" if is_openmp else "", parallel_s / job.time.own, where, team.gain_at_most, figures
    )


def _has_uneven_totals(job: Profile) -> bool:
    first, second, *_ = sorted((s for each in job.thread_seconds for s in each), reverse=True)
    return first > _UNEVEN * second
