"""Real library code with twins, from library.toml."""

import math
import tomllib
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from counterd.studies.calibration.twins.bench import REAL, Program

MIB, SMALL = 1 << 20, 400 << 10
INPUTS = 64  # more than a branch predictor learns


def step_of(case, n, inputs=1):
    calls = []
    for seed in range(inputs):
        names = {"np": np, "math": math, "n": n, "m": math.isqrt(n) | 1}
        names["r"] = np.random.default_rng(seed)
        exec(f"{case['with']}\ndef call():\n    {case['run']}", names)
        calls.append(names["call"])
    work, turns = eval(case.get("work", "n"), names), cycle(calls)

    def step():
        next(turns)()
        return work

    step()
    return step


def sized(case, size):
    steps = {REAL: step_of(case, size // case["bytes"])}
    return steps | ({"data": step_of(case, SMALL // case["bytes"])} if size > SMALL else {})


def varied(case):
    return {REAL: step_of(case, case["n"], INPUTS), "branch": step_of(case, case["n"])}


def programs(part):
    found = []
    for name, case in tomllib.loads(Path(__file__).with_suffix(".toml").read_text())[part].items():
        family = case.get("family", name)
        if "n" in case:
            found.append(Program(name, family, partial(varied, case)))
        untested = ("branch",) if "n" in case or case.get("branches") else ()
        for mib in case.get("mib", ()):
            made = partial(sized, case, mib * MIB or SMALL)
            found.append(Program(f"{name}-{mib}M", family, made, untested))
    return found
