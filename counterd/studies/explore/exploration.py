"""A whole exploration, and what it found."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from counterd.base.errors import CounterdError
from counterd.studies.explore import findings
from counterd.studies.explore.loop import Limits, Loop, Progress, Stop
from counterd.studies.explore.model import LEAST_POINTS, Model, Prediction
from counterd.studies.explore.replay import Replay
from counterd.studies.explore.sources import Command, Function
from counterd.studies.explore.space import Space
from counterd.studies.explore.study import Goal, Study
from counterd.studies.runner.executor import Executor
from counterd.studies.runner.experiment import Experiment

DEFAULT_BUDGET, MAX_BUDGET = 100, 20_000
MOST_CURVES, LEAST_IMPORTANCE = 8, 0.005
BEST_SHOWN = 5


@dataclass
class Exploration:
    """What a study's runs say. For an ask-and-tell study of your own: `Exploration(study)`."""

    study: Study
    response: str = "response"
    runs: int | None = None  # with repeats, more than the configurations
    resumed: int = 0  # runs that the file already held
    stopped: Stop | None = None

    @property
    def measured(self) -> int:
        return self.runs or sum(trial.state != "running" for trial in self.study.trials)

    @property
    def states(self) -> Counter[str]:
        return Counter(trial.state for trial in self.study.trials)

    @property
    def model(self) -> Model | None:
        return self.study.model() if len(self.study.fitted()) >= LEAST_POINTS else None

    @cached_property
    def importance(self) -> dict[str, float]:
        return findings.importance(self.model) if self.model else {}

    @cached_property
    def curves(self) -> list[findings.Curve]:
        names = [name for name, share in self.importance.items() if share >= LEAST_IMPORTANCE]
        return [findings.curve(self.study.model(), name) for name in names[:MOST_CURVES]]

    @cached_property
    def cliffs(self) -> list[findings.Cliff]:
        return [cliff for one in self.curves for cliff in findings.cliffs(self.study.model(), one)]

    @cached_property
    def bottlenecks(self) -> list[findings.Region]:
        return findings.regions(self.study.space, self.study.fitted())

    def predict(self, points: pd.DataFrame | Iterable[Mapping[str, Any]]) -> list[Prediction]:
        return self.study.model().predict(points)

    def plot(self) -> Any:
        """A matplotlib figure of what matters, the runs, and the model along each factor."""
        from counterd.studies.explore.view import draw

        return draw(self)

    def table(self) -> pd.DataFrame:
        """A row a configuration: the factors, then the response, empty where the run failed."""
        trials = self.study.trials
        table = pd.DataFrame([trial.configuration for trial in trials])
        name = self.response + "_" * (self.response in table.columns)
        return table.assign(**{name: [trial.value for trial in trials]})

    def to_dict(self) -> dict[str, Any]:
        return {
            "measured": self.measured,
            "resumed": self.resumed,
            "stopped": self.stopped,
            "response": self.response,
            "states": self.states,
            "error": self.model and self.model.error,
            "importance": self.importance,
            "cliffs": self.cliffs,
            "bottlenecks": self.bottlenecks,
            "best": self.study.best(BEST_SHOWN),
            "trials": self.study.trials,
        }


def explore_space(
    space: Space,
    source: Command | Callable[..., float | None] | None = None,
    *,
    budget: int | None = None,
    seconds: float | None = None,
    error: float | None = None,
    repeats: int = 1,
    sampler: str = "auto",
    goal: Goal = "model",
    seed: int = 0,
    path: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    progress: Progress = lambda done, total, note: None,
) -> Exploration:
    """Measure a command or a function over a space. A `Replay` is its own function.

    It stops after `budget` runs, after `seconds`, or once the mean relative error is surely under
    `error`, whichever comes first. With `path`, runs are kept there, and the same call resumes.
    """
    if budget is None:
        budget = MAX_BUDGET if seconds or error else DEFAULT_BUDGET * repeats
    if not 1 <= repeats <= budget <= MAX_BUDGET:
        raise CounterdError(
            f"the budget is {budget} runs, with {repeats} a configuration; "
            f"give 1 to {MAX_BUDGET:,} runs, and no more repeats than runs"
        )
    if source is None:
        if not isinstance(space, Replay):
            raise CounterdError("there is nothing to measure; give a command or a function")
        measure: Command | Function = Function(space, space.response)
    else:
        measure = source if isinstance(source, Command) else Function(source)
    study = Study(space, sampler=sampler, goal=goal, seed=seed)
    limits = Limits(budget - budget % repeats, repeats, seconds, error)
    with Experiment(path) as experiment:
        loop = Loop(study, measure, experiment, limits, progress)
        stopped = loop.run(executor or Executor())
    return Exploration(study, measure.response, loop.runs, loop.resumed, stopped)
