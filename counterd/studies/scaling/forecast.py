"""Predictions with intervals: the averaged models, corrected unless the data vouch for them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from counterd.studies.scaling.law import Law
from counterd.studies.scaling.terms import Columns, Floats

MODELS = "models"
NEARBY = "models, corrected to the nearest measurements"
TREND = "models, blended with the trend of the last measurements"
NO_MODELS = "measurements alone, as the models give no positive value"

DOUBLING = float(np.log(2))
DAMPING = 0.9  # a trend that no law explains tends to fade
PROFILE = 16  # values of a variable from which its trend is taken
# What is assumed until a series shows otherwise: each doubling beyond the measured range brings a
# surprise of about 35%. The assumption counts for as much as two doublings of evidence.
SURPRISE, SURPRISE_WEIGHT = 0.35, 2
CLOSEST_PAIR = 2.5  # points closer than a doubling over this show only noise
RECENT_DOUBLINGS = 3.1  # how far back the trend's own misses are counted


@dataclass(frozen=True)
class Prediction:
    """`low` and `high` bound 90% of new runs. `models` is the plain average of the models."""

    value: float
    low: float
    high: float
    extrapolated: bool
    basis: str
    models: float


def predict(law: Law, columns: Columns, *, correct: bool, refuted: bool) -> list[Prediction]:
    """`correct` brings in the measurements; `refuted` says that the models lack fit."""
    points = law.points
    inside = {k: np.clip(v, points.levels[k][0], points.levels[k][-1]) for k, v in columns.items()}
    outside = np.any([inside[name] != columns[name] for name in columns], axis=0)
    mean, variance = law.average(columns)
    runs = (points.run_variance or 0) * (1 - np.mean(1 / points.runs))
    variance += (law.variance + runs) * (mean**2 if points.relative else 1)
    half = special.stdtrit(law.freedom, 0.95) * np.sqrt(variance)
    basis = np.full(len(mean), MODELS, dtype=object)
    if points.positive:
        with np.errstate(all="ignore"):
            centre, half = np.log(mean), half / mean
        rows = np.isfinite(mean) & (correct | (mean <= 0))
        if rows.any():
            own = {name: values[rows] for name, values in columns.items()}
            centre[rows], half[rows] = _corrected(
                law, own, {k: v[rows] for k, v in inside.items()}, refuted
            )
            basis[rows] = np.where(mean <= 0, NO_MODELS, np.where(outside, TREND, NEARBY))[rows]
        value, half = np.exp(centre.clip(-600, 600)), np.minimum(half, np.log(1e6))
        low, high = value / np.exp(half), value * np.exp(half)
    else:
        floor = 0 if points.y.min() >= 0 else -np.inf
        value, low, high = (np.maximum(mean + sign * half, floor) for sign in (0, -1, 1))
    for name, last, first in law.breaks:  # nobody knows where in the gap the change lies
        gap = (columns[name] > last) & (columns[name] < first)
        for edge in (last, first) if gap.any() else ():
            side = law.average({**columns, name: np.full(len(mean), edge)})[0]
            usable = gap & ((side > 0) | (not points.positive))
            low = np.where(usable, np.minimum(low, side * low / value.clip(1e-300)), low)
            high = np.where(usable, np.maximum(high, side), high)
    fields = (value, low, high, outside, basis, mean)
    return [Prediction(*row) for row in zip(*(field.tolist() for field in fields), strict=True)]


def _corrected(law: Law, columns: Columns, inside: Columns, refuted: bool) -> tuple[Floats, Floats]:
    """The logarithm of the prediction, and half the width of its interval."""
    points = law.points
    edge, by_models = _surface(law, inside), _log_average(law, columns)
    change = by_models - _log_average(law, inside)
    trend, expected, drift = np.zeros((3, len(edge)))
    freedom = np.full(len(edge), float(law.freedom))
    for name, levels in points.levels.items():
        for sign in (1, -1):
            rows = sign * (columns[name] - inside[name]) > 0
            if not rows.any() or len(levels) < 2:
                continue
            picks = np.unique(np.linspace(0, len(levels) - 1, PROFILE).round().astype(int))
            values = levels[picks][::sign]
            line = {k: np.repeat(v[rows], len(values)) for k, v in inside.items()}
            line[name] = np.tile(values, int(rows.sum()))
            u = sign * points.on_log_scale(name, values)
            target = sign * points.on_log_scale(name, columns[name][rows])
            measured = _surface(law, line).reshape(-1, len(values))
            modelled = _log_average(law, line).reshape(-1, len(values))
            trend[rows] += _trend(u, measured, target) - measured[:, -1]
            expected[rows] += _trend(u, modelled, target) - modelled[:, -1]
            rate, evidence = _surprise(u, measured)
            drift[rows] += rate * _growth(target - u[-1])
            freedom[rows] = np.maximum(freedom[rows], evidence + 2)
    error, trend = law.typical_error**2, trend * (DAMPING if refuted else 1)
    mean, variance = law.average(columns)
    with np.errstate(all="ignore"):
        doubt = np.where(mean > 0, variance / mean**2, 0)
    # If the models are right, a power law errs by `change - expected`: it gets half of the
    # weight only while that is small beside the models' own uncertainty.
    allowed = 9 * (error + doubt)
    share = 0.5 * allowed / (allowed + (0 if refuted else (change - expected) ** 2))
    centre = edge + np.where(
        np.isfinite(share + change), (1 - share) * change + share * trend, trend
    )
    runs = (points.run_variance or 0) / (1 if points.relative else np.mean(points.y**2))
    spread = _interpolation_variance(law) + runs + drift
    spread += np.nan_to_num(share * (1 - share) * (change - trend) ** 2)
    spread += np.where(drift > 0, 0, doubt)
    return centre, special.stdtrit(freedom, 0.95) * np.sqrt(spread)


def _log_average(law: Law, columns: Columns) -> Floats:
    mean = law.average(columns)[0]
    return np.log(np.where(mean > 0, mean, np.nan))


def _nearby(law: Law, places: Floats, values: Floats, skip: int = 0) -> Floats:
    """Inverse-distance means of the values at the nearest points, less the `skip` nearest."""
    count = min(2 * len(law.points.columns), len(values) - skip)
    distances, rows = law.points.tree.query(places, range(1 + skip, count + skip + 1))
    return np.asarray(np.average(values[rows], axis=1, weights=1 / (distances**2 + 1e-18)))


def _log_errors(law: Law) -> Floats:
    return -np.log(np.maximum(law.fitted / law.points.y, 0.01))


def _surface(law: Law, columns: Columns) -> Floats:
    """The logarithm of the models' average, bent to pass through the measurements."""
    places = law.points.places(columns)
    bent = _log_average(law, columns) + _nearby(law, places, _log_errors(law))
    return np.where(np.isfinite(bent), bent, _nearby(law, places, np.log(law.points.y)))


