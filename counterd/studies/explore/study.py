"""Ask for configurations, and tell what they measured."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from counterd.base.errors import CounterdError
from counterd.studies.explore.model import LEAST_POINTS, Model
from counterd.studies.explore.process import one_thread
from counterd.studies.explore.samplers.catalogue import SAMPLERS, SEARCH
from counterd.studies.explore.samplers.history import History
from counterd.studies.explore.space import Configuration, Space
from counterd.studies.factors import Floats

Goal = Literal["model", "minimize", "maximize"]
State = Literal["running", "ok", "noisy", "failed", "timeout"]
LARGEST_BATCH = 500
LARGEST_VALUE = 1e100  # so that squares stay finite
LEAST_TO_ADAPT = 8


@dataclass
class Trial:
    configuration: Configuration
    state: State = "running"
    value: float = math.nan
    label: str | None = None  # what limited the run, if it was recorded
    problem: str | None = None
    blind: bool = False  # chosen without a look at any result, so a fair test of the model


class Study:
    """Chooses configurations for a loop of your own.

    A batch depends only on the seed and on what was told before it was asked for, so the same
    answers give the same configurations.
    """

    def __init__(
        self, space: Space, *, sampler: str = "auto", goal: Goal = "model", seed: int = 0
    ) -> None:
        if sampler not in SAMPLERS:
            raise CounterdError(
                f"there is no sampler {sampler!r}; use one of {', '.join(SAMPLERS)}"
            )
        if goal not in ("model", "minimize", "maximize"):
            raise CounterdError(f"the goal is {goal!r}; make it model, minimize or maximize")
        if seed < 0:
            raise CounterdError(f"the seed is {seed}; make it 0 or more")
        self.space, self.goal, self.seed = space, goal, seed
        self.sampler = SEARCH if sampler == "auto" and goal != "model" else SAMPLERS[sampler]
        self.sign = -1 if goal == "maximize" else 1
        self._trials: dict[tuple[float, ...], Trial] = {}
        self._planned: dict[tuple[float, ...], bool] = {}  # in order; whether each is blind
        self._model: Model | None = None

    @property
    def trials(self) -> list[Trial]:
        """In the order in which they were asked for."""
        return list(self._trials.values())

    @property
    def batch_size(self) -> int:
        """How many configurations the sampler would choose before it looks at results again."""
        if not self._trials:
            return self.sampler.first_batch
        grown = int(self.sampler.growth * len(self._trials))
        return min(max(self.sampler.least_batch, grown), LARGEST_BATCH)

    def ask(self) -> Configuration | None:
        """The next configuration to measure, or None when every one has been handed out."""
        if not self._planned:
            self._plan(self.batch_size)
        return next(iter(self.ask_many(1)), None)

    def ask_many(self, count: int) -> list[Configuration]:
        """Configurations to measure side by side. Fewer if the space runs out."""
        asked: list[Configuration] = []
        while len(asked) < count and (self._planned or self._plan(count - len(asked))):
            asked.append(dict(self._trial(next(iter(self._planned))).configuration))
        return asked

    def tell(
        self, configuration: Mapping[str, Any], value: float | None, *, noisy: bool = False
    ) -> Trial:
        """Report a measurement, asked for or not. None or NaN is a failed run.

        A noisy value guides the sampler, and stays out of the model.
        """
        try:
            number = math.nan if value is None else float(value)
        except (TypeError, ValueError):
            raise CounterdError(f"the response is {value!r}; give a number, or None") from None
        trial = self.trial(configuration)
        if abs(number) < LARGEST_VALUE:
            trial.state, trial.value = "noisy" if noisy else "ok", number
        else:
            trial.state, trial.value = "failed", math.nan
        self._model = None
        return trial

    def trial(self, configuration: Mapping[str, Any]) -> Trial:
        return self._trial(self.space.point(configuration))

    def withdraw(self, configuration: Mapping[str, Any]) -> None:
        """Give back a configuration that will not be measured."""
        self._trials.pop(self.space.point(configuration), None)

    def fitted(self) -> list[Trial]:
        """The trials that the model rests on. Noisy ones count only if most are noisy."""
        clean = [trial for trial in self.trials if trial.state == "ok"]
        measured = [trial for trial in self.trials if trial.state in ("ok", "noisy")]
        return clean if 2 * len(clean) >= len(measured) else measured

    def best(self, count: int = 1) -> list[Trial]:
        return sorted(self.fitted(), key=lambda trial: self.sign * trial.value)[:count]

    def model(self) -> Model:
        if self._model is None:
            trials = self.fitted()
            if len(trials) < LEAST_POINTS:
                raise CounterdError(
                    f"{len(trials)} runs gave a value; a model needs {LEAST_POINTS}"
                )
            points = np.array([self.space.point(trial.configuration) for trial in trials])
            values = np.array([trial.value for trial in trials])
            chosen_blind = np.array([trial.blind for trial in trials])
            self._model = Model(self.space, points, values, chosen_blind)
        return self._model

    def history(self) -> History:
        points: Floats = np.array(list(self._trials)).reshape(-1, len(self.space.factors))
        values = np.array([trial.value for trial in self.trials])
        failed = np.array([trial.state in ("failed", "timeout") for trial in self.trials], bool)
        return History(self.space, points, values, failed, self.sign)

    def _plan(self, count: int) -> bool:
        history = self.history()
        rng = np.random.default_rng([self.seed, len(self._trials)])
        sampler = self.sampler
        if sampler.adaptive:
            # A whole batch even for the last few, so that a larger budget continues a smaller one.
            count = min(max(count, self.batch_size), LARGEST_BATCH)
            values = history.measured[1]
            if len(values) < LEAST_TO_ADAPT or not np.ptp(values):
                sampler = SAMPLERS["latin"]
        checks = history.candidates(rng, round(count * sampler.blind_share))
        with one_thread():
            chosen = sampler.load()(history.with_running(checks), rng, count - len(checks))
        places = np.linspace(0, len(chosen), len(checks) + 2)[1:-1].astype(int)
        points = np.insert(chosen, places, checks, axis=0).tolist()
        is_blind = np.insert(np.full(len(chosen), not sampler.adaptive), places, True).tolist()
        self._planned = dict(zip(map(tuple, points), is_blind, strict=True))
        if not self._planned and not self._trials:
            raise CounterdError(
                "no random configuration met the constraints; loosen them, or narrow the ranges"
            )
        return bool(self._planned)

    def _trial(self, point: tuple[float, ...]) -> Trial:
        if point not in self._trials:
            configuration = self.space.configuration(np.array(point))
            self._trials[point] = Trial(configuration, blind=self._planned.pop(point, False))
        return self._trials[point]
