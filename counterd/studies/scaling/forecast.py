"""Predictions with intervals: from the models, the measurements near by, and the named laws."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from counterd.studies.scaling.evidence import Evidence
from counterd.studies.scaling.law import Law
from counterd.studies.scaling.points import Points
from counterd.studies.scaling.terms import Columns, Floats

MODELS = "models"
NEARBY = "models, corrected to the nearest measurements"
TREND = "named laws weighed by evidence, blended with the models and the last measurements' trend"
NO_MODELS = "measurements alone, as the models give no positive value"

_MOST_ON_A_LINE = 32  # values of a variable on which the laws are weighed
_FORMULAS_SHARE = 0.2
_Z90 = 1.645
_LONGEST_REACH = float(np.log(1e6))


@dataclass(frozen=True)
class Prediction:
    """`low` and `high` bound 90% of new runs. `models` is the plain average of the models."""

    value: float
    low: float
    high: float
    extrapolated: bool
    basis: str
    models: float


def predict(law: Law, columns: Columns, *, correct: bool, trust_beyond: bool) -> list[Prediction]:
    """`correct` brings in the measurements. `trust_beyond` lets the models extrapolate unaided."""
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
            centre, below = np.log(mean), half / mean
        above = below.copy()
        rows = np.isfinite(mean) & (correct | (mean <= 0) | (outside & (not trust_beyond)))
        if rows.any():
            own, nearest = ({k: v[rows] for k, v in each.items()} for each in (columns, inside))
            centre[rows], below[rows], above[rows] = _corrected(law, own, nearest)
            basis[rows] = np.where(mean <= 0, NO_MODELS, np.where(outside, TREND, NEARBY))[rows]
        value = np.exp(centre.clip(-600, 600))
        low = value / np.exp(np.minimum(below, _LONGEST_REACH))
        high = value * np.exp(np.minimum(above, _LONGEST_REACH))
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


def line_evidence(points: Points, name: str, log_y: Floats | None = None) -> Evidence:
    """The laws along one variable. With several, give `log_y`: the response at `line_levels`."""
    levels = line_levels(points, name)
    if log_y is None:
        log_y = np.log(points.y[np.searchsorted(points.columns[name], levels)])
    return Evidence(np.exp(points.on_log_scale(name, levels)), log_y)


def line_levels(points: Points, name: str) -> Floats:
    levels = points.levels[name]
    picks = np.linspace(0, len(levels) - 1, _MOST_ON_A_LINE).round().astype(int)
    return np.asarray(levels[np.unique(picks)])


def _corrected(law: Law, columns: Columns, inside: Columns) -> tuple[Floats, Floats, Floats]:
    """The logarithm of the prediction, and how far its interval reaches below and above."""
    points, edge = law.points, _surface(law, inside)
    centre = edge.copy()
    below, above = np.zeros((2, len(centre)))
    for name, rows, line in _lines_beyond(points, columns, inside):
        evidence = line_evidence(points, name, _surface(law, line))
        outlook = evidence.outlook(np.exp(points.on_log_scale(name, columns[name][rows])))
        centre[rows] += outlook.change
        below[rows] = np.hypot(below[rows], outlook.below)
        above[rows] = np.hypot(above[rows], outlook.above)
    # The formulas know of the other variables, so they have a say within the laws' interval.
    by_formulas = edge + _log_average(law, columns) - _log_average(law, inside) - centre
    shift = _FORMULAS_SHARE * np.nan_to_num(by_formulas).clip(-below, above)
    centre, below, above = centre + shift, below + shift, above - shift
    runs = (points.run_variance or 0) / (1 if points.relative else np.mean(points.y**2))
    mean, variance = law.average(inside)
    with np.errstate(all="ignore"):
        doubt = np.where(mean > 0, variance / mean**2, 0)
    near = special.stdtrit(law.freedom, 0.95) * np.sqrt(_interpolation_variance(law) + runs + doubt)
    # The laws forecast a point's median, about which single runs scatter.
    least = np.where(above > 0, _Z90 * np.sqrt(runs), near)
    return centre, np.hypot(below, least), np.hypot(above, least)


def _lines_beyond(
    points: Points, columns: Columns, inside: Columns
) -> Iterator[tuple[str, NDArray[np.intp], Columns]]:
    """A variable, the rows that pass one end of it, and the line of points that leads there."""
    for name, levels in points.levels.items():
        for sign in (1, -1) if len(levels) > 1 else ():
            rows = np.flatnonzero(sign * (columns[name] - inside[name]) > 0)
            if not len(rows):
                continue
            along = line_levels(points, name)
            edges = np.column_stack([values[rows] for values in inside.values()])
            starts, line_of_row = np.unique(edges, axis=0, return_inverse=True)
            for number, start in enumerate(starts):
                line = {k: np.full(len(along), v) for k, v in zip(inside, start, strict=True)}
                yield name, rows[line_of_row.ravel() == number], line | {name: along}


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
