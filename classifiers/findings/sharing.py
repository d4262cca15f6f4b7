"""Pools of threads that spin for each other because a neighbour has some of their CPUs."""

from collections.abc import Sequence

from counterd.classifiers.findings.found import NOTABLE, Found
from counterd.classifiers.findings.profile import Profile

_EXPLAIN_SPINNING = {"oversubscribed", "false-sharing", "lock", "polling"}
_WORKING = 0.01  # of the CPU time


def fewer_threads(job: Profile, findings: Sequence[Found]) -> tuple[tuple[str, ...], int] | None:
    """The variables to set, and the threads for each process that fit the CPUs that it got."""
    if job.spinning < NOTABLE or any(each.id in _EXPLAIN_SPINNING for each in findings):
        return None
    teams = [len(each) for each in job.thread_seconds if sum(each) > _WORKING * job.cpu_s]
    variables = tuple(sorted(job.pool_shares()))
    if not (teams and variables):
        return None
    threads = max(1, int(job.cpu_s / (job.running_s + job.time.cpu_wait) / len(teams)))
    return (variables, threads) if threads < max(teams) else None
