"""Weigh the families of laws on one line of measurements, and forecast beyond its ends.

Real programs follow a law only roughly. So on log-log axes each curve is tried with several levels
of noise, and several strengths at which its level and its slope wander: a Gaussian process round
the law. Each combination is weighed by its marginal likelihood.
"""

from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from counterd.studies.scaling.families import FAMILIES
from counterd.studies.scaling.terms import Floats

NOISES = (0.007, 0.015, 0.03, 0.06, 0.12, 0.3)
# Of the level and of the slope, as standard deviations over one doubling.
WANDERS = ((0, 0), (0.03, 0), (0.1, 0), (0.3, 0), (0, 0.03), (0, 0.1), (0, 0.25), (0, 0.6))
_NOISE, _LEVEL, _SLOPE = np.array([(n, *w) for n, w in product(NOISES, WANDERS)]).T[..., None, None]
_ANY_SCALE = 100  # the prior variance of the logarithm of a law's factor
_TEMPER = 0.7  # of the log-likelihood, since no listed law is quite the true one
_KEPT_PARTS = 80  # the heaviest combinations, which make a forecast
_BISECTIONS = 24
_TARGETS_AT_ONCE = 50
_NEARLY_DOUBLE = 1.9  # the trend is taken over about a doubling, as less shows only noise
_TREND_SHARE = 0.375
_LEAST_SURPRISE = 0.1  # the reach below a forecast, over one doubling
# The share of the posterior's upward reach that counts, by doublings. Near by, the surprise covers
# most of it already.
_OWN_SHARE_ABOVE = {1: 0.5, 3: 1.0}


class Beliefs(NamedTuple):
    """Learnt from published series by `benchmarks.scaling_beliefs`. Priors are logarithms."""

    family: tuple[float, ...] = (0.43, 0.0, -0.08, 0.07, 0.1, -0.17, -0.13, 0.05, 0.06, -0.33)
    noise: tuple[float, ...] = (0.04, 0.13, 0.29, -0.01, -0.17, -0.28)
    wander: tuple[float, ...] = (0.13, 0.45, 0.05, -0.13, 0.19, -0.05, -0.22, -0.42)
    damping: float = 0.2  # perfect scaling seldom lasts: this share of its next gain is lost
    surprise: float = 0.65  # surprises are mostly slow ones: their reach over one doubling

    @property
    def priors(self) -> Floats:
        """By family, and by combination of noise and wander."""
        return np.add.outer(self.family, np.add.outer(self.noise, self.wander).ravel())


class Outlook(NamedTuple):
    """Logarithms of the response, less that at the nearest end. The reaches span 90%."""

    change: Floats
    below: Floats
    above: Floats


