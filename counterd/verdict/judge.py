"""From a stored job to its judgement."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from counterd.store.reader import Job
from counterd.verdict import steps
from counterd.verdict.host import judge_host
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.resemblance import add_resemblance
from counterd.verdict.step import Step

# Raise this when a change to the rules should reach the verdicts that files carry.
RULES_VERSION = 4


def judge_job(job: Job) -> Judgement:
    """With what the job resembles, which depends on this user's references."""
    return add_resemblance(job, judge_alone(job))


def judge_alone(job: Job) -> Judgement:
    """From nothing but the job's file, and so the same wherever it is read."""
    measured = Measurements(job)
    judgement = judge_host(measured)
    for step in _all_steps():
        judgement = step.apply(measured, judgement)
    return judgement


@cache
def _all_steps() -> list[Step]:
    names = sorted(module.name for module in iter_modules(steps.__path__))
    found: list[Step] = [import_module(f"{steps.__name__}.{name}").STEP for name in names]
    return sorted(found, key=lambda step: step.stage)
