"""Jobs with all that their pages show."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from counterd.inputs.jobs import Skipped
from counterd.report.judging import verdict_of
from counterd.report.source import Excerpt, excerpts
from counterd.report.verdict import Verdict
from counterd.verdict.detail import Detail, judge_in_detail


class Described(NamedTuple):
    verdict: Verdict
    detail: Detail | None  # only the first jobs have one
    source: Sequence[Excerpt] = ()

    def with_source(self) -> "Described":
        if self.detail is None:
            return self
        places = [(each.file, each.line) for each in self.verdict.lines if each.file and each.line]
        job_file = Path(self.detail.judgement.path)
        return self._replace(source=excerpts(places, self.detail.source_files, job_file))


def describe_files(paths: Sequence[Path], *, skipped: Skipped | None = None) -> list[Described]:
    """The parts of a parallel job share one verdict."""
    return [Described(verdict_of(each), detail) for each, detail in judge_in_detail(paths, skipped)]