class Evidence:
    beliefs = Beliefs()

    def __init__(self, x: Floats, log_y: Floats) -> None:
        """`x` is positive and rises."""
        self.x, self._log_y = x, log_y - log_y[-1]
        covariance = self._covariance(x, x) + _NOISE**2 * np.eye(len(x))
        self._inverse = np.linalg.inv(covariance)
        curves = self._curves(x)
        sizes = [len(own) for own in curves]
        self._starts = np.cumsum(sizes) - sizes
        self._misses = (self._log_y - np.vstack(curves)).T.copy()  # long rows are quicker
        squares = np.einsum("cnh,nh->ch", self._inverse @ self._misses, self._misses)
        fits = -_TEMPER / 2 * (squares + np.linalg.slogdet(covariance)[1][:, None])
        peaks = np.maximum.reduceat(fits, self._starts, axis=1)
        odds = np.exp(np.maximum(fits - peaks.repeat(sizes, axis=1), -60))  # denormals are slow
        totals = np.add.reduceat(odds, self._starts, axis=1)
        self._within = odds / totals.repeat(sizes, axis=1)
        self.likelihoods: Floats = (peaks + np.log(totals / sizes)).T

    def weights(self) -> Floats:
        """By family, and by combination of noise and wander. They add up to 1."""
        return np.asarray(special.softmax(self.likelihoods + self.beliefs.priors))

    @cached_property
    def noise(self) -> float:
        return float(self.weights().sum(axis=0) @ _NOISE.ravel())

    def parts(self, targets: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance that each of those gives, for each target."""
        cross = self._covariance(targets, self.x)
        gains = cross @ self._inverse
        own = np.einsum("ctt->ct", self._covariance(targets, targets)) + _NOISE[:, 0] ** 2
        variance = own - (gains * cross).sum(axis=2)
        values = np.tensordot(gains, self._misses, 1)
        values += np.vstack(self._curves(targets)).T.copy()
        weighted = values * self._within[:, None]
        mean = np.add.reduceat(weighted, self._starts, axis=2)
        squares = np.add.reduceat(weighted * values, self._starts, axis=2)
        variances = variance[..., None] + np.maximum(squares - mean**2, 0)
        return mean.transpose(1, 2, 0), variances.transpose(1, 2, 0)

    def outlook(self, targets: Floats) -> Outlook:
        """For targets that all lie above the measured range, or all below it."""
        batches = np.split(targets, range(_TARGETS_AT_ONCE, len(targets), _TARGETS_AT_ONCE))
        quantiles = np.hstack([self._quantiles(batch) for batch in batches])
        is_upward = targets[0] > self.x[-1]
        x, y = (self.x, self._log_y) if is_upward else (self.x[::-1], self._log_y[::-1])
        lowest, lower, median, upper, highest = quantiles - y[-1]
        distance, back = np.abs(np.log(targets / x[-1])), np.abs(np.log(x / x[-1]))
        earlier = np.flatnonzero(back >= min(np.log(_NEARLY_DOUBLE), back[0]))[-1]
        trend = (y[-1] - y[earlier]) / back[earlier] * distance
        change = median + _TREND_SHARE * (trend.clip(lower, upper) - median)
        root_doublings = np.sqrt(distance / np.log(2))
        low = change - np.hypot(change - lowest, _LEAST_SURPRISE * root_doublings)
        share = np.interp(
            root_doublings**2, list(_OWN_SHARE_ABOVE), list(_OWN_SHARE_ABOVE.values())
        )
        above = np.hypot(share * (highest - change), self.beliefs.surprise * root_doublings)
        high = change + above
        if is_upward:
            change += self.beliefs.damping * (-change / distance).clip(0, 1) ** 3 * distance
        return Outlook(change, change - low, np.maximum(high - change, 0))

    def _quantiles(self, targets: Floats) -> Floats:
        weights = self.weights().ravel()
        kept = np.argsort(-weights)[:_KEPT_PARTS]
        mean, variance = (part.reshape(len(targets), -1)[:, kept] for part in self.parts(targets))
        weights, deviation = weights[kept] / weights[kept].sum(), np.sqrt(variance)
        shares = np.array([0.05, 0.25, 0.5, 0.75, 0.95])[:, None]
        # Far out, an exponential's mean is huge. Searching on this scale keeps the precision.
        ends = np.arcsinh([(mean - 2 * deviation).min(axis=1), (mean + 2 * deviation).max(axis=1)])
        middle, step = np.tile(ends.mean(axis=0), (len(shares), 1)), np.ptp(ends, axis=0) / 4
        for _ in range(_BISECTIONS):
            reached = special.ndtr((np.sinh(middle)[..., None] - mean) / deviation) @ weights
            middle, step = middle + np.where(reached < shares, step, -step), step / 2
        return np.asarray(np.sinh(middle))

    def _curves(self, x: Floats) -> list[Floats]:
        shift = 0 if self.x[0] >= 1 else 1
        logs = np.log(x + shift).clip(0) / np.log(self.x[-1] + shift)
        return [family.curves(x / self.x[-1], logs) for family in FAMILIES]

    def _covariance(self, a: Floats, b: Floats) -> Floats:
        """A random walk and its integral, both from the first measurement."""
        u, v = np.log2(a / self.x[0]), np.log2(b / self.x[0])
        near = np.minimum.outer(abs(u), abs(v)) * (np.outer(u, v) > 0)
        integral = near**2 * (3 * np.maximum.outer(abs(u), abs(v)) - near) / 6
        return np.asarray(_LEVEL**2 * near + _SLOPE**2 * integral + _ANY_SCALE)
