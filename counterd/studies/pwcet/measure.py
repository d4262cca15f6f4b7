"""Time a command many times, in each of its configurations."""

import contextlib
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from counterd.base.errors import CounterdError
from counterd.base.outputs import files_named_in
from counterd.studies.factor_notation import make_factor
from counterd.studies.factors import as_text
from counterd.studies.pwcet.series import MOST_CONFIGURATIONS
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.runs import Run


def measure(
    command: Sequence[str],
    runs: int,
    params: Mapping[str, str],
    *,
    path: Path | None = None,
    timeout_s: float | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, pd.DataFrame]:
    """Each configuration's times in seconds. They take turns; Ctrl-C keeps what was measured."""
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
    times: dict[str, list[float]] = {_label(plan): [] for plan in plans}
    inputs = files_named_in([word for plan in plans for word in plan.command])
    with Experiment(path, inputs=inputs) as experiment, contextlib.suppress(KeyboardInterrupt):
        for done, result in enumerate(experiment.repeat(plans, runs), 1):
            if not result.ok:
                again = f" (as {path} records; choose another file to start again)" if path else ""
                raise CounterdError(
                    f"run {result.run.repeat + 1} of `{shlex.join(result.run.command)}` failed: "
                    f"{result.problem}{again}; a bound needs every run to finish"
                )
            times[_label(result.run)].append(result.elapsed_s)
            progress(done, runs * len(plans))
    return {name: pd.DataFrame({"elapsed_s": values}) for name, values in times.items()}


def _values(name: str, written: str) -> list[str]:
    factor = make_factor(name, written)
    if factor.count > MOST_CONFIGURATIONS:
        raise CounterdError(f"{name} has over {MOST_CONFIGURATIONS} values; list fewer")
    return [as_text(factor.value(code)) for code in factor.grid(MOST_CONFIGURATIONS)]


def _fill(word: str, setting: Mapping[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda match: setting.get(match[1], match[0]), word)


def _label(run: Run) -> str:
    return " ".join(f"{name}={value}" for name, value in sorted(run.params.items()))
