"""A Gaussian process whose roughness and noise vary over the space.

The covariance is two Matérn 3/2 terms, one broad and one fine, plus an additive term. Every column
has its own weight in each, drawn towards its block's; the amplitude and the noise are log-linear
in the factors. That makes hundreds of parameters, so the gradient is written out: scikit-learn's
needs a matrix for each of them.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from counterd.studies.explore.features import Features
from counterd.studies.factors import Floats

MOST_TUNED = 700  # points that the parameters are fitted to; the cost is cubic
MOST_HELD = 2500  # points that one process is conditioned on
JITTER = 1e-6
_ROWS = 256


_thread_pools = functools.cache(ThreadpoolController)
PLAIN_PENALTY = 3.5  # off the log weight of all but plain sizes, in a process that prefers them


def one_thread() -> Any:
    """Idle BLAS threads spin, which costs more than they save here and disturbs the next run."""
    return _thread_pools().limit(limits=1)


class Kernel(NamedTuple):
    weights: Floats  # a row for each Matérn term, then the additive term's
    amplitudes: Floats
    swell: Floats  # slopes of the amplitude's logarithm
    noise_slopes: Floats
    noise_level: Floats
    sizes: np.ndarray  # the columns that the slopes apply to

    def scale(self, x: Floats) -> Floats:
        return np.exp(x[:, self.sizes] @ self.swell)

    def noise(self, x: Floats) -> Floats:
        return np.asarray(np.exp(self.noise_level + x[:, self.sizes] @ self.noise_slopes) + JITTER)

    def additive(self, a: Floats, b: Floats) -> Floats:
        return np.asarray((a * self.weights[-1]) @ b.T + 1)

    def between(self, a: Floats, b: Floats) -> Floats:
        total = self.additive(a, b)
        for start in range(0, len(a), _ROWS):  # a few rows at a time, which keeps the peak small
            rows = a[start : start + _ROWS]
            pairs = zip(self.amplitudes, self.weights, strict=False)
            terms = sum(amplitude * _matern(rows, b, weights)[0] for amplitude, weights in pairs)
            total[start : start + _ROWS] += terms * np.outer(self.scale(rows), self.scale(b))
        return total

    def diagonal(self, x: Floats) -> Floats:
        return np.asarray(self.amplitudes.sum() * self.scale(x) ** 2 + x**2 @ self.weights[-1] + 1)


def squared_distances(a: Floats, b: Floats, weights: Floats) -> Floats:
    squares = (a * (-2 * weights)) @ b.T
    squares += (a**2 @ weights)[:, None]
    squares += b**2 @ weights
    return np.asarray(np.maximum(squares, 0, out=squares))


def _matern(a: Floats, b: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The correlation, and its derivative by the squared distance over -1.5."""
    distance = np.sqrt(squared_distances(a, b, 3 * weights))
    decay = np.exp(-np.minimum(distance, 60))  # subnormal numbers are slow
    distance += 1
    distance *= decay
    return distance, decay


