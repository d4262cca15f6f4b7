"""What to make of the ranked models, and what to do next."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from counterd.studies.scaling import misfit, search
from counterd.studies.scaling.law import Law
from counterd.studies.scaling.points import Points
from counterd.studies.scaling.subsets import Regression, aicc
from counterd.studies.scaling.terms import (
    CONSTANT,
    Factor,
    Floats,
    Term,
    design,
    parsed,
    quote,
    shapes_for,
)

POOR_FIT = 0.15
UNIMPORTANT = 0.35  # a useless term still gets about 0.27 from AIC's penalty of 2
CLEAR_LEAD, RIVALS_APART = 0.7, 0.1  # the best model's weight; a share of the response
AFFORDABLE = 50  # a suggested run takes at most this times the longest so far
TRIED_POINTS = 2000
WORTH_LISTING = 0.01  # a term's weight
FEW_POINTS, SPARE_POINTS_TO_ADD = 5, 4
LARGEST_EXPONENT = 100  # of a suggested 2^x
# A jump, in typical errors of the fit: a small one is noise, and the fit has followed a huge one.
NOISY_JUMP, MODELLED_JUMP, FREEDOM_TO_MODEL_JUMP = 2.5, 25, 3


def label(term: Term) -> str:
    return f"{term.text} where {term.where}" if term.where else term.text


def importance(law: Law, own: Sequence[Term]) -> dict[Term, float]:
    """Each term's summed Akaike weight, the greatest first."""
    totals: dict[Term, float] = defaultdict(float, {} if law.breaks else dict.fromkeys(own, 0.0))
    for fit, weight in zip(law.fits, law.weights.tolist(), strict=True):
        for term in fit.terms:
            totals[term] += weight
    ranked = sorted(totals.items(), key=lambda pair: -pair[1])
    return {
        term: min(total, 1.0) for term, total in ranked if total >= WORTH_LISTING or term in own
    }


def left_out_error(law: Law) -> float:
    """The best model's median relative error at a point left out of its coefficients' fit."""
    points, best = law.points, law.fits[0]
    rows = design(best.terms, points.columns)
    weighted = rows / points.unit[:, None]
    leverage = ((weighted @ best.spread) * weighted).sum(axis=1)
    errors = (points.y - rows @ best.coefficients) / np.maximum(1 - leverage, 1e-9)
    return relative_error(points.y - errors, points.y)


def relative_error(predicted: Floats, measured: Floats) -> float:
    usable = (measured != 0) & np.isfinite(predicted)
    if not usable.any():
        return float("nan")
    return float(np.median(np.abs(predicted[usable] / measured[usable] - 1)))


def warnings(law: Law) -> list[str]:
    points, found = law.points, []
    if gaps := [f"{name} = {last:.7g} and {first:.7g}" for name, last, first in law.breaks]:
        found.append(
            f"The behaviour changes between {'; between '.join(dict.fromkeys(gaps))}, as at a "
            "cache cliff or a switch of protocol. Each side has its own law."
        )
    for place, factor in misfit.jumps(points):
        size = abs(np.log(factor)) / max(law.typical_error, 1e-12)
        modelled = law.freedom >= FREEDOM_TO_MODEL_JUMP and size > MODELLED_JUMP
        within_noise = size < NOISY_JUMP
        if place not in law.breaks and not modelled and not within_noise:
            found.append(
                f"Between {place.variable} = {place.last_before:.10g} and {place.first_after:.10g} "
                f"the response jumps to {factor:.2g} times its trend, as at a cache cliff or a "
                "switch of protocol. Do not trust one smooth law across it; measure more values "
                "on both sides."
            )
    if law.typical_error > POOR_FIT:
        found.append(
            f"No model fits well: the best misses by {law.typical_error:.0%}. The runs are noisy, "
            "a variable is missing, or the behaviour changes within the range."
        )
    if len(points) < FEW_POINTS:
        found.append(
            f"{len(points)} points are too few to settle a law; measure at least {FEW_POINTS}."
        )
    found += [
        f"{name} is always {levels[0]:.10g}, so the models cannot say how it matters."
        for name, levels in points.levels.items()
        if len(levels) == 1
    ]
    return found


def nothing_shown(law: Law) -> str:
    names = " or ".join(law.points.columns)
    return f"No dependence on {names} can be shown: a constant fits as well as any model."


