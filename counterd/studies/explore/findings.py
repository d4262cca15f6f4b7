"""What a model and its runs say: the factors that matter, cliffs, and where the limit changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from counterd.studies.explore.model import Model
from counterd.studies.explore.space import Space
from counterd.studies.explore.study import Trial
from counterd.studies.factors import Categorical, Floats, Value, as_text

CURVE_POINTS, CURVE_CONTEXTS = 48, 40
PAIRS_IN_ALL = 4000
LEAST_CLIFF = 1.2  # as a ratio
LEAST_PLAIN_CLIFF = 0.5  # in standard deviations of a response that has no ratios
STEEPER = 3  # than the steps on both sides
STEEPER_AT_END = 10  # than the step on its one side
NARROW = 10  # the curve is at least so many times as wide as a cliff
FEWEST_CLIFF_POINTS = 4
NO_VARIATION = 1e-9


@dataclass(frozen=True)
class Curve:
    """The typical response along one factor, the others being averaged out."""

    factor: str
    codes: Floats
    response: Floats


@dataclass(frozen=True)
class Cliff:
    factor: str
    start: Value
    end: Value
    before: float
    after: float


@dataclass(frozen=True)
class Region:
    where: str
    label: str
    runs: int
    share: float  # of those runs, the ones with this label


def importance(model: Model) -> dict[str, float]:
    """Each factor's share of the variation, with its interactions (Jansen's total effect)."""
    space, rng = model.space, np.random.default_rng(0)
    count = max(PAIRS_IN_ALL // len(space.factors), 100)
    base = model.reference[rng.integers(len(model.reference), size=count)]
    level, effects = model.scaled(base), {}
    for index, name in enumerate(space.names):
        moved = base.copy()
        moved[:, index] = rng.choice(model.reference[:, index], count)
        valid = space.valid(moved)
        # A factor that constraints tie to another, as in a one-hot table, cannot move alone.
        counted = valid if (valid & (moved != base)[:, index]).any() else slice(None)
        effects[name] = float(np.mean((model.scaled(moved) - level)[counted] ** 2))
    total = sum(effects.values())
    ranked = sorted(effects, key=lambda name: -effects[name])
    return {name: effects[name] / total if total > NO_VARIATION else 0.0 for name in ranked}


def curve(model: Model, name: str) -> Curve:
    space, rng = model.space, np.random.default_rng(0)
    index = space.names.index(name)
    factor, contexts = space.factors[index], model.reference[:CURVE_CONTEXTS]
    if factor.count <= CURVE_POINTS:
        codes = factor.grid(CURVE_POINTS)
        values = np.repeat(codes, len(contexts))
    else:  # each point stands for a stretch, or one aligned value would pass for a cliff
        cells = np.arange(CURVE_POINTS)[:, None]
        codes = factor.at((cells[:, 0] + 0.5) / CURVE_POINTS)
        values = factor.at((cells + rng.random(len(contexts))).ravel() / CURVE_POINTS)
    points = np.tile(contexts, (len(codes), 1))
    points[:, index] = values
    means = model.scaled(points).reshape(len(codes), -1).mean(axis=1)
    codes, cell = np.unique(codes, return_inverse=True)
    means = np.bincount(cell, means) / np.bincount(cell)
    reached = model.reference[:, index]
    seen = (codes >= reached.min()) & (codes <= reached.max()) | (not space.constraints)
    return Curve(name, codes[seen], model.scale.back(means[seen]))


def cliffs(model: Model, along: Curve) -> Iterator[Cliff]:
    """Large steps that stand out from the slope around them, and that last."""
    factor = model.space.factors[model.space.names.index(along.factor)]
    if isinstance(factor, Categorical) or len(along.codes) < FEWEST_CLIFF_POINTS:
        return
    if along.response.min() > 0 and model.scale.floor >= 0:
        level, least = np.log(along.response), np.log(LEAST_CLIFF)
    else:
        level, least = along.response, LEAST_PLAIN_CLIFF * model.scale.spread
    steps = np.diff(level)
    used = np.zeros(len(steps), bool)
    for peak in np.argsort(-np.abs(steps)):
        rise = steps * np.sign(steps[peak])
        first = last = int(peak)
        while first > 0 and rise[first - 1] > rise[peak] / STEEPER:
            first -= 1
        while last < len(steps) - 1 and rise[last + 1] > rise[peak] / STEEPER:
            last += 1
        span = slice(first, last + 1)
        sides = [side for side in (steps[:first][-2:], steps[last + 1 :][:2]) if len(side)]
        is_narrow = last - first < max(len(steps) // NARROW, 1) and not used[span].any()
        used[span] = True
        # At an end of the range, the foot of a power law looks just the same.
        is_inside = len(sides) == 2 or (
            bool(sides) and abs(sides[0][0]) < rise[peak] / STEEPER_AT_END
        )
        if (
            is_narrow
            and is_inside
            and rise[span].sum() >= least
            and all(rise[peak] >= STEEPER * np.abs(side).mean() for side in sides)
        ):
            ends = [factor.value(along.codes[end]) for end in (first, last + 1)]
            yield Cliff(factor.name, ends[0], ends[1], *along.response[[first, last + 1]].tolist())


def regions(space: Space, trials: Sequence[Trial]) -> list[Region]:
    """Parts of the space by what limits their runs, from a small tree over the labels."""
    labelled = [trial for trial in trials if trial.label]
    if all(trial.label == "unknown" for trial in labelled):
        return []
    points = space.points([trial.configuration for trial in labelled])
    columns, tests = [], []
    for factor, codes in zip(space.factors, points.T, strict=True):
        for code in np.unique(codes) if isinstance(factor, Categorical) else [None]:
            columns.append(codes if code is None else codes == code)
            tests.append((factor, code))
    x = np.column_stack(columns)
    labels = np.array([trial.label for trial in labelled])
    fitted = DecisionTreeClassifier(max_depth=3, min_samples_leaf=4, ccp_alpha=0.02, random_state=0)
    tree: Any = fitted.fit(x, labels).tree_

    def walk(node: int, rows: NDArray[np.bool_], conditions: dict[object, str]) -> list[Region]:
        names, counts = np.unique(labels[rows], return_counts=True)
        share, where = (
            counts.max() / counts.sum(),
            " and ".join(conditions.values()) or "everywhere",
        )
        whole = [Region(where, str(names[counts.argmax()]), int(counts.sum()), share)]
        if tree.children_left[node] < 0:
            return whole
        factor, code = tests[tree.feature[node]]
        column = x[:, tree.feature[node]]
        below = column <= tree.threshold[node]
        value = as_text(factor.value(column[rows & below].max() if code is None else code))
        signs = ("<=", ">") if code is None else ("!=", "==")
        # A later bound on the same side is the tighter one, and replaces the earlier.
        left, right = (
            {**conditions, (factor.name, code, sign): f"{factor.name} {sign} {value}"}
            for sign in signs
        )
        parts = walk(tree.children_left[node], rows & below, left)
        parts += walk(tree.children_right[node], rows & ~below, right)
        return parts if len({part.label for part in parts}) > 1 else whole

    return walk(0, np.ones(len(x), bool), {})
