"""Generate the candidate models of one smooth stretch of a series."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations, product

import numpy as np

from counterd.studies.scaling.points import Points
from counterd.studies.scaling.subsets import Candidate, Regression, aicc, residuals
from counterd.studies.scaling.terms import CONSTANT, Factor, Floats, Term, quote, shapes_for

WIDTH = 48
MOST_TERMS = 6
MOST_LISTED = 1000
SEARCH_POINTS = 1500
SIGNED_GAIN = 9  # a third of the error
_POINTS_TO_SEE_CORRELATION, _CORRELATED = 16, 0.25
_ROUGH_GAIN = 2  # in squared error
POINTS_TO_RULE_OUT_SLOPE = 7
DECISIVE = 10  # a difference in AICc that leaves the loser essentially no support
_LEVELS_FOR_EXPONENTIAL, _EXPONENTIAL_RISE = 4, 4
_EXPONENTIAL_GAIN = 2  # in squared error, over a power law
_LARGEST_EXPONENT = 200  # of e, so that squares stay finite

Choice = tuple[int, ...]  # a shape for each variable; 0 leaves the variable out


def all_subsets(points: Points, terms: Sequence[Term]) -> list[Candidate]:
    """Plain regression: a constant and any of the terms, with coefficients of either sign."""
    regression = Regression(points, [CONSTANT, *terms])
    return regression.best(min(len(terms) + 1, len(points) - 2), 256, signed=True, start=[0])


def generate(points: Points, own: Sequence[Term]) -> list[Candidate]:
    """Sums of products of shapes, and of the user's own terms."""
    points = points.at_most(SEARCH_POINTS)
    costs, regression = _search(points, own, signed=False) if points.y.min() >= 0 else ([], None)
    if not costs or not regression:
        return _search(points, own, signed=True)[0] or [Candidate((CONSTANT,), 1e-300)]
    # Models with negative coefficients extrapolate badly, so they must fit much better to count.
    best, score = costs[0], _scorer(points, own)
    largest = min(len(best.terms) + 2, len(points) - 3, 2 * len(points.columns) + 1, MOST_TERMS)
    if largest <= 1 or not _may_gain_by_signs(best, points, regression, largest):
        return costs
    signed = _search(points, own, signed=True, largest=largest)[0]
    is_better = signed[0].rss * SIGNED_GAIN < best.rss and score(signed[0]) + DECISIVE < score(best)
    return signed if is_better else costs


def _may_gain_by_signs(best: Candidate, points: Points, among: Regression, largest: int) -> bool:
    """Not if its errors are unrelated along each variable, and a narrow search gains little."""
    if len(points) < _POINTS_TO_SEE_CORRELATION:
        return True
    errors, columns = residuals(points, best.terms)[0], list(points.columns.values())
    for v, along in enumerate(columns):
        line = errors[np.lexsort([along, *columns[:v], *columns[v + 1 :]])]
        if line[1:] @ line[:-1] > _CORRELATED * (errors @ errors):
            return True
    return among.rough_error(largest, signed=True) * _ROUGH_GAIN < best.rss


def with_overheads(points: Points, terms: tuple[Term, ...]) -> list[tuple[Term, ...]]:
    """A model with each cost that few points may hide: a serial part, or communication."""
    overheads = [CONSTANT]
    for name, levels in points.levels.items():
        usual = (Factor(quote(name)), Factor("", quote(name)), Factor(f"log2({quote(name)})"))
        overheads += [Term((shape,)) for shape in shapes_for(name, levels) if shape in usual]
    regression = Regression(points, list(dict.fromkeys([*terms, *overheads])))
    if len(terms) + 1 >= len(points) or regression.terms[: len(terms)] != list(terms):
        return []
    found = regression.best(len(terms) + 1, WIDTH, signed=False, start=range(len(terms)))
    return [one.terms for one in found if len(one.terms) > len(terms)]


def exponentials(points: Points, name: str) -> list[Factor]:
    """`base^name`, where the response rises with the variable faster than any power would."""
    x = points.columns[name]
    if not points.positive or len(points.levels[name]) < _LEVELS_FOR_EXPONENTIAL:
        return []
    log_y = np.log(points.y)
    if np.ptp(log_y) < np.log(_EXPONENTIAL_RISE):
        return []
    others = [points.on_log_scale(k, v) for k, v in points.columns.items() if k != name]

    def fit(along: Floats) -> tuple[float, float]:
        inputs = np.column_stack([along - along.mean(), np.ones(len(x)), *others])
        slopes = np.linalg.lstsq(inputs, log_y)[0]
        return float(slopes[0]), float(np.sum((inputs @ slopes - log_y) ** 2))

    (rate, misfit), (_, power_misfit) = fit(x), fit(points.on_log_scale(name, x))
    if not 0 < rate < _LARGEST_EXPONENT or misfit * _EXPONENTIAL_GAIN > power_misfit:
        return []
    exponent = quote(name)
    if rate * np.abs(x).max() > _LARGEST_EXPONENT:
        exponent = f"({exponent} - {x.min():.10g})"
    bases = dict.fromkeys(f"{np.exp(rate):.{digits}g}" for digits in (2, 4, 8))
    return [Factor(f"{base}^{exponent}") for base in bases if base != "1"][:2]


