"""What a comparison takes from one run."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from counterd.classifiers.core.signals import parse_name
from counterd.classifiers.ratios import Mean
from counterd.collectors.counters.names import SOFTWARE
from counterd.report.judging import saved_verdict
from counterd.report.terminal import ending
from counterd.report.verdict import Verdict
from counterd.store.counters import EventRow
from counterd.store.facts import ELAPSED_ERROR_S, MACHINE, RUNS, SCOPE, SOURCE
from counterd.store.queries.conditions import gpu_names, has_reading_below
from counterd.store.reader import Job
from counterd.studies.compare.lines import RunLines, lines_of
from counterd.studies.runner.journal import has_failed
from counterd.verdict.machine import processor_name

ELAPSED, OWN_TIME = "elapsed_s", "own_s"
_COSTS = (ELAPSED, "cpu_seconds", "peak_memory")
_ALWAYS_ON = 0.99  # a counter that ran for less of the time was multiplexed


class Run(NamedTuple):
    program: str  # empty for a job that has only its file's name
    command: str | None
    arguments: str
    label: str
    failed: bool
    ending: str | None
    uuid: str | None
    neighbour: str | None  # what it took, if one slowed the run
    values: dict[tuple[str, str], float]  # by kind and name
    lines: RunLines | None
    elapsed: Mean | None  # of `perf stat -r`, which gives a mean and its error
    conditions: dict[str, str | None]


def run_of(job: Job) -> Run:
    verdict, info = saved_verdict(job), job.info
    kinds: dict[str, Mapping[str, float | None]] = {
        "cost": {name: getattr(verdict, name) for name in _COSTS} | {OWN_TIME: _own_s(verdict)},
        "time": {f"time_{name}": share for name, share in verdict.time._asdict().items()},
        "metric": verdict.metrics,
        "count": {n: v for n, v in verdict.counts.items() if n not in verdict.metrics},
    }
    runs, error_s = job.fact(RUNS) or 1, job.fact(ELAPSED_ERROR_S)
    elapsed = None
    if info.elapsed_s and error_s is not None:
        elapsed = Mean(info.elapsed_s, runs, error_s**2 * runs)
    program = re.sub(r" #\d+$", "", info.name)
    file_name = source.path.rpartition("/")[2] if (source := job.fact(SOURCE)) else ""
    return Run(
        "" if program == file_name else program,
        info.command,
        (info.command or "").partition(" ")[2],
        verdict.label,
        failed=has_failed(info),
        ending=ending(verdict),
        uuid=info.uuid,
        neighbour=verdict.interference["cause"] if verdict.interference["detected"] else None,
        values={(k, n): v for k, own in kinds.items() for n, v in own.items() if v is not None},
        elapsed=elapsed,
        lines=lines_of(job, verdict),
        conditions=_conditions(job),
    )


def _own_s(verdict: Verdict) -> float | None:
    """Its time less its waits for a CPU, but for those that its own threads would cause."""
    cpu_s, waiting = verdict.cpu_seconds, verdict.time.cpu_wait
    if not (cpu_s and verdict.cpus_used and verdict.cpus_allotted) or waiting is None:
        return None
    return cpu_s * max((1 - waiting) / verdict.cpus_used, 1 / verdict.cpus_allotted)


def _conditions(job: Job) -> dict[str, str | None]:
    """None is "not known", which differs from nothing."""
    info, events = job.info, [e for e in job.rows("events", EventRow) if e.state == "counted"]
    modes = {e.mode if e.mode != "all" else parse_name(e.name).mode or "all" for e in events}
    is_partial = any((e.coverage or 1) < _ALWAYS_ON for e in events)
    multiplexed = is_partial or has_reading_below(job, _ALWAYS_ON)
    has_hardware = any(parse_name(e.name).key.replace("_", "-") not in SOFTWARE for e in events)
    machine = job.fact(MACHINE)
    return {
        "processor": processor_name(job),
        "host": info.host,
        "kernel": machine.kernel if machine else None,
        "GPU": " and ".join(gpu_names(job)) or None,
        "CPUs allotted": f"{info.cpus:g}" if info.cpus else None,
        "measured by": f"counterd {info.origin}" if machine else info.origin,
        "mode": next(
            (f"{mode} only" for mode in ("user", "kernel") if mode in modes),
            "user and kernel" if events else None,
        ),
        "scope": "whole CPUs" if job.fact(SCOPE) == "system" else "the job alone",
        "counters": ("multiplexed" if multiplexed else "always on") if has_hardware else None,
    }
