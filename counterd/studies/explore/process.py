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
_ROWS, _STRIP_ROWS = 256, 64
_UPPER_HALF = np.triu(np.ones((_STRIP_ROWS, _STRIP_ROWS))) - np.eye(_STRIP_ROWS) / 2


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


class _Strip(NamedTuple):
    """Some rows of a symmetric matrix, from the diagonal on.

    Whole matrices would double the work, and making them at every step would double it again.
    """

    rows: slice
    rest: slice
    terms: Floats  # a layer for each Matérn term
    decays: Floats

    @classmethod
    def at(cls, start: int, size: int) -> "_Strip":
        stop = min(start + _STRIP_ROWS, size)
        terms, decays = np.empty((2, 2, stop - start, size - start))
        return cls(slice(start, stop), slice(start, size), terms, decays)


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
        self._covariance = np.zeros((len(y), len(y)))
        self._strips = [_Strip.at(start, len(y)) for start in range(0, len(y), _STRIP_ROWS)]

    def kernel(self, moves: Floats) -> Kernel:
        parameters = np.clip(self.mean + self.step * moves, -40, 8)
        blocks, columns, amplitudes, *others = np.split(parameters, self.cuts)
        weights = blocks.reshape(3, -1)[:, self.features.block] + columns.reshape(3, -1)
        return Kernel._make(
            [np.exp(np.minimum(weights, 8)), np.exp(amplitudes), *others, self.features.sizes]
        )

    def __call__(self, moves: Floats) -> tuple[float, Floats]:
        kernel, x, y = self.kernel(moves), self.x, self.y
        noise = kernel.noise(x)
        self._fill(kernel, noise)
        factor, failed = lapack.dpotrf(self._covariance.T, lower=True, overwrite_a=True)
        if failed:
            return 1e9, moves
        alpha = lapack.dpotrs(factor, y, lower=True)[0]
        loss = y @ alpha / 2 + np.log(factor.diagonal()).sum()

        # The loss changes by half the sum of `pull` times the change of the covariance.
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
        by_noise = (inverse.diagonal() - alpha**2) * (noise - JITTER) / 2
        by_column, by_point = np.zeros(kernel.weights.shape), np.zeros((2, len(y)))
        for rows, rest, terms, decays in self._strips:
            pull = inverse[rows, rest] - np.outer(alpha[rows], alpha[rest])
            pull[:, : len(pull)] *= _UPPER_HALF[: len(pull), : len(pull)]
            terms *= pull
            decays *= pull
            by_point[:, rows] += terms.sum(axis=2)
            by_point[:, rest] += terms.sum(axis=1)
            spreads = decays.sum(axis=2) @ x[rows] ** 2 + decays.sum(axis=1) @ x[rest] ** 2
            by_column[:-1] -= 1.5 * (spreads - 2 * (decays @ x[rest] * x[rows]).sum(axis=1))
            by_column[-1] += (pull @ x[rest] * x[rows]).sum(axis=0)
        by_column *= kernel.weights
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

    def _fill(self, kernel: Kernel, noise: Floats) -> None:
        """The covariance's upper triangle, and each strip's Matérn terms."""
        x, scale = self.x, kernel.scale(self.x)
        for rows, rest, terms, decays in self._strips:
            scales = np.outer(scale[rows], scale[rest])
            for term, amplitude in enumerate(kernel.amplitudes):
                correlation, decay = _matern(x[rows], x[rest], kernel.weights[term])
                np.multiply(correlation, size := amplitude * scales, out=terms[term])
                np.multiply(decay, size, out=decays[term])
            self._covariance[rows, rest] = kernel.additive(x[rows], x[rest]) + terms[0] + terms[1]
        self._covariance.flat[:: len(x) + 1] += noise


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
