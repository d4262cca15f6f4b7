"""One run of the command with a choice of settings."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from counterd.base.errors import CounterdError
from counterd.studies.measurements import DISTURBED
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.launch import execute
from counterd.studies.runner.runs import Result, Run
from counterd.studies.tune.settings import Choice, environment

Stage = Literal["search", "confirmation", "last"]

_PATIENCE, _PATIENCE_S = 3, 1.0  # times the slowest run as given; and beyond that
_DISTURBING = 0.1  # of a run's time


class Trial(NamedTuple):
    stage: Stage
    settings: tuple[str, ...]
    environment: dict[str, str]
    seconds: float
    outcome: Literal["ok", "too slow", "rejected"]  # one too slow took at least `seconds`
    problem: str | None
    disturbed: bool


class Bench:
    """Runs the command, and keeps every run."""

    def __init__(
        self,
        experiment: Experiment,
        command: Sequence[str],
        status: int,
        timeout_s: float | None,
        progress: Callable[[int, None, str], None],
    ) -> None:
        self._experiment, self._status, self._progress = experiment, status, progress
        self._run = Run(command, Path(command[0]).name, timeout_s=timeout_s)
        self.trials = list[Trial]()
        self.results = list[Result]()
        self.outputs = dict[Choice, set[int]]()
        self.by_cpu_time = False

    def time_by_cpu(self) -> None:
        """The runs so far too. Where one thread computes all the time, it is the steadier clock."""
        self.by_cpu_time = True
        self.trials = list(map(self._timed, self.trials, self.results))

    def run(self, choice: Choice, stage: Stage, *, record: bool = False) -> Trial:
        variables = environment(choice, os.environ)
        words = tuple(sorted(setting.words for setting in choice))
        self._progress(len(self.trials), None, f"{stage}: {', '.join(words) or 'as given'}")
        run = replace(
            self._run,
            params={"stage": stage, "settings": ", ".join(words) or "as given"},
            repeat=len(self.trials),
            env=variables,
            record=record,
            timeout_s=self._limit_s() if choice else self._run.timeout_s,
        )
        result = execute(run)
        assert result.cpu_use
        lost_s = result.cpu_use.lost_s(result.elapsed_s, len(os.sched_getaffinity(0)))
        disturbed = lost_s > _DISTURBING * result.elapsed_s
        self.results.append(self._experiment.add(replace(result, values={DISTURBED: disturbed})))
        trial = Trial(stage, words, variables, result.elapsed_s, "ok", None, disturbed)
        if result.status != "timeout" and result.exit_code == self._status:
            self.outputs.setdefault(choice, set()).add(hash(result.stdout))
        elif choice:
            outcome: Literal["too slow", "rejected"] = (
                "too slow" if result.status == "timeout" else "rejected"
            )
            trial = trial._replace(outcome=outcome, problem=result.problem)
        else:
            raise CounterdError(self._failure(result))
        self.trials.append(self._timed(trial, result))
        return self.trials[-1]

    def _timed(self, trial: Trial, result: Result) -> Trial:
        if not (self.by_cpu_time and result.cpu_use and trial.outcome == "ok"):
            return trial
        return trial._replace(seconds=result.cpu_use.user_s + result.cpu_use.system_s)

    def _limit_s(self) -> float:
        slowest_s = max(result.elapsed_s for result in self.results if not result.run.env)
        limit_s = round(_PATIENCE * slowest_s + _PATIENCE_S, 1)
        return min(limit_s, self._run.timeout_s or limit_s)

    def _failure(self, result: Result) -> str:
        if result.status == "timeout":
            way_out = "Raise --timeout, or give it a smaller input"
        elif self.trials:
            way_out = "It worked at first; it must be able to run again and again"
        elif (result.exit_code or 0) < 0:
            way_out = "Mend that first"
        else:
            way_out = f"Mend that, or if it is how it should end, add --status {result.exit_code}"
        return f"{self._run.name} failed with no setting changed ({result.problem}). {way_out}"
