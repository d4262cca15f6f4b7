"""Whether the models miss something: patterns in their errors, and jumps in the measurements."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from counterd.studies.scaling.law import Law
from counterd.studies.scaling.points import Points
from counterd.studies.scaling.segments import Break

SIGNIFICANT = 0.01
ENOUGH_FREEDOM = 8  # with fewer spare points, a pattern in the errors cannot be seen
CHANCE_OF_A_LAW = 0.005  # shared by the variables; the search among shapes multiplies it
CHANCE_IF_POINTS_DIFFER = 0.03
CLOSE = 0.05
POINTS_PER_TERM = 30
SMALLEST_JUMP = 1.5
FEWEST_REPEATS, FREEDOM_TO_VOUCH = 3, 4
FEWEST_JUMP_LEVELS, MOST_JUMP_LEVELS = 4, 100
LEVELS_FOR_MEDIAN = 6  # with no more, the jump itself would be the median change of slope
JUMP_OVER_NOISE = 4


@dataclass(frozen=True)
class LackOfFit:
    """`found` is None when the data are too few to tell."""

    found: bool | None
    test: str
    p_value: float | None


def lack_of_fit(law: Law) -> LackOfFit:
    points = law.points
    if law.is_exact:
        return LackOfFit(False, "the fit is all but exact", None)
    tests = {}
    if (chance := _chance_by_repeats(points, law.variance, law.freedom)) is not None:
        tests["F test against repeated runs"] = chance
    if law.freedom >= ENOUGH_FREEDOM:
        errors = (points.y - law.fitted) / points.unit
        nearest = points.tree.query(points.tree.data, min(len(points.columns), 4) + 1)[1][:, 1:]
        own = np.repeat(np.arange(len(points)), nearest.shape[1])
        pairs = np.unique(np.sort(np.column_stack([own, nearest.ravel()])) @ [len(points), 1])
        products = errors[pairs // len(points)] * errors[pairs % len(points)]
        z = products.sum() / (np.sqrt((products**2).sum()) or 1)
        tests["correlation of neighbouring errors"] = special.ndtr(-z)
    if not tests:
        return LackOfFit(None, "too few points, and no repeated runs", None)
    test = min(tests, key=tests.__getitem__)
    return LackOfFit(bool(tests[test] < SIGNIFICANT), test, float(tests[test]))


def _chance_by_repeats(points: Points, variance: float, freedom: int) -> float | None:
    """That the noise of repeated runs alone scatters the points so much. None without enough."""
    if not points.run_variance or (repeats := (points.runs - 1).sum()) < FEWEST_REPEATS:
        return None
    # The median of three or more runs varies pi/2 times as much as their mean.
    noise = points.run_variance * np.mean(np.where(points.runs > 2, np.pi / 2, 1) / points.runs)
    return float(special.fdtrc(freedom, repeats, variance / noise))


def vouched_for(law: Law, lack: LackOfFit) -> bool:
    """Whether the data bear the models out well enough for them to predict unaided."""
    if lack.found or law.breaks:
        return False
    if lack.found is None:
        return law.freedom >= FREEDOM_TO_VOUCH and law.typical_error < CLOSE / 2
    # A search among many shapes can bend a pattern out of the errors of a few noisy points.
    plenty = len(law.points) >= POINTS_PER_TERM * len(law.fits[0].terms)
    return plenty or law.typical_error < CLOSE or bool(law.points.runs.min() > 1)


def explains_nothing(law: Law) -> bool:
    """Whether a constant fits as well as every model, but for what a search gains by chance."""
    points = law.points
    weights = points.unit**-2
    constant = float(weights @ (points.y - np.average(points.y, weights=weights)) ** 2)
    if not np.ptp(points.y):
        return True
    sizes = np.array([len(fit.terms) + len(law.breaks) for fit in law.fits])
    rss = np.array([fit.rss for fit in law.fits])
    added, freedom = np.maximum(sizes - 1, 1), np.maximum(len(points) - sizes, 1)
    chances = special.fdtrc(added, freedom, (constant / rss - 1).clip(0) * freedom / added)
    # Repeats can show that the points differ. A drifting machine does that too, but by no law.
    by_noise = _chance_by_repeats(points, constant / (len(points) - 1), len(points) - 1)
    differ = by_noise is not None and by_noise < CHANCE_OF_A_LAW
    limit = CHANCE_IF_POINTS_DIFFER if differ else CHANCE_OF_A_LAW
    return bool(chances.min() > limit / len(points.columns))


def jumps(points: Points) -> list[tuple[Break, float]]:
    """For each variable, a step far out of line with the steps beside it, and by what factor."""
    found = []
    for name, levels in points.levels.items():
        # On more values a jump gets a segment of its own.
        if not FEWEST_JUMP_LEVELS <= len(levels) <= MOST_JUMP_LEVELS or not points.positive:
            continue
        others = [values for other, values in points.columns.items() if other != name]
        order = np.lexsort([points.columns[name], *others])
        level = np.searchsorted(levels, points.columns[name][order])
        next_door = np.diff(level) == 1
        for values in others:
            next_door &= np.diff(values[order]) == 0
        starts, rises = level[:-1][next_door], np.diff(np.log(points.y[order]))[next_door]
        counts = np.bincount(starts, minlength=len(levels) - 1)
        if not counts.all():
            continue
        widths = np.diff(points.on_log_scale(name, levels))
        slopes = np.bincount(starts, rises) / counts / widths
        # A step at either end has only one neighbour, so allow for the curve's bending there.
        bent = 2 * slopes[[1, -2]] - slopes[[2, -3]]
        before, after = np.r_[slopes[2], slopes[:-1]], np.r_[slopes[1:], slopes[-3]]
        beside = np.array([before, after, np.r_[bent[0], after[1:-1], bent[1]]])
        beside[0, 0] = 0  # a flat start is only a fixed cost
        excess = (slopes - np.clip(slopes, beside.min(axis=0), beside.max(axis=0))) * widths
        at = int(np.argmax(np.abs(excess)))
        noise = np.quantile(
            np.abs(np.diff(slopes) * widths[1:]), 0.5 if len(levels) > LEVELS_FOR_MEDIAN else 0
        )
        if abs(excess[at]) > max(np.log(SMALLEST_JUMP), JUMP_OVER_NOISE * noise):
            found.append((Break(name, *levels[at : at + 2].tolist()), float(np.exp(excess[at]))))
    return found
