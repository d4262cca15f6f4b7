"""The profiles of many jobs, read quickly."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from counterd.base.paths import AnyPath
from counterd.inputs.jobs import InputFile, Progress, open_file, read_each
from counterd.report.judging import saved_verdict
from counterd.store.facts import MACHINE
from counterd.store.reader import Job


class Member(NamedTuple):
    path: str  # of its file; `file#number` if that holds several jobs
    name: str | None  # only where the path does not tell the job
    label: str
    profile: Mapping[str, float]
    machine: str | None = None  # the processor model, if known


def read_members(
    paths: AnyPath | Iterable[AnyPath], progress: Progress = lambda *_: None
) -> tuple[list[Member], list[str]]:
    """The jobs, and why some files could not be read."""
    skipped: list[str] = []
    return list(read_each(paths, _members_of, skipped=skipped.append, files_done=progress)), skipped


def _members_of(file: InputFile) -> list[Member]:
    jobs = open_file(Path(file.path), quietly=not file.is_named)
    return [member_of(job, shares_file=len(jobs) > 1) for job in jobs]


def member_of(job: Job, *, shares_file: bool) -> Member:
    verdict = saved_verdict(job)
    path, name = (f"{job.path}#{job.id}", job.info.name) if shares_file else (str(job.path), None)
    model = machine.model if (machine := job.fact(MACHINE)) else None
    return Member(path, name, verdict.label, verdict.profile, model)
