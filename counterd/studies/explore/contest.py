"""Samplers side by side on a replayed table, with their learning curves, as in ASK's paper."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from counterd.base.errors import CounterdError
from counterd.classifiers.ratios import Mean, beyond_noise, ratio
from counterd.studies.explore.loop import Progress
from counterd.studies.explore.model import LEAST_POINTS
from counterd.studies.explore.replay import Replay
from counterd.studies.explore.samplers.catalogue import SAMPLERS
from counterd.studies.explore.study import Goal, Study
from counterd.studies.factors import Floats

DEFAULT_BUDGET, DEFAULT_SEEDS = 200, 3
BASELINE = "random"
_FEWEST_ROWS = 25
_TESTED_PART, _MOST_TESTED = 5, 1000
_STAGES = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # of the budget
_LEAST_LEAD = 0.9  # a score over the baseline's
_NO_BETTER_THAN_MEAN = 0.95


class Point(NamedTuple):
    """The mean score over the seeds, and its range."""

    runs: int
    score: float
    low: float
    high: float


class LearningCurve(NamedTuple):
    sampler: str
    points: list[Point]
    beats_random: bool  # at the last point, beyond the differences between seeds


@dataclass(frozen=True)
class Contest:
    """A score is the mean relative error on rows that no sampler saw.

    In a search, it is the share by which the best run found misses the table's best.
    """

    response: str
    goal: Goal
    seeds: int
    tested: int  # rows; 0 in a search
    samplers: list[LearningCurve]  # the best first
    error_of_mean: float | None  # of predicting one value everywhere
    explains_nothing: bool


def compare_samplers(
    table: Replay,
    samplers: Sequence[str] = (),
    *,
    budget: int | None = None,
    seeds: int = DEFAULT_SEEDS,
    goal: Goal = "model",
    seed: int = 0,
    progress: Progress = lambda done, total, note: None,
) -> Contest:
    """Give each sampler (all, if none is named) the same budget, once for each seed."""
    measured = np.flatnonzero(np.isfinite(table.values))
    budget = DEFAULT_BUDGET if budget is None else budget
    if len(measured) < _FEWEST_ROWS or budget < _FEWEST_ROWS // 2 or seeds < 1 or seed < 0:
        raise CounterdError(
            f"comparing samplers needs {_FEWEST_ROWS} rows with a response (there are "
            f"{len(measured):,}), a budget of {_FEWEST_ROWS // 2} or more, and seeds from 0 on"
        )
    count = min(len(measured) // _TESTED_PART, _MOST_TESTED) if goal == "model" else 0
    tested = np.random.default_rng(seed).permutation(measured)[:count]
    space, test = table.without(tested), _Test(table.rows[tested], table.values[tested])
    budget = min(budget, int(space.size))
    stages = sorted({max(round(share * budget), LEAST_POINTS) for share in _STAGES})
    names = list(dict.fromkeys([*(samplers or SAMPLERS), BASELINE]))
    scores = np.empty((len(names), seeds, len(stages)))
    for done, (row, turn) in enumerate(np.ndindex(len(names), seeds)):
        progress(done, len(names) * seeds, names[row])
        study = Study(space, sampler=names[row], goal=goal, seed=seed + turn)
        scores[row, turn] = [
            test.error_of(grown) if count else _regret(grown, space)
            for grown in _grow(study, space, stages)
        ]
    curves = _curves(names, stages, scores)
    plain = test.error(_best_constants(space.values)).min() if count else None
    is_flat = plain is not None and curves[0].points[-1].score >= _NO_BETTER_THAN_MEAN * plain
    if is_flat:
        curves = [curve._replace(beats_random=False) for curve in curves]
    return Contest(table.response, goal, seeds, count, curves, plain, bool(is_flat))


class _Test(NamedTuple):
    points: Floats
    values: Floats

    def error(self, predicted: Floats) -> Floats:
        size = self.values if self.values.min() > 0 else np.abs(self.values).mean() or 1.0
        return np.asarray((np.abs(predicted - self.values) / size).mean(axis=-1))

    def error_of(self, study: Study) -> float:
        if len(study.fitted()) < LEAST_POINTS:
            return np.nan
        model = study.model()
        return float(self.error(model.scale.back(model.scaled(self.points))))


def _best_constants(values: Floats) -> Floats:
    return np.asarray(np.nanquantile(values, np.linspace(0.1, 0.9, 9)))[:, None]


def _grow(study: Study, space: Replay, stages: Sequence[int]) -> Iterator[Study]:
    """The study at each number of runs. A batch is still chosen whole, before its results."""
    for runs in stages:
        while len(study.trials) < runs and (configuration := study.ask()) is not None:
            study.tell(configuration, space.lookup(configuration))
        yield study


def _regret(study: Study, space: Replay) -> float:
    best = study.sign * float(np.nanmin(study.sign * space.values))
    found = study.best()
    return abs(found[0].value - best) / (abs(best) or 1) if found else np.nan


def _curves(names: Sequence[str], stages: Sequence[int], scores: Floats) -> list[LearningCurve]:
    finals = [Mean.of(np.nan_to_num(own[:, -1]).tolist()) for own in scores]
    ratios = [ratio(finals[names.index(BASELINE)], final) for final in finals]
    curves = [
        LearningCurve(
            name,
            list(map(Point, stages, *(f(own, axis=0).tolist() for f in (np.mean, np.min, np.max)))),
            bool(is_real) and (against.value or 1) < _LEAST_LEAD,
        )
        for name, own, against, is_real in zip(
            names, scores, ratios, beyond_noise(ratios), strict=True
        )
    ]
    return sorted(curves, key=lambda curve: [point.score for point in curve.points[::-1]])
