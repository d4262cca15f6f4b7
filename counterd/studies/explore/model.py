"""The surrogate: predictions with intervals, and its own error, with no test set.

Five Gaussian processes are averaged, each tuned without a fifth of the runs, and blended with
extra trees. Every run is thus predicted by a process that was neither tuned on it nor told of it,
and those misses set the blend, the intervals and the error.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor

from counterd.studies.explore.features import features_of
from counterd.studies.explore.process import MOST_HELD, Process, one_thread, tune
from counterd.studies.explore.scale import choose_scale
from counterd.studies.explore.space import Space
from counterd.studies.factors import Floats

LEAST_POINTS = 3
FOLDS = 5
TUNING_STEPS = 100
COVERAGE = 0.9
# A sampler seeks out the hard places, so its misses say little about the space as a whole.
CHOSEN_WEIGHT = 0.05
_REFERENCE_POINTS = 1000
_CHUNK = 500
# On noise, the share of the variance that is explained stays under this over the number of runs.
_LUCK = 9
_PLAINLY_EXPLAINED = 0.6


@dataclass(frozen=True)
class Prediction:
    """`low` and `high` bound 90% of the runs that this configuration would give."""

    value: float
    low: float
    high: float
    outside: bool = False  # of the space: the model has seen nothing like it


@dataclass(frozen=True)
class Error:
    """Estimates of the error on configurations drawn at random from the whole space."""

    relative: float  # the mean; of a response that can be zero or less, over its mean size
    low: float
    high: float
    rmse: float


class Model:
    def __init__(
        self, space: Space, points: Floats, values: Floats, blind: NDArray[np.bool_]
    ) -> None:
        """`blind` marks the points that were chosen without a look at any result."""
        self.space = space
        rng = np.random.default_rng(0)
        order = rng.permutation(len(values))
        self._features = features_of(space)
        with one_thread():
            self.scale = choose_scale(space, points, values)
            x, y = self._features(points[order]), self.scale.forward(values[order])
            misses, deviations = self._fit(rng, x, y)
        scored = np.isfinite(misses)
        self.explains_nothing = not _beats_the_mean(y[scored], misses[scored])
        scores = (misses / deviations)[scored]
        weights = np.where(blind[order], 1.0, CHOSEN_WEIGHT)[scored]
        weights /= weights.sum()
        self._reach = _conformal_bound(np.abs(scores), weights)
        self.reference = space.draw(rng, _REFERENCE_POINTS)
        self.error = self._estimate_error(scores, weights, np.nanmax(np.abs(misses)), values.min())

    def predict(
        self, configurations: pd.DataFrame | Iterable[Mapping[str, Any]]
    ) -> list[Prediction]:
        points = self.space.points(configurations)
        if not len(points):
            return []
        mean, deviation = self._spread(points)
        bands = [self.scale.back(mean + side * self._reach * deviation) for side in (0, -1, 1)]
        outside = ~self.space.within(points)
        return list(map(Prediction, *(column.tolist() for column in (*bands, outside))))

    def scaled(self, points: Floats) -> Floats:
        """The prediction on the model's own scale. It is quicker, having no interval."""
        with one_thread():
            parts = [
                self._blend(x, np.mean([process.mean(x) for process in self._processes], axis=0))
                for x in self._chunks(points)
            ]
        return np.concatenate(parts)

    def _fit(self, rng: np.random.Generator, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Fit all parts. For each point: its held-out miss, and the deviation expected of that."""
        self._processes: list[Process] = []
        mean, variance, by_trees = np.full((3, len(y)), np.nan)
        folds, plain = np.arange(len(y)) % FOLDS, x[:, self._features.for_trees]
        for fold in np.unique(folds):
            rows, held = rng.permutation(len(y)), folds == fold
            rest, rows = rows[~held[rows]], rows[:MOST_HELD]
            kernel = tune(self._features, x[rest], y[rest], TUNING_STEPS)[0]
            self._processes.append(Process(kernel, x[rows], y[rows]))
            left_out = np.array(self._processes[-1].left_out())
            mean[rows[held[rows]]], variance[rows[held[rows]]] = left_out[:, held[rows]]
            by_trees[held] = _forest(20).fit(plain[rest], y[rest]).predict(plain[held])
        shares = np.linspace(0, 1, 11)[:, None]
        misses = y - (1 - shares) * mean - shares * by_trees
        best = np.nanmean(np.abs(misses), axis=1).argmin()
        self.tree_share = float(shares[best, 0])
        self._trees = _forest(60).fit(plain, y) if self.tree_share else None
        return misses[best], np.sqrt(variance)

    def _chunks(self, points: Floats) -> Iterator[Floats]:
        return (self._features(points[at : at + _CHUNK]) for at in range(0, len(points), _CHUNK))

    def _blend(self, x: Floats, mean: Floats) -> Floats:
        if self._trees is None:
            return mean
        by_trees = self._trees.predict(x[:, self._features.for_trees])
        return np.asarray(mean + self.tree_share * (by_trees - mean))

    def _spread(self, points: Floats) -> tuple[Floats, Floats]:
        def member(process: Process, x: Floats) -> tuple[Floats, Floats]:
            mean, variance, _ = process.explain(x)
            return mean, np.sqrt(variance + process.kernel.noise(x))

        means, deviations = [], []
        with one_thread():
            for x in self._chunks(points):
                mean, deviation = np.mean([member(one, x) for one in self._processes], axis=0)
                means.append(self._blend(x, mean))
                deviations.append(deviation)
        return np.concatenate(means), np.concatenate(deviations)

    def _estimate_error(self, scores: Floats, weights: Floats, worst: float, least: float) -> Error:
        """Replay each held-out miss over the whole space, at the deviation expected there."""
        mean, deviation = self._spread(self.reference)
        predicted = self.scale.back(mean)
        relative, squares = np.empty((2, len(scores)))
        for index, score in enumerate(scores):
            truth = self.scale.back(mean + np.clip(score * deviation, -worst, worst))
            size = np.maximum(truth, least) if least > 0 else np.abs(truth).mean() + 1e-300
            relative[index] = np.mean(np.abs(truth - predicted) / size)
            squares[index] = np.mean((truth - predicted) ** 2)
        estimate = float(weights @ relative)
        doubt = np.sqrt(weights**2 @ (relative - estimate) ** 2) / (estimate or 1)
        margin = float(np.exp(1.645 * doubt))
        rmse = float(np.sqrt(weights @ squares))
        return Error(estimate, estimate / margin, estimate * margin, rmse)


def _beats_the_mean(y: Floats, misses: Floats) -> bool:
    """Whether the held-out predictions are closer than the mean, by more than luck."""
    if not np.ptp(y):
        return False
    explained = 1 - np.mean(misses**2) / (np.var(y) * (len(y) / (len(y) - 1)) ** 2)
    return bool(explained > min(_LUCK / len(y), _PLAINLY_EXPLAINED))


def _forest(trees: int) -> Any:
    return ExtraTreesRegressor(trees, max_features=0.7, random_state=0)


def _conformal_bound(scores: Floats, weights: Floats) -> float:
    """The score that a fresh point stays under, `COVERAGE` of the time."""
    order = np.argsort(scores)
    most = 1 / (1 + weights @ weights)  # the largest of n scores bounds n fresh ones in n + 1
    if most < COVERAGE:
        return float(max(scores.max(), 1.645) * COVERAGE / most)
    # These are single processes' errors. Their average errs less, so no margin is added.
    return float(np.interp(COVERAGE, np.cumsum(weights[order]), scores[order]))
