"""A mixture of axis-parallel Gaussians, fitted by expectation-maximisation around missing values.

scikit-learn's mixture needs every value. Filling the gaps would group jobs by what they lack.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import kmeans_plusplus

Floats = NDArray[np.float64]
MOST_STEPS = 50
TOLERANCE = 1e-3  # of the log-likelihood of one row
PRIOR_ROWS = 2  # a group's own spread starts from the shared one, with this weight
LEAST_ROWS = 0.5  # a group with less weight than this in a column has no values there
LEAST_LOG_ODDS = -60  # denormal numbers are slow


class Rows:
    """Standardised values with NaN, laid out so that sums over what is present are products."""

    def __init__(self, values: Floats) -> None:
        self.present: Floats = (~np.isnan(values)).astype(float)
        self.filled: Floats = np.nan_to_num(values)
        self.powers = np.hstack([self.present, self.filled, self.filled**2])


class Mixture(NamedTuple):
    weights: Floats
    means: Floats
    variances: Floats
    shared_spread: bool

    def log_densities(self, rows: Rows) -> Floats:
        """For each group and row, the log of the group's weight times its density."""
        precision = 1 / self.variances
        constant = np.log(2 * np.pi * self.variances) + self.means**2 * precision
        terms = np.hstack([constant, -2 * self.means * precision, precision])
        return np.asarray(np.log(self.weights)[:, None] - terms @ rows.powers.T / 2)

    def expect(self, rows: Rows) -> tuple[Floats, float]:
        """The probability of each group for each row, and the log-likelihood."""
        logs = self.log_densities(rows)
        peak = logs.max(axis=0)
        odds = np.exp(np.maximum(logs - peak, LEAST_LOG_ODDS))
        total = odds.sum(axis=0)
        return odds / total, float(np.sum(peak + np.log(total)))

    def bic(self, rows: Rows) -> float:
        """A group's mean that gains less than it costs is taken to be the mean of all rows.

        Otherwise the columns in which groups agree would hide the one in which they differ.
        """
        groups, columns = self.means.shape
        price = np.log(len(rows.filled))
        membership, likelihood = self.expect(rows)
        gains = (membership @ rows.present) * self.means**2 / self.variances
        means = np.minimum(np.minimum(gains, price).sum(axis=0) + price, groups * price).sum()
        spreads = columns if self.shared_spread else groups * columns
        return float(means + (groups - 1 + spreads) * price - 2 * likelihood)


def maximise(rows: Rows, membership: Floats, floor: float, shared_spread: bool) -> Mixture:
    counts, sums, squares = np.hsplit(membership @ rows.powers, 3)
    # A group with no values in a column takes the spread of all rows, round their mean.
    unseen = 1e-6
    means = sums / (counts + unseen)
    scatter = np.maximum(squares - means * sums, 0)
    pooled = scatter.sum(axis=0) / (counts.sum(axis=0) + unseen)
    own = (scatter + PRIOR_ROWS * pooled) / (counts + PRIOR_ROWS)
    spread = np.maximum(pooled if shared_spread else own, floor)
    variances = np.where(counts > LEAST_ROWS, spread, 1.0)
    return Mixture(membership.mean(axis=1), means, variances, shared_spread)


def refine(rows: Rows, mixture: Mixture, floor: float, shared_spread: bool) -> Mixture:
    before = -np.inf
    for _ in range(MOST_STEPS):
        membership, likelihood = mixture.expect(rows)
        mixture = maximise(rows, membership, floor, shared_spread)
        if likelihood - before < TOLERANCE * len(rows.filled):
            break
        before = likelihood
    return mixture


def fit_mixture(
    rows: Rows, groups: int, floor: float, starts: int, random: np.random.RandomState
) -> Mixture:
    """The best by BIC of several starts, with one spread for all groups or one for each."""
    # Complete rows make better seeds, where there are enough of them.
    fullness = rows.present.sum(axis=1) ** 4 + 1e-9
    shared = []
    for _ in range(starts):
        seeds, _ = kmeans_plusplus(rows.filled, groups, sample_weight=fullness, random_state=random)
        start = Mixture(np.full(groups, 1 / groups), seeds, np.full_like(seeds, floor), True)
        shared.append(refine(rows, start, floor, shared_spread=True))
    best = min(shared, key=lambda mixture: mixture.bic(rows))
    separate = refine(rows, best, floor, shared_spread=False)
    return min(best, separate, key=lambda mixture: mixture.bic(rows))