def rival_formulas(law: Law, point: dict[str, float]) -> list[str]:
    if law.weights[0] >= CLEAR_LEAD or law.breaks:
        return []
    where = ", ".join(f"{name} = {value:.10g}" for name, value in point.items())
    values = law.each({name: np.array([value]) for name, value in point.items()})[0][:2, 0]
    if not np.ptp(values) > RIVALS_APART * np.abs(values).max():
        return []
    return [f"The data cannot tell the leading models apart. A run at {where} would help most."]


def to_drop(law: Law, own: Sequence[Term]) -> list[str]:
    """The user's terms, and the variables, that carry little weight."""
    names = tuple(law.points.columns)
    uses = {
        term: set(parsed(f"({term.text}) + ({term.where or 0})", names).names)
        for term in {term for fit in law.averaged for term in fit.terms}
    }
    weights = dict.fromkeys([term.text for term in own] or map(quote, names), 0.0)
    for fit, weight in zip(law.averaged, law.weights.tolist(), strict=False):
        held = {term.text for term in fit.terms}
        held |= set() if own else {quote(name) for term in fit.terms for name in uses[term]}
        for key in held & set(weights):
            weights[key] += weight
    return [key for key, weight in weights.items() if weight < UNIMPORTANT]


def to_add(law: Law, own: Sequence[Term]) -> str | None:
    """A term that was not a candidate and would improve the best model beyond chance."""
    points, best = law.points, law.fits[0]
    if len(points) < len(best.terms) + SPARE_POINTS_TO_ADD:
        return None
    factors = [
        shape for name, values in points.levels.items() for shape in shapes_for(name, values)
    ]
    factors += [
        Factor(f"2^{quote(k)}")
        for k, levels in points.levels.items()
        if levels[-1] < LARGEST_EXPONENT
    ]
    linear = [(Factor(quote(name)),) for name in points.columns]
    bases = [(), *linear] if len(linear) > 1 else [()]
    extras = [Term((*base, factor)) for base in bases for factor in factors if (factor,) != base]
    tried = {term.text for fit in law.fits for term in fit.terms}
    sample = points.at_most(search.SEARCH_POINTS)
    terms = [
        *best.terms,
        *(term for term in extras[: search.MOST_LISTED] if term.text not in tried),
    ]
    regression, size = Regression(sample, terms), len(best.terms)
    if regression.terms[:size] != list(best.terms):
        return None
    found = regression.best(size + 1, 1, signed=True, start=range(size))
    before, after = (aicc(one.rss, len(sample), len(one.terms)) for one in (found[0], found[-1]))
    extra = found[-1].terms[-1]
    needed = search.DECISIVE + search.toll([extra], len(sample), len(sample.columns), own)
    return extra.text if extra != CONSTANT and before - after > needed else None


def next_point(law: Law) -> dict[str, float] | None:
    """Where the leading models disagree most, at most one doubling beyond the measured range."""
    if len(law.averaged) < 2:
        return None
    grid = {name: _options(law.points, name) for name in law.points.columns}
    if len(grid) > 1:
        random = np.random.default_rng(0)
        grid = {name: random.choice(options, TRIED_POINTS) for name, options in grid.items()}
    values, weights = law.each(grid)[0], law.weights[: len(law.averaged)]
    with np.errstate(all="ignore"):
        mean = np.average(values, axis=0, weights=weights)
        variance = np.average((values - mean) ** 2, axis=0, weights=weights)
        doubt = variance / mean**2 if law.points.relative else variance
    new = law.points.tree.query(law.points.places(grid))[0] > 0
    usable = new & np.isfinite(doubt) & ((mean > 0) | (not law.points.positive))
    usable &= np.abs(mean) <= AFFORDABLE * np.abs(law.points.y).max()
    if not usable.any():
        return None
    at = int(np.argmax(np.where(usable, doubt, -1)))
    return {name: float(options[at]) for name, options in grid.items()}


def _options(points: Points, name: str) -> Floats:
    levels = points.levels[name]
    if len(levels) <= 2 and levels[0] <= 0:  # a switch
        return levels
    beyond = levels[-1] + min(abs(levels[-1]), 2 * np.ptp(levels))
    between = np.array([float(f"{value:.3g}") for value in (levels[1:] + levels[:-1])[:200] / 2])
    options = np.r_[levels[:200], between, levels[-1], beyond]
    return np.unique(options.round() if (levels % 1 == 0).all() else options)
