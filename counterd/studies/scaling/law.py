"""Candidate models fitted to a series, ranked by AICc, and averaged by their Akaike weights."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from counterd.studies.scaling import search, segments
from counterd.studies.scaling.points import FEW_POINTS, Points
from counterd.studies.scaling.subsets import Regression, aicc
from counterd.studies.scaling.terms import CONSTANT, Columns, Floats, Term, design

BATCH = 4096
NEGLIGIBLE = 1e-4  # less weight than this is left out of the average
EXACT = 0.002  # a typical error that is only rounding
_RIVALS = 4  # the leading models, among which few points share the weight
_TEMPERS = np.geomspace(1, 1e-3, 200)[:, None]


def doubt_on(points: int) -> float:
    """The weight that no one law may take from so few points."""
    return 1 / (2 * points) if points < FEW_POINTS else 0.0


class Fit(NamedTuple):
    """Fits of one size share their arrays, as thousands of small ones are slow to pickle."""

    terms: tuple[Term, ...]
    rss: float
    aicc: float
    shared: tuple[Floats, Floats]
    row: int

    @property
    def coefficients(self) -> Floats:
        return np.asarray(self.shared[0][self.row])

    @property
    def spread(self) -> Floats:
        """The covariance of the coefficients, for an error variance of 1."""
        return np.asarray(self.shared[1][self.row])


class Law:
    """The ranked fits of one series."""

    def __init__(
        self,
        points: Points,
        candidates: Sequence[tuple[Term, ...]],
        breaks: Sequence[segments.Break] = (),
        *,
        searched: bool = False,
    ) -> None:
        self.points, self.breaks = points, list(breaks)
        regression = Regression(points, list({t: 0 for terms in candidates for t in terms}))
        index = {term: i for i, term in enumerate(regression.terms)}
        jacobian = 2 * float(np.log(points.unit).sum())
        fits = []
        for size in {len(terms) for terms in candidates}:
            alike = [c for c in candidates if len(c) == size and all(term in index for term in c)]
            subsets = np.array([[index[t] for t in c] for c in alike], np.intp).reshape(-1, size)
            inverse, coefficients, errors = regression.solve(subsets)
            lengths = regression.lengths[subsets]
            shared = coefficients / lengths, inverse / (lengths[:, None] * lengths[:, :, None])
            for row, (terms, rss) in enumerate(zip(alike, errors.tolist(), strict=True)):
                score = aicc(rss, len(points), size + len(breaks)) + jacobian
                fits.append(Fit(terms, rss, score, shared, row))
        self.fits = sorted(fits, key=lambda fit: (round(fit.aicc, 4), len(fit.terms)))
        self.freedom = max(len(points) - len(self.fits[0].terms) - len(breaks), 1)
        self.variance = self.fits[0].rss / self.freedom
        self.weights = self._weigh(searched and len(points) < FEW_POINTS and not self.is_exact)
        self.averaged = self.fits[: max(1, int((self.weights >= NEGLIGIBLE).sum()))]

    def _weigh(self, is_doubtful: bool) -> Floats:
        """Akaike's weights. A search on few points is too sure of them, so those are flattened."""
        support = (self.fits[0].aicc - np.array([fit.aicc for fit in self.fits])) / 2
        weights, most = softmax(support), 1 - doubt_on(len(self.points))
        if is_doubtful and weights[0] > most:
            options = softmax(support[:_RIVALS] * _TEMPERS, axis=1)
            weights = np.zeros(len(support))
            weights[:_RIVALS] = options[(options[:, 0] <= most).argmax()]
        return np.asarray(weights)

    @property
    def is_exact(self) -> bool:
        return self.typical_error < EXACT and self.freedom >= 2

    @classmethod
    def find(cls, points: Points, own: Sequence[Term] = (), only_own: bool = False) -> Self:
        if only_own:
            found = search.all_subsets(points, own)
            return cls(points, [one.terms for one in found] or [(CONSTANT,)])
        candidates, breaks = segments.candidates(points, own)
        if len(points) < FEW_POINTS and not breaks:
            known = set(map(frozenset, candidates))
            more = search.with_overheads(points, candidates[0])
            candidates += [terms for terms in more if frozenset(terms) not in known]
        return cls(points, candidates, breaks, searched=True)

    def each(self, columns: Columns) -> tuple[Floats, Floats]:
        """Each averaged model's value at each point, and its variance there over the error's."""
        terms = list({term: 0 for fit in self.averaged for term in fit.terms})
        matrix = dict(zip(terms, design(terms, columns).T, strict=True))
        values, leverages = [], []
        with np.errstate(all="ignore"):
            for fit in self.averaged:
                rows = np.array([matrix[term] for term in fit.terms])
                values.append(fit.coefficients @ rows)
                leverages.append(((fit.spread @ rows) * rows).sum(axis=0))
        return np.array(values), np.array(leverages)

    def average(self, columns: Columns) -> tuple[Floats, Floats]:
        """The model-averaged value and its variance, disagreement between the models included."""
        count = len(next(iter(columns.values())))
        parts = [
            self._average({name: values[start : start + BATCH] for name, values in columns.items()})
            for start in range(0, max(count, 1), BATCH)
        ]
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def _average(self, columns: Columns) -> tuple[Floats, Floats]:
        values, leverages = self.each(columns)
        usable = np.isfinite(values) & np.isfinite(leverages)
        weights = self.weights[: len(values), None] * usable
        values, leverages = np.where(usable, values, 0), np.where(usable, leverages, 0)
        with np.errstate(all="ignore"):
            weights = weights / weights.sum(axis=0)
            mean = (weights * values).sum(axis=0)
            return mean, (weights * (self.variance * leverages + (values - mean) ** 2)).sum(axis=0)

    @cached_property
    def fitted(self) -> Floats:
        return self.average(self.points.columns)[0]

    @cached_property
    def typical_error(self) -> float:
        """The best model's root-mean-square error, as a share of the response."""
        size = 1 if self.points.relative else float(np.mean(self.points.y**2)) or 1
        return float(np.sqrt(self.variance / size))