class _Posterior:
    """The parameters' negative log posterior. Their priors are independent normal laws."""

    def __init__(self, features: Features, x: Floats, y: Floats, plain: bool = False) -> None:
        self.features, self.x, self.y = features, x, y
        blocks = features.priors - 1 - np.log(features.factors) + np.array([[0], [1.5], [0]])
        if plain:
            blocks -= np.where(features.priors < 0, PLAIN_PENALTY, 0)
        slopes = np.zeros(len(features.sizes))
        # Mean, standard deviation, and the step that the optimiser should find natural.
        priors = [
            (blocks.ravel(), 1.5 if plain else 2.0, 1.0),
            (np.zeros(3 * x.shape[1]), 1.0 if plain else 1.5, 1.0),
            (np.array([0.0, -2.0]), 1.5, 1.0),
            (slopes, (0.01 if plain else 0.8) / np.sqrt(features.factors), 0.125),
            (slopes, 0.5, 0.5),
            (np.array([-5.0]), 2.0, 1.0),
        ]
        means, deviations, steps = zip(*priors, strict=True)
        lengths = list(map(len, means))
        self.mean, self.cuts = np.concatenate(means), np.cumsum(lengths)[:-1]
        self.deviation = np.repeat(deviations, lengths)
        self.step = np.minimum(np.repeat(steps, lengths), self.deviation)

    def kernel(self, moves: Floats) -> Kernel:
        parameters = np.clip(self.mean + self.step * moves, -40, 8)
        blocks, columns, amplitudes, *others = np.split(parameters, self.cuts)
        weights = blocks.reshape(3, -1)[:, self.features.block] + columns.reshape(3, -1)
        return Kernel._make(
            [np.exp(np.minimum(weights, 8)), np.exp(amplitudes), *others, self.features.sizes]
        )

    def __call__(self, moves: Floats) -> tuple[float, Floats]:
        kernel, x, y = self.kernel(moves), self.x, self.y
        scales, noise = np.outer(kernel.scale(x), kernel.scale(x)), kernel.noise(x)
        terms = [_matern(x, x, weights) for weights in kernel.weights[:-1]]
        covariance = kernel.additive(x, x)
        for amplitude, (correlation, _) in zip(kernel.amplitudes, terms, strict=True):
            correlation *= amplitude * scales
            covariance += correlation
        covariance.flat[:: len(y) + 1] += noise
        factor, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        if failed:
            return 1e9, moves
        alpha = lapack.dpotrs(factor, y, lower=True)[0]
        loss = y @ alpha / 2 + np.log(factor.diagonal()).sum()

        # The loss changes by half the sum of `pull` times the change of the covariance.
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        pull = inverse + inverse.T
        pull.flat[:: len(y) + 1] /= 2
        pull -= np.outer(alpha, alpha)
        scales *= pull
        by_weight, by_point = [], []
        for amplitude, (term, decay) in zip(kernel.amplitudes, terms, strict=True):
            decay *= scales
            spread = decay.sum(axis=1) @ x**2 - (decay @ x * x).sum(axis=0)
            by_weight.append(-1.5 * amplitude * spread)
            by_point.append(np.einsum("ij,ij->i", pull, term))
        by_column = kernel.weights * [*by_weight, (pull @ x * x).sum(axis=0) / 2]
        by_noise = pull.diagonal() * (noise - JITTER) / 2
        gradient = [
            *(np.bincount(self.features.block, row) for row in by_column),
            by_column.ravel(),
            np.sum(by_point, axis=1) / 2,
            np.sum(by_point, axis=0) @ x[:, kernel.sizes],
            by_noise @ x[:, kernel.sizes],
            [by_noise.sum()],
        ]
        surprise = moves * self.step / self.deviation
        slope = np.concatenate(gradient) + surprise / self.deviation
        return loss + surprise @ surprise / 2, slope * self.step


def tune(
    features: Features, x: Floats, y: Floats, steps: int, *, plain: bool = False
) -> tuple[Kernel, float]:
    """The likeliest kernel for standardised values, and its negative log posterior.

    `plain` asks for more evidence of steps, alignment and uneven roughness. A search needs that:
    its few, crowded points would be explained by them, and it would chase the explanation.
    """
    posterior = _Posterior(features, x[:MOST_TUNED], y[:MOST_TUNED], plain)
    options = {"maxfun": steps, "maxiter": steps, "ftol": 1e-5}
    with np.errstate(over="ignore", invalid="ignore"):
        found = optimize.minimize(
            posterior, np.zeros_like(posterior.mean), jac=True, method="L-BFGS-B", options=options
        )
    return posterior.kernel(found.x), float(found.fun)


class Process:
    """A kernel conditioned on standardised values. Give them in random order: it may cut them."""

    def __init__(self, kernel: Kernel, x: Floats, y: Floats) -> None:
        self.kernel, self.x, self.y = kernel, x[:MOST_HELD], y[:MOST_HELD]
        covariance = kernel.between(self.x, self.x)
        rounding = 1e-9 * covariance.diagonal()
        covariance.flat[:: len(self.y) + 1] += kernel.noise(self.x) + rounding
        self._factor = linalg.cholesky(covariance.T, lower=True, overwrite_a=True)
        self._alpha = linalg.cho_solve((self._factor, True), self.y)

    def mean(self, x: Floats) -> Floats:
        return np.asarray(self.kernel.between(x, self.x) @ self._alpha)

    def explain(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean, the variance without noise, and E: the data lower the covariance by E'E."""
        cross = self.kernel.between(x, self.x)
        explained = linalg.solve_triangular(self._factor, cross.T, lower=True, check_finite=False)
        variance = self.kernel.diagonal(x) - np.einsum("ij,ij->j", explained, explained)
        return cross @ self._alpha, np.maximum(variance, 0), explained

    def left_out(self) -> tuple[Floats, Floats]:
        """For each of its points, the mean and the variance that the other points give."""
        variance = 1 / lapack.dpotri(self._factor, lower=True)[0].diagonal()
        return self.y - self._alpha * variance, variance
