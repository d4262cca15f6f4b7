"""The generalised Pareto law of excesses over a threshold, for many samples at once.

scipy fits one sample at a time, which is too slow for a bootstrap.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]

SHAPES = np.linspace(0, 0.975, 40)  # from an exponential tail to the heaviest with a finite mean
SCALES = 161


def fit(excesses: Floats, zooms: int = 8) -> tuple[Floats, Floats]:
    """The maximum-likelihood scale and shape of each row, with the shape at least -1.

    Given shape/scale, the best shape has a closed form, so the search has one dimension.
    """
    largest = excesses.max(axis=1, keepdims=True)
    scaled, rows = excesses / largest, np.arange(len(excesses))
    grid, step = np.tile(np.arange(-8.25, 16, 1.0), (len(excesses), 1)), 1.0
    for _ in range(zooms + 1):
        ratio = np.expm1(np.where(grid == 0, 1e-9, grid))
        shape = np.log1p(ratio[:, :, None] * scaled[:, None, :]).mean(axis=2)
        best = np.where(shape < -1, np.inf, np.log(shape / ratio) + shape).argmin(axis=1)
        step /= 3
        grid = grid[rows, best][:, None] + step * np.arange(-2, 3)
    return (shape / ratio)[rows, best] * largest[:, 0], shape[rows, best]


def excess(scale: Floats | float, shape: Floats | float, share: Floats | float) -> Floats:
    """The excess that this share of all excesses exceeds."""
    return np.asarray(scale * special.boxcox(1 / np.asarray(share), shape))


def _log_survival(excesses: Floats | float, scale: Floats | float, shape: Floats | float) -> Floats:
    shape = np.where(shape == 0, 1e-12, shape)
    return np.asarray(-np.log1p(np.maximum(shape * excesses / scale, 1e-15 - 1)) / shape)


def log_likelihood(excesses: Floats, scale: Floats | float, shape: Floats | float) -> Floats:
    scale, shape = np.asarray(scale)[..., None], np.asarray(shape)[..., None]
    terms = (1 + shape) * _log_survival(excesses, scale, shape) - np.log(scale)
    return np.asarray(terms.sum(axis=-1))


def anderson_darling(excesses: Floats, scale: Floats, shape: Floats) -> Floats:
    """The statistic of each row against its own fit."""
    above = _log_survival(np.sort(excesses, axis=1), scale[:, None], shape[:, None])
    below = np.log(np.maximum(-np.expm1(above), 1e-12))
    count = excesses.shape[1]
    return np.asarray(-count - (np.arange(1, 2 * count, 2) * (below + above[:, ::-1])).mean(axis=1))


def fit_p_value(statistic: float, count: int, shape: float, resamples: int = 199) -> float:
    """By parametric bootstrap, since tables that ignore the fitting are too lenient."""
    count = min(count, 200)  # the statistic's distribution has settled by then
    samples = excess(1, max(shape, -0.9), 1 - np.random.default_rng(0).random((resamples, count)))
    statistics = anderson_darling(samples, *fit(samples, zooms=3))
    return float((1 + (statistics >= statistic).sum()) / (resamples + 1))


def plausible(excesses: Floats) -> tuple[Floats, Floats, Floats]:
    """Scales and shapes on a grid, with their posterior weights.

    The prior is Coles and Dixon's penalty, which reins in the shape when peaks are few.
    No shape is negative: that would assert a hard upper limit, which no measurement can show.
    """
    # For any shape, the likely scales lie within a few standard errors of its best one.
    best = np.full(len(SHAPES), np.median(excesses))
    for _ in range(40):
        damped = excesses / (1 + np.outer(SHAPES / best, excesses))
        best = (1 + SHAPES) * damped.mean(axis=1)
    errors = np.sqrt((1 + 2 * SHAPES) / len(excesses))
    scale = best[:, None] * np.exp(np.outer(errors, np.linspace(-4.5, 5.5, SCALES)))
    likelihood = np.array(
        [log_likelihood(excesses, *one) for one in zip(scale, SHAPES, strict=True)]
    )
    weight = (
        np.exp(likelihood - likelihood.max()) * (errors * np.exp(-SHAPES / (1 - SHAPES)))[:, None]
    )
    return scale.ravel(), np.repeat(SHAPES, SCALES), (weight / weight.sum()).ravel()
