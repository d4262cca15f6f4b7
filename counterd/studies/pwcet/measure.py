"""Time a command many times, in each of its configurations."""

import contextlib
import random
import re
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd

from counterd.base.errors import CounterdError
from counterd.base.outputs import files_named_in
from counterd.studies.benchmark_tables import CUT_SHORT
from counterd.studies.factor_notation import make_factor
from counterd.studies.factors import as_text
from counterd.studies.measurements import DISTURBED
from counterd.studies.pwcet.series import MOST_CONFIGURATIONS
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.launch import execute
from counterd.studies.runner.runs import Result, Run

_LONG_WAIT_SHARE, _LONG_WAIT_S = 0.1, 0.001  # for a CPU: a run that passes both is marked
_TIMEOUTS_TO_GIVE_UP = 5


def measure(
    command: Sequence[str],
    runs: int,
    params: Mapping[str, str],
    *,
    path: Path | None = None,
    timeout_s: float | None = None,
    spread_s: float = 0.0,
    warn: Callable[[str], None] = lambda note: None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, pd.DataFrame]:
    """Each configuration's times in seconds. They take turns; Ctrl-C keeps what was measured.

    The runs start at random moments within `spread_s`, so that no periodic delay escapes them.
    """
    for name in params:
        if not any(f"{{{name}}}" in word for word in command):
            raise CounterdError(f"the command does not use {name}; write {{{name}}} where it goes")
    plans = []
    for values in product(*(_values(*pair) for pair in params.items())):
        setting = dict(zip(params, values, strict=True))
        words = [_fill(word, setting) for word in command]
        plans.append(Run(words, shlex.join(command), setting, timeout_s=timeout_s, record=False))
        if len(plans) > MOST_CONFIGURATIONS:
            raise CounterdError(f"over {MOST_CONFIGURATIONS} configurations; give fewer values")
    results: dict[str, list[Result]] = {_label(plan): [] for plan in plans}
    inputs = files_named_in([word for plan in plans for word in plan.command])
    planned = [replace(plan, repeat=repeat) for repeat in range(runs) for plan in plans]
    with Experiment(path, inputs=inputs) as experiment, contextlib.suppress(KeyboardInterrupt):
        for done, run in enumerate(planned, 1):
            own = results[_label(run)]
            if not (result := experiment.find(run)):
                if done > 1:
                    time.sleep(random.uniform(0, 2 * spread_s / (len(planned) - 1)))
                result = _marked(execute(run))
                _check_hope(result, own)
                result = experiment.add(result)
            own.append(result)
            progress(done, len(planned))
    for note in experiment.notes():
        warn(note)
    return {name: _table(own) for name, own in results.items()}


def _marked(result: Result) -> Result:
    waited = (result.cpu_wait_s or 0) > max(_LONG_WAIT_SHARE * result.elapsed_s, _LONG_WAIT_S)
    return replace(result, values={DISTURBED: True}) if waited else result


def _check_hope(result: Result, earlier: Sequence[Result]) -> None:
    """A command that fails from the start is wrong. One that fails later is counted."""
    if result.ok or any(one.ok for one in earlier):
        return
    if result.status != "timeout" or len(earlier) + 1 >= _TIMEOUTS_TO_GIVE_UP:
        raise CounterdError(
            f"run {result.run.repeat + 1} of `{shlex.join(result.run.command)}` failed: "
            f"{result.problem}; no run has finished yet, so put that right first"
        )


def _table(results: Sequence[Result]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "elapsed_s": [one.elapsed_s for one in results],
            CUT_SHORT: [not one.ok for one in results],
            DISTURBED: [DISTURBED in one.values for one in results],
        }
    )


def _values(name: str, written: str) -> list[str]:
    factor = make_factor(name, written)
    if factor.count > MOST_CONFIGURATIONS:
        raise CounterdError(f"{name} has over {MOST_CONFIGURATIONS} values; list fewer")
    return [as_text(factor.value(code)) for code in factor.grid(MOST_CONFIGURATIONS)]


def _fill(word: str, setting: Mapping[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda match: setting.get(match[1], match[0]), word)


def _label(run: Run) -> str:
    return " ".join(f"{name}={value}" for name, value in sorted(run.params.items()))
