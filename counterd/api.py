"""Verdicts and stored data, from Python."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from counterd.base.errors import CounterdError
from counterd.base.paths import AnyPath
from counterd.inputs.jobs import open_jobs
from counterd.report.judging import judge_files
from counterd.report.verdict import Verdict

if TYPE_CHECKING:
    from counterd.frames import JobData

T = TypeVar("T")


def classify(path: AnyPath, job: int | None = None) -> Verdict:
    """The verdict on the job in a file. Of a file with several, `job` chooses one, from 0."""
    return _choose(classify_all(path), path, job)


def classify_all(*paths: AnyPath) -> list[Verdict]:
    """A verdict for every job in these files and folders."""
    return judge_files([Path(path) for path in paths])


def load(path: AnyPath, job: int | None = None) -> "JobData":
    """What is stored of a job, as pandas frames. `job` is as for `classify`."""
    from counterd.frames import JobData

    return JobData(_choose(list(open_jobs([Path(path)])), path, job))


def _choose(found: list[T], path: AnyPath, job: int | None) -> T:
    if (job is None and len(found) != 1) or not -len(found) <= (job or 0) < len(found):
        raise CounterdError(
            f"{path} holds {len(found)} jobs; pass job=0 to {len(found) - 1}, or use classify_all"
        )
    return found[job or 0]
