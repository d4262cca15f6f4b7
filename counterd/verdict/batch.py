"""Judgements of everything that a user names."""

from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from counterd.inputs.jobs import InputFile, Progress, Skipped, open_file, read_each
from counterd.store.reader import Job
from counterd.verdict.judge import judge_job
from counterd.verdict.judgement import Judgement
from counterd.verdict.named import named
from counterd.verdict.ranks import Judged, judged

_MOST_NAMED = 100  # of the daemon's jobs at once, since each takes a tenth of a second


def judge_each(
    paths: Sequence[Path],
    skipped: Skipped | None,
    progress: Progress | None,
    judge: Callable[[Job], Judgement] = judge_job,
) -> list[Judged]:
    """Damage shows only as tables are read, so a file is judged within the walker's guard."""

    seen = count()

    def read(file: InputFile) -> list[Judged]:
        jobs = open_file(Path(file.path), progress, quietly=not file.is_named)
        return [judged(job, judge(named(job) if next(seen) < _MOST_NAMED else job)) for job in jobs]

    return list(read_each(paths, read, skipped=skipped))
