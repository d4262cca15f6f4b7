"""The scale on which a response is modelled."""

import functools
from dataclasses import dataclass

import numpy as np

from counterd.studies.explore.features import features_of
from counterd.studies.explore.process import tune
from counterd.studies.explore.space import Space
from counterd.studies.factors import Floats

_COMPARED_POINTS, _COMPARED_STEPS = 128, 25
_LOG_PREFERENCE = 0.3  # in log likelihood a point: most errors of timing are relative


@dataclass(frozen=True)
class Scale:
    log: bool
    centre: float
    spread: float
    floor: float  # predictions of a response that is never negative stay above this

    @classmethod
    def of(cls, values: Floats, log: bool) -> "Scale":
        scaled = np.log(values) if log else values
        floor = values.min() / 10 if values.min() >= 0 else -np.inf
        spread = max(scaled.std(), 1e-12 * (abs(scaled.mean()) + log)) or 1e-12
        return cls(log, scaled.mean(), spread, 0.0 if log else floor)

    def forward(self, values: Floats) -> Floats:
        return ((np.log(values) if self.log else values) - self.centre) / self.spread

    def back(self, y: Floats) -> Floats:
        scaled = self.centre + self.spread * y
        return np.exp(np.minimum(scaled, 700)) if self.log else np.maximum(scaled, self.floor)


def choose_scale(space: Space, points: Floats, values: Floats) -> Scale:
    """Logarithmic, unless the response is not positive or is clearly likelier as it is."""
    # Only a power of two of the first points is compared, so that most batches reuse the answer.
    count = min(2 ** (len(values).bit_length() - 1), _COMPARED_POINTS)
    first = points[:count].tobytes(), values[:count].tobytes()
    return Scale.of(values, log=bool(values.min() > 0) and _prefers_log(space, *first))


@functools.lru_cache(maxsize=4)
def _prefers_log(space: Space, point_bytes: bytes, value_bytes: bytes) -> bool:
    features, values = features_of(space), np.frombuffer(value_bytes)
    x = features(np.frombuffer(point_bytes).reshape(len(values), -1))

    def loss(log: bool) -> float:
        scale = Scale.of(values, log)
        fit = tune(features, x, scale.forward(values), _COMPARED_STEPS)[1] / len(values)
        return float(fit + np.log(scale.spread) + log * np.log(values).mean())

    return loss(True) <= loss(False) + _LOG_PREFERENCE
