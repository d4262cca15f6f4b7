"""All that a job's page shows beyond its verdict."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from counterd.base.words import plural
from counterd.inputs.jobs import Progress, open_file, open_jobs
from counterd.store.reader import Job, damaged
from counterd.store.rows import JobInfo
from counterd.studies.export.job_rows import processor_name
from counterd.verdict.curves import Curve, course
from counterd.verdict.event_series import JobEvents
from counterd.verdict.judge import judge
from counterd.verdict.judgement import Verdict
from counterd.verdict.ranks import judge_together
from counterd.verdict.roofline import Roofline, rooflines
from counterd.verdict.timeline import read_windows

MOST_DETAILED = 40

# Source: what shows that it ran during a tick.
_BY_TICK = {
    "accounting": "SELECT tick FROM usage WHERE job = ?1 AND user_us IS NOT NULL",
    "samples": "SELECT tick FROM samples WHERE job = ?1",
    "node": "SELECT tick FROM node WHERE job = ?1",
    "gpu": "SELECT tick FROM gpu_samples WHERE job = ?1",
}


class Event(NamedTuple):
    name: str
    unit: str
    state: str
    coverage: float | None
    shared: bool


class Detail(NamedTuple):
    """Of one recording. A parallel job's is that of one rank or node, which `part` names."""

    verdict: Verdict
    info: JobInfo
    part: str | None
    processor: str | None
    machine: dict[str, Any]
    curves: dict[str, Curve]
    rooflines: list[Roofline]
    events: list[Event]
    covered: dict[str, float]  # for each source that gave data, its share of the run time
    samples: int
    other_jobs: str | None


class Described(NamedTuple):
    verdict: Verdict
    detail: Detail | None  # of the first `MOST_DETAILED`


def describe_files(
    paths: Iterable[Path],
    *,
    skipped: Callable[[str], None] | None = None,
    progress: Progress | None = None,
) -> list[Described]:
    """As `judge_files`. Files are open one at a time, since a job may have thousands of ranks."""
    details: dict[int, Detail] = {}
    parts: dict[tuple[object, ...], tuple[int, Verdict]] = {}

    def judge_and_keep(job: Job) -> Verdict:
        verdict = judge(job)
        if "part" in job.facts:
            key = verdict.path, job.facts["part"].get("rank"), job.info.host, verdict.elapsed_s
            parts[key] = job.id, verdict
        elif len(details) < MOST_DETAILED:
            details[id(verdict)] = detail_of(job, verdict)
        return verdict

    def detail_of_part(whole: Verdict) -> Detail:
        key = (
            _telling_part(whole) if whole.ranks else next(k for k in parts if parts[k][1] is whole)
        )
        number, verdict = parts[key]
        job = next(job for job in open_file(Path(verdict.path)) if job.id == number)
        name = str(key[2]) if key[1] is None else f"rank {key[1]} on {key[2]}"
        return detail_of(job, verdict)._replace(part=name if whole.ranks else None)

    verdicts = judge_together(open_jobs(paths, skipped=skipped, progress=progress), judge_and_keep)
    return [
        Described(
            each, details.get(id(each)) or detail_of_part(each) if n < MOST_DETAILED else None
        )
        for n, each in enumerate(verdicts)
    ]


def _telling_part(whole: Verdict) -> tuple[object, ...]:
    """The straggler, or else one with the job's label."""
    straggler = whole.ranks.straggler
    member = max(
        whole.ranks.members,
        key=lambda m: (
            straggler is not None and straggler in (m.rank, m.host),
            m.label == whole.label,
        ),
    )
    return member.path, member.rank, member.host, member.elapsed_s


def detail_of(job: Job, verdict: Verdict) -> Detail:
    try:
        return Detail(
            verdict,
            job.info,
            None,
            processor_name(job),
            job.facts.get("machine", {}),
            course(job, verdict, read_windows(job)),
            rooflines(job, verdict),
            _events(job),
            _covered(job),
            round(next(job.query("SELECT total(samples) FROM samples WHERE job = ?1"))[0]),
            _other_jobs(job),
        )
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(job.path, error) from error


def _events(job: Job) -> list[Event]:
    events = JobEvents(job)
    return [
        Event(name, row.unit, events.absent.get(name, "counted"), share, bool(row.shared))
        for name, row in {row.name: row for row in events.rows}.items()
        for share in [events.series[name].coverage() if name in events.series else None]
    ]


def _covered(job: Job) -> dict[str, float]:
    ends, covered = [0.0, *job.tick_ends], {}
    for source, query in _BY_TICK.items() if ends[-1] else ():
        if ticks := {tick for (tick,) in job.query(query) if tick + 1 < len(ends)}:
            covered[source] = sum(ends[tick + 1] - ends[tick] for tick in ticks) / ends[-1]
    return covered


def _other_jobs(job: Job) -> str | None:
    if not job.column_names("overlaps"):
        return None
    query = "SELECT count(*), total(shared_cpus > 0) FROM overlaps WHERE job = ?1"
    count, on_its_cpus = next(job.query(query))
    others = f"{plural(count, 'other job')} ran on the node, {on_its_cpus:.0f} of them on its CPUs"
    return others if count else None
