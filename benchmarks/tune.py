"""How much of an exhaustive search's gain `tune` finds, and how often it claims one falsely.

    python -m benchmarks.tune [PROGRAM...]   # on a quiet machine
    python -m benchmarks.tune --without-gain [TIMES]

The exhaustive search runs every combination of the settings that a program can read, whatever its
verdict, and races the best few. The simple rival runs as many combinations as `tune`, at random.
Each one's choice is then timed on fresh runs, in turns. A gain is a share of the time saved.
"""

import contextlib
import math
import os
import random
import shlex
import statistics
import sys
import tempfile
from itertools import product
from pathlib import Path
from unittest import mock

import pandas as pd

from benchmarks.tuned_programs import PROGRAMS, WITHOUT_GAIN, write_inputs
from counterd.studies.runner.launch import execute
from counterd.studies.runner.runs import Run
from counterd.studies.tune.settings import environment, is_sensible, settings_for
from counterd.studies.tune.study import BUDGET, tune
from counterd.studies.tune.traits import Traits

RACED, RACE_ROUNDS, FRESH_ROUNDS = 5, 3, 9
CPUS = len(os.sched_getaffinity(0))


def every_environment(program):
    runtimes = frozenset({"openmp": ["openmp"], "blas": ["openblas"], "": []}[program.runtime])
    anything = Traits(runtimes=runtimes, cpus=CPUS, cores=CPUS, can_ask_for_huge_pages=True)
    knobs = {}
    for setting in settings_for(anything, os.environ):
        knobs.setdefault(setting.knob, [None]).append(setting)
    choices = (frozenset(filter(None, each)) for each in product(*knobs.values()))
    return [environment(one, os.environ) for one in choices if is_sensible(one, os.environ)]


def medians(program, environments, rounds, limit_s=None):
    """Of each one's times. Those that are equal share their runs."""
    keys = [tuple(sorted(one.items())) for one in environments]
    times = {key: [] for key in keys}
    for _ in range(rounds):
        for key in random.sample(list(times), len(times)):
            run = Run(shlex.split(program.command), env=dict(key), timeout_s=limit_s, record=False)
            result = execute(run)
            times[key].append(result.elapsed_s if result.ok else math.inf)
    return [statistics.median(times[key]) for key in keys]


def score(program):
    every = every_environment(program)
    (usual_s,) = medians(program, [{}], 2)
    once = medians(program, every, 1, limit_s=2 * usual_s)
    ranked = sorted(range(len(every)), key=once.__getitem__)
    raced = [every[number] for number in ranked[:RACED]]
    again = medians(program, raced, RACE_ROUNDS)
    some = {0, *random.sample(range(1, len(every)), min(BUDGET, len(every)) - 1)}
    found = tune(program.command)
    choices = {
        "exhaustive": raced[again.index(min(again))],
        "random": every[next(number for number in ranked if number in some)],
        "tune": found.best.environment if found.best else {},
    }
    given_s, *fresh = medians(program, [{}, *choices.values()], FRESH_ROUNDS)
    print(found.best or found.confirmation, *found.notes, file=sys.stderr)
    return {
        "combinations": len(every),
        "searched": sum(run.stage == "search" for run in found.runs),
        "confirmed": sum(run.stage == "confirmation" for run in found.runs),
        "seconds": given_s,
        **{name: 1 - seconds / given_s for name, seconds in zip(choices, fresh, strict=True)},
        "claimed": 1 - 1 / found.best.speedup if found.best else math.nan,
    }


def gains(names):
    rows = {}
    for name in names:
        with mock.patch.dict(os.environ, PROGRAMS[name].site):
            rows[name] = score(PROGRAMS[name])
        print(name, rows[name], file=sys.stderr)
    table = pd.DataFrame(rows).T
    print(table.round(3).to_string())
    saved = table[["exhaustive", "tune", "random"]]
    print("Share of the exhaustive search's gain (target: 0.9)")
    print((saved.sum() / saved["exhaustive"].sum()).round(2).to_dict())
    print("and of the best that any of the three found, as noise misleads that search too")
    print((saved.sum() / saved.max(axis=1).clip(0).sum()).round(2).to_dict())


def false_claims(times):
    claims = 0
    for (name, command), _ in product(WITHOUT_GAIN.items(), range(times)):
        found = tune(command)
        claims += found.best is not None
        print(name, len(found.runs), "runs", found.best or found.confirmation or "")
    print(f"A gain was claimed {claims} times in {times * len(WITHOUT_GAIN)} (target: 5%)")


if __name__ == "__main__":
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs(Path(folder))
        if sys.argv[1:2] == ["--without-gain"]:
            false_claims(int(sys.argv[2]) if sys.argv[2:] else 4)
        else:
            gains(sys.argv[1:] or PROGRAMS)
