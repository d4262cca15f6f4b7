"""What a sampler is given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from counterd.studies.explore.space import Space
from counterd.studies.factors import Floats


@dataclass(frozen=True)
class History:
    space: Space
    points: Floats  # all that were handed out
    values: Floats  # NaN where the run failed or is still going
    failed: NDArray[np.bool_]
    sign: int = 1  # -1 when higher is better

    @cached_property
    def measured(self) -> tuple[Floats, Floats]:
        known = np.isfinite(self.values)
        return self.points[known], self.values[known]

    def with_running(self, points: Floats) -> "History":
        values = np.append(self.values, np.full(len(points), np.nan))
        failed = np.append(self.failed, np.zeros(len(points), bool))
        return History(self.space, np.vstack([self.points, points]), values, failed, self.sign)

    def candidates(self, rng: np.random.Generator, count: int) -> Floats:
        return self.space.draw(rng, count, self.points)

    def success(self, rng: np.random.Generator, points: Floats) -> Floats:
        """The chance that a run at each point gives a value."""
        ended = self.failed | np.isfinite(self.values)
        if not self.failed.any() or self.failed[ended].all():
            return np.ones(len(points))
        from sklearn.ensemble import ExtraTreesRegressor

        trees = ExtraTreesRegressor(30, min_samples_leaf=2, random_state=seed_from(rng))
        trees.fit(self.space.positions(self.points[ended]), ~self.failed[ended])
        return np.asarray(trees.predict(self.space.positions(points)))


def seed_from(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))
