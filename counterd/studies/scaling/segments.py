"""Split a series where its behaviour changes, as at a cache cliff or a switch of protocol."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.studies.scaling import search
from counterd.studies.scaling.points import FEW_POINTS, Points
from counterd.studies.scaling.subsets import Candidate, Regression, aicc, least_errors, residuals
from counterd.studies.scaling.terms import CONSTANT, Floats, Term, design, quote, shapes_for

MOST_SEGMENTS = 4
FEWEST_LEVELS = 3  # of the split variable, on each side
SCANNED = 12  # places tried before looking closer
GOOD_ENOUGH = 0.01
GOOD_ENOUGH_ON_FEW = 0.05  # on few points, a split that mends less than this is fitting the noise
# One split of a staircase may not pay alone, so the search goes on while the squared error falls.
WORTHWHILE_RSS = 0.8  # of what it was
_POINTS_TO_SEE_A_PATTERN, _NOTABLE_GAIN = 24, 8  # the second is in AICc
_TERMS_ON_A_SIDE = 4  # with several variables; with one, every pair of terms is tried


class Break(NamedTuple):
    """The behaviour changes somewhere between two measured values of a variable."""

    variable: str
    last_before: float
    first_after: float


@dataclass
class _Segment:
    points: Points
    own: Sequence[Term]
    conditions: tuple[str, ...] = ()

    @cached_property
    def candidates(self) -> list[Candidate]:
        return search.generate(self.points, self.own)

    @cached_property
    def split(self) -> "tuple[Break, _Segment, _Segment] | None":
        if _leaves_only_noise(self.candidates[0], self.points):
            return None
        place = _best_break(self.points, self.candidates, self.own)
        if place is None:
            return None
        name, last, first = place
        edge = _between(last, first)
        before = self.points.columns[name] <= last
        sides = [
            _Segment(
                self.points.take(rows),
                self.own,
                tuple(sorted([*self._except(name, sign), test], key=_lower_bound_first)),
            )
            for rows, sign in ((before, "<"), (~before, ">="))
            for test in [f"{quote(name)} {sign} {edge}"]
        ]
        return place, sides[0], sides[1]

    def _except(self, name: str, sign: str) -> list[str]:
        return [test for test in self.conditions if not test.startswith(f"{quote(name)} {sign} ")]


def candidates(points: Points, own: Sequence[Term]) -> tuple[list[tuple[Term, ...]], list[Break]]:
    """The candidate models of a series, segmented if that is decisively better."""
    points = points.at_most(search.SEARCH_POINTS)
    segments, breaks = [_Segment(points, own)], list[Break]()
    best, chosen = _score(segments), (segments, breaks)
    total = float(((points.y / points.unit) ** 2).sum())
    enough = GOOD_ENOUGH_ON_FEW if len(points) < FEW_POINTS else GOOD_ENOUGH
    while len(segments) < MOST_SEGMENTS and _rss(segments) > enough**2 * total:
        options = [
            ([*segments[:i], *split[1:], *segments[i + 1 :]], [*breaks, split[0]])
            for i, segment in enumerate(segments)
            if (split := segment.split)
        ]
        if not options:
            break
        before = _rss(segments)
        segments, breaks = min(options, key=lambda option: _score(option[0]))
        if _score(segments) < best:
            best, chosen = _score(segments), (segments, breaks)
        elif _rss(segments) > WORTHWHILE_RSS * before:
            break
    segments, breaks = chosen
    each = math.floor(256 ** (1 / len(segments)))
    pieces = [
        [
            tuple(term._replace(where=" and ".join(segment.conditions)) for term in one.terms)
            for one in segment.candidates[:each]
        ]
        for segment in segments
    ]
    return [sum(parts, ()) for parts in product(*pieces)], sorted(breaks)


def _leaves_only_noise(candidate: Candidate, points: Points) -> bool:
    """Whether its errors show neither a curve nor a step, so that no search could gain much."""
    if len(points.columns) > 1 or len(points) < _POINTS_TO_SEE_A_PATTERN:
        return False
    errors, basis = residuals(points, candidate.terms)
    y = points.y / points.unit
    notable = -math.expm1(-_NOTABLE_GAIN / len(points)) * (errors @ errors)
    if errors[1:] @ errors[:-1] > notable / 2:
        return False
    for step in (y - errors, 1 / points.unit):  # by a factor or by an amount, after each point
        left = np.cumsum(step**2) - (np.cumsum(basis * step[:, None], axis=0) ** 2).sum(axis=1)
        if (np.cumsum(step * errors) ** 2 > notable * left)[:-1].any():
            return False
    return True


def _lower_bound_first(test: str) -> str:
    return test.replace(" >= ", " 0 ")


def _rss(segments: Sequence[_Segment]) -> float:
    return sum(segment.candidates[0].rss for segment in segments)


def _score(segments: Sequence[_Segment]) -> float:
    terms = [term for segment in segments for term in segment.candidates[0].terms]
    points, breaks = sum(len(segment.points) for segment in segments), len(segments) - 1
    if len(terms) + breaks > points - 2:
        return math.inf
    toll = search.toll(terms, points, len(segments[0].points.columns), segments[0].own)
    toll += search.DECISIVE * breaks
    return aicc(_rss(segments), points, len(terms) + breaks) + toll


def _between(low: float, high: float) -> str:
    """A short number near the middle of the gap, on a log scale where there is one."""
    middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 17))
    return repr(next((edge for edge in rounded if low < edge < high), high)).removesuffix(".0")


def _best_break(points: Points, found: Sequence[Candidate], own: Sequence[Term]) -> Break | None:
    """Where small models of the two sides fit best."""
    open_to = {k: v for k, v in points.levels.items() if len(v) >= 2 * FEWEST_LEVELS}
    if not open_to:
        return None
    shapes = [shapes_for(name, values) for name, values in points.levels.items()]
    simple = [Term((shape,)) for options in shapes for shape in options[: 24 // len(shapes) ** 2]]
    simple += [Term(tuple(options[0] for options in shapes if options))]
    leading = [term for one in found[:8] for term in one.terms]
    terms = list(dict.fromkeys([CONSTANT, *own, *simple, *leading]))
    matrix = design(terms, points.columns)
    signed = bool(points.y.min() <= 0)

    def misfit(rows: NDArray[np.bool_]) -> float:
        size = max(1, min(_TERMS_ON_A_SIDE, int(rows.sum()) - 2))
        side = Regression(points.take(rows), terms, matrix[rows])
        return side.rough_error(size, signed=signed, swaps=0)

    def errors(sides: NDArray[np.bool_]) -> Floats:
        if len(shapes) == 1:
            return least_errors(points, matrix, sides, signed)
        return np.array([misfit(rows) for rows in sides])

    places = []
    for name, levels in open_to.items():
        low, high = FEWEST_LEVELS - 1, len(levels) - FEWEST_LEVELS - 1
        while True:
            tried = np.unique(np.linspace(low, high, SCANNED).round().astype(int)).tolist()
            before = points.columns[name] <= levels[tried, None]
            misfits = errors(before) + errors(~before)
            at = int(np.argmin(misfits))
            if len(tried) > high - low:
                break
            low, high = tried[max(at - 1, 0)], tried[min(at + 1, len(tried) - 1)]
        places.append((misfits[at], Break(name, *levels[tried[at] : tried[at] + 2].tolist())))
    return min(places)[1]