def toll(terms: Sequence[Term], points: int, variables: int, own: Sequence[Term]) -> float:
    """What generated terms must gain in AICc to be let in.

    The best of so many shapes gains something by chance alone. And on many points a term that
    removes under a tenth of the squared error would pass any test, but only clutter the formula.
    """
    return _picked(terms, own) * _toll_per_term(points, variables)


def _toll_per_term(points: int, variables: int) -> float:
    return max(5 * min(variables, 3), points / 10)


def _picked(terms: Sequence[Term], own: Sequence[Term]) -> int:
    free = terms.count(CONSTANT) + (sum(term in own for term in terms) if own else 0)
    return len(terms) - free


def _scorer(points: Points, own: Sequence[Term]) -> Callable[[Candidate], float]:
    """AICc with the toll. All but the error is alike for most candidates."""
    count, rest = len(points), dict[tuple[int, int], float]()

    def score(candidate: Candidate) -> float:
        terms, rss = candidate
        if (key := (len(terms), _picked(terms, own))) not in rest:
            rest[key] = aicc(1, count, len(terms)) + toll(terms, count, len(points.columns), own)
        return count * math.log(rss) + rest[key]

    return score


def _search(
    points: Points, own: Sequence[Term], signed: bool, largest: int = MOST_TERMS
) -> tuple[list[Candidate], Regression]:
    """The candidates, the best first, and the terms among which it looked last."""
    shapes = tuple(
        (Factor(), *shapes_for(name, values), *exponentials(points, name))
        for name, values in points.levels.items()
    )
    sizes = [len(options) for options in shapes]
    allowed = max(len(points) - 3, min(len(points) - 2, 2))
    largest = max(1, min(allowed, largest, MOST_TERMS, 2 * len(sizes) + 2))

    score = _scorer(points, own)
    # Own terms pay no toll, and terms of either sign may be of use only all together.
    gain = 0 if own or signed else math.exp(_toll_per_term(len(points), len(sizes)) / len(points))
    complete = math.prod(sizes) <= MOST_LISTED
    seeds = set(product(*map(range, sizes))) if complete else _seeds(sizes)
    choices, kept, best = seeds, list[Candidate](), math.inf
    while True:
        listed = _listed(shapes, frozenset(choices))
        regression = Regression(points, list(dict.fromkeys([CONSTANT, *own, *listed])))
        found = regression.best(largest, WIDTH, signed=signed, least_gain=gain)
        found.sort(key=score)
        if not found or score(found[0]) > best - 1:
            return kept, regression
        best, most = score(found[0]), _picked(found[0].terms, own)
        if len(points) < POINTS_TO_RULE_OUT_SLOPE:
            most = max(most, 1)
        kept = [one for one in found if _picked(one.terms, own) <= most]
        if complete:
            return kept, regression
        # There are too many products to list: look next round the terms that did well.
        larger = next((one.terms for one in found if len(one.terms) > len(found[0].terms)), ())
        leaders = [listed[t] for t in {*found[0].terms, *larger} if t in listed]
        choices = seeds.union(*(_neighbours(leader, sizes) for leader in leaders))


@lru_cache(maxsize=8)  # the groups of a table mostly have the same shapes
def _listed(
    shapes: tuple[tuple[Factor, ...], ...], choices: frozenset[Choice]
) -> dict[Term, Choice]:
    """The simplest first."""
    return {
        Term(tuple(shapes[v][shape] for v, shape in enumerate(one) if shape)): one
        for one in sorted(choices, key=lambda one: (sum(one), one))
    }


def _neighbours(choice: Choice, sizes: Sequence[int]) -> set[Choice]:
    return {
        (*choice[:v], shape, *choice[v + 1 :])
        for v, size in enumerate(sizes)
        for shape in range(size)
    }


def _seeds(sizes: Sequence[int]) -> set[Choice]:
    """Every shape alone, and products of the commonest shapes."""
    seeds = _neighbours((0,) * len(sizes), sizes)
    for count, common in ((2, 5), (3, 4), (4, 3)):
        if math.comb(len(sizes), count) * common**count > MOST_LISTED:
            common = 2 if count == 2 else 0
        for chosen in combinations(range(len(sizes)), count):
            ranges = [
                range(1, min(n, common + 1)) if v in chosen else [0] for v, n in enumerate(sizes)
            ]
            seeds.update(product(*ranges))
    return seeds
