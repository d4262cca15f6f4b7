"""Which settings to run next, and which are best, from a dozen noisy runs.

The logarithm of the time is a sum of effects, of settings and of their pairs. Most effects are
small and a few are huge, so each one's scale is uncertain too, as is the noise. Scales are drawn
at random and weighed by their likelihood. The next run is the one whose result should most improve
the final choice (the knowledge gradient).
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import toeplitz
from scipy.special import ndtri, softmax
from threadpoolctl import threadpool_limits

from counterd.studies.tune.settings import Choice, Setting

Floats = NDArray[np.float64]

_DRAWN_CELLS, _FEWEST_DRAWS, _MOST_DRAWS, _KEPT_DRAWS = 3_000_000, 300, 4000, 200
_USUAL_NOISE, _NOISE_SPREAD = 0.025, 0.8
_SIZE_SPREAD = 1.5
_OUTLIERS, _OUTLYING = 0.08, 5  # their share of runs; times the noise
_PERSISTENCE = 0.7  # of the slow part of the noise, from one run to the next
_OVERLAP = 0.5  # of the smaller effect: two settings often mend the same thing
_PRICE_OF_A_SETTING = 0.015  # so that one without effect is left out
_LEAST_WORTH_A_RUN = 0.00005
_CONTENDERS = 150
_OUTCOMES = ndtri((np.arange(41) + 0.5) / 41)


class _Observed(NamedTuple):
    choice: Choice
    log_s: float
    doubt: float  # added to its noise


class _Belief(NamedTuple):
    mean: Floats
    covariance: Floats
    noise: float


class Search:
    """Ask it for a choice of settings, and tell it the time or that the choice failed."""

    def __init__(self, settings: Sequence[Setting], allows: Callable[[Choice], bool]) -> None:
        knobs = defaultdict[str, list[Setting | None]](lambda: [None])
        for setting in settings:
            knobs[setting.knob].append(setting)
        every = (frozenset(filter(None, each)) for each in product(*knobs.values()))
        self._choices = list(filter(allows, every))
        self._rows = {choice: row for row, choice in enumerate(self._choices)}
        self._settings, self._observed = list(settings), list[_Observed]()
        self._is_open = np.ones(len(self._choices), bool)
        self._prices = _PRICE_OF_A_SETTING * np.array(list(map(len, self._choices)))
        pairs = combinations(range(len(settings)), 2)
        self._pairs = np.array(
            [(a, b) for a, b in pairs if settings[a].knob != settings[b].knob], int
        ).reshape(-1, 2)
        steps = [{step for one in choice for step in _steps(one)} for choice in self._choices]
        own = np.array([[one in held for one in settings] for held in steps], float)
        self._features = np.c_[np.ones(len(own)), own, own[:, self._pairs].prod(axis=2)]

    def tell(self, choice: Choice, seconds: float, doubt: float = 0.0) -> None:
        self._observed.append(_Observed(choice, math.log(seconds), doubt))

    def reject(self, choice: Choice) -> None:
        """Avoid what is new in it. Where that is several settings, each may yet run alone."""
        sound = {setting for one in self._observed for setting in one.choice}
        suspects = choice - sound or choice
        self._is_open &= [not suspects <= other for other in self._choices]

    def ask(self, is_last: bool) -> Choice | None:
        """None once no run is worth its time."""
        with threadpool_limits(1):  # idle threads of BLAS would spin beside the next run
            belief = self._belief()
            costs = np.where(self._is_open, self._features @ belief.mean + self._prices, np.inf)
            if is_last and (row := int(costs.argmin())) not in self._measured():
                return self._choices[row]
            spread = np.sqrt((self._features @ belief.covariance * self._features).sum(axis=1))
            hopeful = np.argsort(costs - spread)[:_CONTENDERS]
            rows = np.union1d(hopeful[self._is_open[hopeful]], self._measured())
            covariance = self._features[rows] @ belief.covariance @ self._features[rows].T
            shifts = covariance / np.sqrt(covariance.diagonal() + belief.noise**2)
        after = (costs[rows, None, None] + shifts[..., None] * _OUTCOMES).min(axis=0).mean(axis=1)
        if costs.min() - after.min() > _LEAST_WORTH_A_RUN:
            return self._choices[int(rows[after.argmin()])]
        return None if costs.argmin() in self._measured() else self._choices[costs.argmin()]

    def best(self) -> Choice:
        """One that ran, or a part of it."""
        ran = [self._choices[row] for row in self._measured()]
        rows = np.flatnonzero([any(map(choice.issubset, ran)) for choice in self._choices])
        rows = rows[self._is_open[rows]]
        with threadpool_limits(1):
            logs = self._features @ self._belief().mean
        return self._choices[int(rows[(logs + self._prices)[rows].argmin()])]

    def _measured(self) -> NDArray[np.intp]:
        rows = np.unique([self._rows[one.choice] for one in self._observed])
        return np.compress(self._is_open[rows], rows)

    def _belief(self) -> _Belief:
        choices, logs, doubts = zip(*self._observed, strict=True)
        seen = self._features[[self._rows[choice] for choice in choices]]
        random, runs = np.random.default_rng(0), len(logs)
        draws = min(max(_DRAWN_CELLS // seen.size, _FEWEST_DRAWS), _MOST_DRAWS)
        means, variances = self._priors(random, draws)
        noises = random.lognormal(math.log(_USUAL_NOISE), _NOISE_SPREAD, draws)
        outlying = np.where(random.random((draws, runs)) < _OUTLIERS, _OUTLYING, 1)
        errors = (noises[:, None] * outlying) ** 2 + np.square(doubts)
        crossed = variances[:, None, :] * seen
        drifts = (noises * random.lognormal(-1, 1, draws)) ** 2
        covariances = crossed @ seen.T + errors[..., None] * np.eye(runs)
        covariances += drifts[:, None, None] * toeplitz(_PERSISTENCE ** np.arange(runs))
        misses = np.subtract(logs, logs[0]) - means @ seen.T
        pulls = np.linalg.solve(covariances, misses[..., None])[..., 0]
        weights = softmax(-((misses * pulls).sum(axis=1) + np.linalg.slogdet(covariances)[1]) / 2)
        means += np.einsum("dr,drf->df", pulls, crossed)
        mean = weights @ means
        kept = random.choice(draws, _KEPT_DRAWS, p=weights)
        explained = np.linalg.solve(np.linalg.cholesky(covariances[kept]), crossed[kept])
        explained, apart = explained.reshape(-1, len(mean)), means[kept] - mean
        covariance = np.diag(variances[kept].sum(axis=0)) - explained.T @ explained
        covariance = (covariance + apart.T @ apart) / _KEPT_DRAWS
        return _Belief(mean, covariance, float(weights @ noises))

    def _priors(self, random: np.random.Generator, draws: int) -> tuple[Floats, Floats]:
        """The mean and the variance of the level, of each effect and of each pair's."""
        sizes, leans = np.array([(one.size, one.lean) for one in self._settings]).reshape(-1, 2).T
        scales = sizes * random.lognormal(-0.3, _SIZE_SPREAD, (draws, len(sizes)))
        overlaps = _OVERLAP * scales[:, self._pairs].min(axis=2)
        means = np.c_[np.zeros(draws), -leans * scales, np.zeros_like(overlaps)]
        return means, np.c_[np.ones(draws), scales, overlaps] ** 2


def _steps(setting: Setting | None) -> Iterator[Setting]:
    while setting:
        yield setting
        setting = setting.beyond
