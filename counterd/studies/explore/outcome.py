"""What the runs of a study say: what matters, cliffs, bottlenecks and predictions."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from counterd.studies.explore import findings
from counterd.studies.explore.loop import Stop
from counterd.studies.explore.model import LEAST_POINTS, Model, Prediction
from counterd.studies.explore.space import Configuration
from counterd.studies.explore.study import Study

MOST_CURVES, LEAST_IMPORTANCE = 8, 0.005
BEST_SHOWN = 5


@dataclass
class Outcome:
    """What a study's runs say."""

    study: Study
    response: str = "response"
    runs: int | None = None  # with repeats, more than the configurations
    resumed: int = 0  # runs that the file already held
    stopped: Stop | None = None
    notes: Sequence[str] = ()

    @property
    def measured(self) -> int:
        return self.runs or sum(trial.state != "running" for trial in self.study.trials)

    @property
    def states(self) -> Counter[str]:
        return Counter(trial.state for trial in self.study.trials)

    @property
    def model(self) -> Model | None:
        return self.study.model() if len(self.study.fitted()) >= LEAST_POINTS else None

    @property
    def explains_nothing(self) -> bool:
        """Whether the model is no better than the mean."""
        return not self.model or self.model.explains_nothing

    @cached_property
    def importance(self) -> dict[str, float]:
        if self.model and self.explains_nothing:
            return dict.fromkeys(self.study.space.names, 0.0)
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

    def predict_or_unknown(self, points: pd.DataFrame) -> list[tuple[Configuration, Prediction]]:
        """Each row's configuration and its prediction, which is NaN while there is no model."""
        space = self.study.space
        configurations = list(map(space.configuration, space.points(points)))
        unknown = [Prediction(math.nan, math.nan, math.nan)] * len(configurations)
        predictions = self.predict(points) if self.model else unknown
        return list(zip(configurations, predictions, strict=True))

    def table(self) -> pd.DataFrame:
        """A row a configuration: the factors, then the response, empty where the run failed."""
        trials = self.study.trials
        table = pd.DataFrame([trial.configuration for trial in trials])
        name = f"{self.response}_" if self.response in table.columns else self.response
        return table.assign(**{name: [trial.value for trial in trials]})

    def to_dict(self) -> dict[str, Any]:
        return {
            "measured": self.measured,
            "resumed": self.resumed,
            "stopped": self.stopped,
            "response": self.response,
            "states": self.states,
            "error": self.model and self.model.error,
            "explains_nothing": self.explains_nothing,
            "importance": self.importance,
            "cliffs": self.cliffs,
            "bottlenecks": self.bottlenecks,
            "best": self.study.best(BEST_SHOWN),
            "trials": self.study.trials,
            "notes": self.notes,
        }
