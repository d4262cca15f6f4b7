"""Verdicts on jobs: the way into the analysis for everything above."""

from counterd.report.verdict import Verdict
from counterd.store.reader import Job
from counterd.store.writer import JobWriter
from counterd.verdict import judge as judging
from counterd.verdict.batch import judge_files
from counterd.verdict.judge import judge, stored_verdict
from counterd.verdict.ranks import judge_together
from counterd.verdict.resemblance import add_resemblance

__all__ = ["judge", "judge_files", "judge_together", "stored_verdict"]


def saved_verdict(job: Job) -> Verdict:
    """The verdict without what the job resembles."""
    return judging._judge_alone(job)


def store_verdict(writer: JobWriter, *, with_resemblance: bool = False) -> Verdict:
    """Judge a job and keep the verdict in its file. What it resembles is never kept."""
    verdict = judging.store_verdict(writer)
    return add_resemblance(writer.job(), verdict) if with_resemblance else verdict
