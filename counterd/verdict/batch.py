"""Verdicts on everything that a user names."""

from collections.abc import Callable, Sequence
from pathlib import Path

from counterd.inputs.jobs import Progress, open_jobs
from counterd.verdict.judge import judge
from counterd.verdict.judgement import Verdict
from counterd.verdict.ranks import judge_together


def judge_files(
    paths: Sequence[Path],
    *,
    skipped: Callable[[str], None] | None = None,
    progress: Progress | None = None,
    merge: bool = False,
) -> list[Verdict]:
    """Among several files, a job's ranks get one verdict and a bad file is told to `skipped`."""
    is_batch = len(paths) > 1 or any(path.is_dir() for path in paths)
    jobs = open_jobs(paths, skipped=skipped if is_batch else None, progress=progress)
    return judge_together(jobs) if is_batch or merge else list(map(judge, jobs))
