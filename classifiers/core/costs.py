"""What waiting for data and mispredicted branches cost, by a model fitted on twins.

A cause's score is a weighted sum of shares of samples. A table turns the score into what twins
with that score really lost. `benchmarks/twins/score.py` fits the parameters that ship.
"""

import json
import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

PARAMETERS = Path(__file__).with_name("cost_model.json")
VERSION = 1  # raise it when a symptom changes its meaning
LIMITING = 0.35  # a cause that costs this share limits the job
_FITTED_ON_SAMPLES = 300  # the table already holds the noise of so many
_FOREIGN_ERROR = 0.1  # of a score, allowed for on a processor that was not measured
_OF_ONE_MAKER = 0.25  # the model of Zen 5 does nearly as well on Zen 3


class Cost(NamedTuple):
    """A share of CPU time, and the range that holds the true one nine times in ten."""

    share: float
    low: float
    high: float


class Costs(NamedTuple):
    """The two do not add up."""

    data: Cost | None = None
    branch: Cost | None = None


class Outcome(NamedTuple):
    """Of the twins with about this score, each judged without its family."""

    score: float
    share: float
    low: float
    high: float
    limits: float  # the probability that it costs `LIMITING` or more


class Estimator(NamedTuple):
    weights: Mapping[str, float]
    outcomes: Sequence[Outcome]

    def score(self, symptoms: Mapping[str, float]) -> float:
        return sum(weight * symptoms.get(name, 0.0) for name, weight in self.weights.items())

    def outcome(self, score: float) -> Outcome:
        marks = [row.score for row in self.outcomes]
        upper = min(max(bisect_left(marks, score), 1), len(marks) - 1)
        along = (score - marks[upper - 1]) / (marks[upper] - marks[upper - 1] or 1)
        along = min(1.0, max(0.0, along))
        pairs = zip(self.outcomes[upper - 1], self.outcomes[upper], strict=True)
        return Outcome(*(min(1.0, max(0.0, a + along * (b - a))) for a, b in pairs))


class CostModel(NamedTuple):
    version: int
    processor: str  # its maker and family, as `kind_of_processor` gives them
    twins: int
    data: Estimator
    branch: Estimator
    strangeness: float = 0.0  # of the processor that it is applied to, from 0 to 1

    def applied_to(self, model: str) -> "CostModel":
        kind = kind_of_processor(model)
        is_akin = kind.partition("-")[0] == self.processor.partition("-")[0]
        return self._replace(
            strangeness=(_OF_ONE_MAKER if is_akin else 1.0) * (kind != self.processor)
        )

    def estimate(self, cause: Estimator, symptoms: Mapping[str, float], samples: int) -> Outcome:
        """Few samples and a foreign processor widen the range."""
        score = min(1.0, max(0.0, cause.score(symptoms)))
        variance = score * (1 - score) * max(0.0, 1 / samples - 1 / _FITTED_ON_SAMPLES)
        error = math.sqrt(variance + (self.strangeness * _FOREIGN_ERROR) ** 2)
        under, middle, over = (cause.outcome(score + way * error) for way in (-1, 0, 1))
        return middle._replace(
            low=min(under.low, middle.share),
            high=max(over.high, middle.share),
            limits=(under.limits + over.limits) / 2,
        )

    @property
    def is_usable(self) -> bool:
        """A model from a file may be of another version of counterd, or damaged."""
        tables = self.data.outcomes, self.branch.outcomes
        return self.version == VERSION and all(len(table) > 1 for table in tables)


def kind_of_processor(model: str) -> str:
    """Intel's cores have all been of family 6 for decades, so there the model's number counts."""
    return "-".join(model.split("-")[: 3 if model.startswith("GenuineIntel") else 2])


@cache
def shipped() -> CostModel:
    found = json.loads(PARAMETERS.read_bytes())
    data, branch = (
        Estimator(found[cause]["weights"], [Outcome(**row) for row in found[cause]["outcomes"]])
        for cause in Costs._fields
    )
    return CostModel(found["version"], found["processor"], found["twins"], data, branch)
