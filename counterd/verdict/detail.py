"""All that a job's page shows beyond its verdict."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from counterd.inputs.jobs import Skipped, open_file
from counterd.store.facts import MACHINE, Machine
from counterd.store.queries.coverage import ticks_by_source
from counterd.store.queries.node import other_jobs
from counterd.store.queries.samples import sample_count
from counterd.store.queries.stacks import has_stacks
from counterd.store.reader import Job
from counterd.store.rows import JobInfo
from counterd.store.service import PART, NeighbourCount
from counterd.store.stacks import SOURCE_FILES
from counterd.verdict.batch import judge_each
from counterd.verdict.curves import Curve, curves_of
from counterd.verdict.event_series import JobEvents
from counterd.verdict.judge import judge_job
from counterd.verdict.judgement import Judgement
from counterd.verdict.machine import processor_name
from counterd.verdict.measurements import Measurements
from counterd.verdict.named import named
from counterd.verdict.parts import Member
from counterd.verdict.ranks import merge_parts
from counterd.verdict.roofline import Roofline, rooflines
from counterd.verdict.stacks import TimedStack, timed_stacks
from counterd.verdict.whole_jobs import joined

MOST_DETAILED = 40


class Event(NamedTuple):
    name: str
    unit: str
    state: str
    coverage: float | None
    shared: bool


class Detail(NamedTuple):
    """Of one recording. A parallel job's is that of one rank or node, which `part` names."""

    judgement: Judgement
    info: JobInfo
    part: Member | None
    processor: str | None
    machine: Machine | None
    curves: dict[str, Curve]
    rooflines: list[Roofline]
    events: list[Event]
    covered: dict[str, float]  # for each source that gave data, its share of the run time
    samples: int
    other_jobs: NeighbourCount
    stacks: list[TimedStack]
    source_files: Mapping[str, tuple[int, int]]


def judge_in_detail(
    paths: Sequence[Path], skipped: Skipped | None
) -> list[tuple[Judgement, Detail | None]]:
    """The first `MOST_DETAILED` judgements come with their detail.

    A job may have thousands of ranks, so no file is kept open: the part that is shown is
    opened again once all parts are known.
    """
    details: dict[int, Detail] = {}  # by the identity of its judgement

    def judge_and_describe(job: Job) -> Judgement:
        judgement = judge_job(job)
        if not job.has(PART) and len(details) < MOST_DETAILED:
            details[id(judgement)] = _detail(job, judgement, part=None)
        return judgement

    found = judge_each(paths, skipped, progress=None, judge=judge_and_describe)

    def detail_of(whole: Judgement) -> Detail:
        if id(whole) in details:
            return details[id(whole)]
        member = _telling_part(whole)
        # A parallel job of one part has that part's own judgement, and no members.
        own = next(each for each in found if each.member is member or each.judgement is whole)
        job = next(job for job in open_file(Path(own.judgement.path)) if job.id == own.number)
        return _detail(named(job), own.judgement, member)

    merged = merge_parts(found)
    kept = [(own, whole) for own, whole in zip(merged, joined(merged), strict=True) if whole]
    return [
        (whole, detail_of(own) if place < MOST_DETAILED else None)
        for place, (own, whole) in enumerate(kept)
    ]


def _telling_part(whole: Judgement) -> Member | None:
    """The straggler, or else one with the job's label."""
    if whole.ranks is None:
        return None
    members = whole.ranks.members
    return whole.ranks.straggling or next(
        (m for m in members if m.label == whole.label), members[0]
    )


def _detail(job: Job, judgement: Judgement, part: Member | None) -> Detail:
    return Detail(
        judgement,
        job.info,
        part,
        processor_name(job),
        job.fact(MACHINE),
        curves_of(Measurements(job), judgement),
        rooflines(job, judgement),
        _events(job),
        _covered(job),
        sample_count(job),
        other_jobs(job),
        timed_stacks(job) if has_stacks(job) else [],
        job.fact(SOURCE_FILES) or {},
    )


def _events(job: Job) -> list[Event]:
    events = JobEvents(job)
    coverage = {name: series.coverage() for name, series in events.series.items()}
    return [
        Event(
            name, row.unit, events.absent.get(name, "counted"), coverage.get(name), bool(row.shared)
        )
        for name, row in {row.name: row for row in events.rows}.items()
    ]


def _covered(job: Job) -> dict[str, float]:
    ends, covered = [0.0, *job.tick_ends], {}
    for source, ticks in ticks_by_source(job).items():
        lengths = [ends[tick + 1] - ends[tick] for tick in ticks if tick + 1 < len(ends)]
        if lengths and ends[-1]:
            covered[source] = sum(lengths) / ends[-1]
    return covered
