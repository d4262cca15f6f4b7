"""Jobs with all that their pages show."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from counterd.inputs.jobs import Skipped
from counterd.report.judging import verdict_of
from counterd.report.verdict import Verdict
from counterd.verdict.detail import Detail, judge_in_detail


class Described(NamedTuple):
    verdict: Verdict
    detail: Detail | None  # only the first jobs have one


def describe_files(paths: Sequence[Path], *, skipped: Skipped | None = None) -> list[Described]:
    """The parts of a parallel job share one verdict."""
    return [Described(verdict_of(each), detail) for each, detail in judge_in_detail(paths, skipped)]
