"""A whole exploration, and what it found."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from counterd.base.errors import CounterdError
from counterd.studies.explore.loop import Limits, Loop, Progress
from counterd.studies.explore.outcome import Outcome
from counterd.studies.explore.replay import Replay
from counterd.studies.explore.sources import Command, Function
from counterd.studies.explore.space import Space
from counterd.studies.explore.study import Goal, Study
from counterd.studies.explore.view import draw
from counterd.studies.runner.executor import Executor
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.functions import function_stamp

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_BUDGET, MAX_BUDGET = 100, 20_000


class Exploration(Outcome):
    """What a study's runs say. For an ask-and-tell study of your own: `Exploration(study)`."""

    def plot(self) -> "Figure":
        """A matplotlib figure of what matters, the runs, and the model along each factor."""
        return draw(self)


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
    stamps = None
    if source is None:
        if not isinstance(space, Replay):
            raise CounterdError("there is nothing to measure; give a command or a function")
        measure: Command | Function = Function(space, space.response)
    elif isinstance(source, Command):
        measure = source
    else:
        if path and not isinstance(source, Replay):
            stamps = {"<function>": function_stamp(source)}
        measure = Function(source, stamps=stamps)
    study = Study(space, sampler=sampler, goal=goal, seed=seed)
    limits = Limits(budget - budget % repeats, repeats, seconds, error)
    inputs = measure.files(space) if isinstance(measure, Command) else []
    with Experiment(path, inputs=inputs, stamps=stamps) as experiment:
        loop = Loop(study, measure, experiment, limits, progress)
        stopped = loop.run(executor or Executor())
    notes = experiment.notes() + (space.notes if isinstance(space, Replay) else [])
    return Exploration(study, measure.response, loop.runs, loop.resumed, stopped, notes)