def _interpolation_variance(law: Law) -> float:
    errors = _log_errors(law)
    return float(np.mean((errors - _nearby(law, law.points.tree.data, errors, skip=1)) ** 2))


def _trend(u: Floats, y: Floats, target: Floats | float) -> Floats:
    """Extend each row of `y` by the weighted median of the power laws through pairs of its points.

    One odd measurement cannot move a median. A point's weight halves with each doubling back.
    """
    i, j = np.triu_indices(len(u), 1)
    apart = u[j] - u[i] >= min(DOUBLING, u[-1] - u[0]) / CLOSEST_PAIR
    i, j = i[apart], j[apart]
    ends = y[:, j] + (y[:, j] - y[:, i]) / (u[j] - u[i]) * np.subtract.outer(target, u[j])
    order = np.argsort(ends, axis=1)
    weights = np.exp(u[i] + u[j] - 2 * u[-1])[order]
    shares = (weights.cumsum(axis=1) - weights / 2) / weights.sum(axis=1, keepdims=True)
    ends = np.take_along_axis(ends, order, axis=1)
    return np.array([np.interp(0.5, *row) for row in zip(shares, ends, strict=True)])


def _growth(distance: Floats | float) -> Floats | float:
    """How variance grows with distance, from 1 at one doubling: both level and slope wander."""
    doublings = distance / DOUBLING
    return (doublings + doublings**2) / 2


def _surprise(u: Floats, y: Floats) -> tuple[Floats, float]:
    """The variance that a doubling brings, from how well the trend foretold the last points."""
    step = min(DOUBLING, (u[-1] - u[0]) / 3) * 0.95
    squares, weights = np.full(len(y), SURPRISE_WEIGHT * SURPRISE**2), float(SURPRISE_WEIGHT)
    for k in range(2, len(u)):
        known = int((u <= u[k] - step).sum())
        if known >= 2 and u[k] >= u[-1] - RECENT_DOUBLINGS * DOUBLING:
            miss = _trend(u[:known], y[:, :known], u[k]) - y[:, k]
            weight = min((u[k] - u[k - 1]) / DOUBLING, 1)
            squares += weight * miss**2 / _growth(u[k] - u[known - 1])
            weights += weight
    return squares / weights, weights
