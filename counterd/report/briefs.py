"""A verdict cut down to numbers and kinds, which may go into mail and accounting.

Fields are named one by one, so that no path, peer or source name gets in when a verdict grows.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from counterd.report.verdict import Verdict
from counterd.report.worded import Interference
from counterd.verdict.parts import unknown_slowdown
from counterd.verdict.requests import of_parts


class Brief(NamedTuple):
    """Of one node of a job."""

    host: str | None
    verdict: Verdict


def brief_of(verdict: Verdict, host: str | None) -> Brief:
    request, slowed = verdict.request, verdict.interference
    interference = Interference(**unknown_slowdown([]), own=[])
    interference["detected"], interference["cause"] = slowed["detected"], slowed["cause"]
    interference["slowdown"] = slowed["slowdown"]
    short = Verdict(
        name="",
        path="",
        label=verdict.label,
        confidence=verdict.confidence,
        basis=verdict.basis,
        evidence=(),
        elapsed_s=verdict.elapsed_s,
        exit_code=verdict.exit_code,
        ended=verdict.ended,
        finished=verdict.finished,
        cpu_seconds=verdict.cpu_seconds,
        cpus_used=verdict.cpus_used,
        cpus_allotted=verdict.cpus_allotted,
        peak_memory=verdict.peak_memory,
        memory_limit=verdict.memory_limit,
        interference=interference,
        request=request and request._replace(allocation=request.allocation._replace(name=None)),
    )
    return Brief(host, short)


def by_attempt(briefs: Iterable[Brief]) -> list[list[Brief]]:
    """The nodes of each run of a job, the earliest run first."""
    runs: dict[object, dict[object, Brief]] = defaultdict(dict)
    for number, brief in enumerate(sorted(briefs, key=started_at)):
        told = brief.verdict.request and brief.verdict.request.allocation
        nodes = runs[(told.cluster, told.job, told.attempt) if told else number]
        if brief.verdict.finished or brief.host not in nodes:
            nodes[brief.host] = brief
    return [list(nodes.values()) for nodes in runs.values()]


def started_at(brief: Brief) -> float:
    request = brief.verdict.request
    return (request and request.allocation.started_at) or 0.0


def whole_job(nodes: Sequence[Brief], *, has_all: bool = True) -> Verdict:
    """With the label of its busiest node."""
    verdicts = [node.verdict for node in nodes]
    busiest = max(verdicts, key=lambda verdict: verdict.cpu_seconds or 0.0)
    requests = [verdict.request for verdict in verdicts if verdict.request]
    if (
        not requests
        or max(request.allocation.nodes or 1 for request in requests) == len(nodes) == 1
    ):
        return busiest
    request = of_parts(requests, [node.host for node in nodes], has_all=has_all)
    worst = next(v for v in verdicts if v.request and v.request.outcome == request.outcome)
    return replace(
        busiest,
        request=request,
        elapsed_s=request.used.time_s,
        ended=worst.ended,
        exit_code=worst.exit_code,
        cpu_seconds=sum(verdict.cpu_seconds or 0.0 for verdict in verdicts),
        cpus_used=request.used.cpus,
        cpus_allotted=request.allocation.cpus if request.is_whole else None,
        peak_memory=request.used.memory,
    )
