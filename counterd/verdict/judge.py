"""From a stored job to its judgement."""

from counterd.store.reader import Job
from counterd.verdict.host import judge_host
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.resemblance import add_resemblance
from counterd.verdict.step import all_steps

# Raise this when a change to the rules should reach the verdicts that files carry.
RULES_VERSION = 1


def judge_job(job: Job) -> Judgement:
    """With what the job resembles, which depends on this user's references."""
    return add_resemblance(job, judge_alone(job))


def judge_alone(job: Job) -> Judgement:
    """From nothing but the job's file, and so the same wherever it is read."""
    measured = Measurements(job)
    judgement = judge_host(measured)
    for step in all_steps():
        judgement = step.apply(measured, judgement)
    return judgement
