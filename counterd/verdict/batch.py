"""Judgements of everything that a user names."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from counterd.inputs.jobs import InputFile, Progress, Skipped, open_file, read_each
from counterd.store.reader import Job
from counterd.verdict.judge import judge_job
from counterd.verdict.judgement import Assessment, Judgement
from counterd.verdict.named import named
from counterd.verdict.ranks import Judged, judged

T = TypeVar("T", bound=Assessment)
_MOST_NAMED = 100  # of the daemon's jobs at once, since each takes a tenth of a second
_MOST_ANEW = 10


class _Saved(NamedTuple, Generic[T]):
    judgement: T
    number: int  # of the job in its file


def judge_each(
    paths: Sequence[Path],
    skipped: Skipped | None,
    progress: Progress | None,
    judge: Callable[[Job], Judgement] = judge_job,
    saved: Callable[[Job], T | None] = lambda _: None,
) -> list[Judged | T]:
    """Damage shows only as tables are read, so a file is judged within the walker's guard.

    Among many jobs, what `saved` gives stands for a judgement.
    """
    seen = count()

    def one(job: Job, number: int) -> Judged | _Saved[T]:
        with_names = named(job) if number < _MOST_NAMED else job
        is_quick = number >= _MOST_ANEW and with_names is job
        if is_quick and (found := saved(job)):
            return _Saved(found, job.id)
        return judged(job, judge(with_names))

    def read(file: InputFile) -> list[Judged | _Saved[T]]:
        jobs = open_file(Path(file.path), progress, quietly=not file.is_named)
        return [one(job, next(seen)) for job in jobs]

    found = list(read_each(paths, read, skipped=skipped))
    ids = Counter(told.allocation.job for each in found if (told := each.judgement.request))

    def settled(each: _Saved[T]) -> Judged | T:
        """Another record of the same job, such as its accounting, may change the verdict."""
        if (told := each.judgement.request) and ids[told.allocation.job] > 1:
            for job in open_file(Path(each.judgement.path)):
                if job.id == each.number:
                    return judged(job, judge(job))
        return each.judgement

    return [each if isinstance(each, Judged) else settled(each) for each in found]
