"""Groups, their number, their stability and the rows that fit none."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtrc
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics.cluster import contingency_matrix
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted, validate_data

from counterd.classifiers.clusters.gaussians import Floats, Mixture, Rows, fit_mixture

STARTS = 4
PATIENCE = 3  # numbers of groups tried beyond the best one
LONELY_SHARE, LONELY_BESIDE = 0.001, 3  # a tiny group: of all rows, and times below the median
MOST_LONELY = 0.15  # where more rows than this stand alone, that is no oddity
RESAMPLED_SHARE = 0.632  # the share of distinct rows in a bootstrap sample
FALSE_OUTLIERS = 0.01  # expected in a whole set that has none


class MixtureGroups(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Gaussian mixtures with the number of groups chosen by BIC. Values may be missing.

    Columns are scaled by their standard deviation, or by `min_scale` if that is more, so that
    a column which holds only noise stays small. No group is narrower than `min_spread` of that
    scale, which keeps a few rows, or repeats of one, from making a group each.

    After `fit`: `labels_` (0 is the largest group), `n_groups_`, `bic_` (by number of groups
    tried), `outliers_` (a mask of rows) and `stability_`. Stability is each group's mean Jaccard
    overlap with its best match in `n_resamples` fits to 63% of the rows; NaN for a single row.

    >>> MixtureGroups().fit_predict([[0, 0], [0.1, np.nan], [0, 0.1], [9, 9], [9.1, 9]]).tolist()
    [0, 0, 0, 1, 1]
    """

    _parameter_constraints: ClassVar = {
        "max_groups": [Interval(Integral, 1, None, closed="left")],
        "min_scale": [Interval(Real, 0, None, closed="neither")],
        "min_spread": [Interval(Real, 0, None, closed="neither")],
        "n_resamples": [Interval(Integral, 0, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        max_groups: int = 20,
        *,
        min_scale: float = 1e-9,
        min_spread: float = 0.35,
        n_resamples: int = 20,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.max_groups = max_groups
        self.min_scale = min_scale
        self.min_spread = min_spread
        self.n_resamples = n_resamples
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._validate_params()
        values = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        known = np.ma.masked_invalid(values)
        self.centre_ = known.mean(axis=0).filled(0)
        self.scale_ = np.maximum(known.std(axis=0).filled(0), self.min_scale)
        scaled = (values - self.centre_) / self.scale_
        rows, random = Rows(scaled), check_random_state(self.random_state)
        self.mixture_ = _largest_first(self._choose(rows, random), rows)
        self.labels_ = self.mixture_.log_densities(rows).argmax(axis=0)
        self.n_groups_ = len(self.mixture_.weights)
        self.outliers_ = self._outliers(scaled)
        self.stability_ = self._stability(scaled, random)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        values = validate_data(
            self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False
        )
        return self.mixture_.expect(Rows((values - self.centre_) / self.scale_))[0].T

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def _choose(self, rows: Rows, random: np.random.RandomState) -> Mixture:
        self.bic_: dict[int, float] = {}
        mixtures, best = {}, 1
        for groups in range(1, min(self.max_groups, len(rows.filled)) + 1):
            mixtures[groups] = fit_mixture(rows, groups, self.min_spread**2, STARTS, random)
            self.bic_[groups] = mixtures[groups].bic(rows)
            best = min(self.bic_, key=self.bic_.__getitem__)
            if groups >= best + PATIENCE:
                break
        return mixtures[best]

    def _outliers(self, scaled: Floats) -> NDArray[np.bool_]:
        """Rows far from their own group, and those of groups too small to be more than that."""
        means, variances = self.mixture_.means[self.labels_], self.mixture_.variances[self.labels_]
        squares = (scaled - means) ** 2 / variances
        chance = chdtrc(np.maximum((~np.isnan(squares)).sum(axis=1), 1), np.nansum(squares, axis=1))
        sizes = np.bincount(self.labels_)[self.labels_]
        lonely = sizes <= max(1, LONELY_SHARE * len(scaled))
        lonely &= np.median(sizes) >= LONELY_BESIDE * sizes
        lonely &= lonely.mean() <= MOST_LONELY
        return np.asarray(lonely | (chance < FALSE_OUTLIERS / len(scaled)))

    def _stability(self, scaled: Floats, random: np.random.RandomState) -> Floats:
        overlaps = np.full((self.n_resamples, self.n_groups_), np.nan)
        for overlap in overlaps:
            chosen = random.permutation(len(scaled))[: round(RESAMPLED_SHARE * len(scaled))]
            rows, groups = Rows(scaled[chosen]), np.unique(self.labels_[chosen])
            again = fit_mixture(rows, len(groups), self.min_spread**2, STARTS // 2, random)
            both = contingency_matrix(self.labels_[chosen], again.log_densities(rows).argmax(0))
            either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
            overlap[groups] = (both / either).max(axis=1)
        means = np.ma.masked_invalid(overlaps).mean(axis=0).filled(np.nan)
        return np.where(np.bincount(self.labels_) > 1, means, np.nan)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _largest_first(mixture: Mixture, rows: Rows) -> Mixture:
    """The same mixture in order of size, without the groups that no row prefers."""
    sizes = np.bincount(mixture.log_densities(rows).argmax(axis=0))
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    weights, means, variances, shared_spread = mixture
    return Mixture(weights[order], means[order], variances[order], shared_spread)
