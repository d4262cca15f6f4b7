"""The slowdown of every ordered pair of jobs, and which pair is worth measuring next."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from counterd.classifiers.interference.factors import NOISE_DEGREES, Draws, Floats, Measured, draw

_Z90 = float(ndtri(0.95))
_NOISE_REACH = float(stdtrit(NOISE_DEGREES, 0.95)) / _Z90
_MOST_BASIS_JOBS = 48
_MOST_CANDIDATES, _DRAWS_AT_ONCE = 1200, 32
_SAME_COLUMN, _ROUNDING = 0.999, 1e-9

# What two jobs may do to each other on a machine where nothing was measured. Published pairs of
# bandwidth-bound jobs reach 2.2, and a job that just fits the shared cache can lose more.
_BLIND_LOG_SLOWDOWN, _BLIND_LOW, _BLIND_HIGH = 0.35, 0.97, (1.15, 3.0)
_PAIRS_TO_HALVE_DOUBT = 3


class Profiles(NamedTuple):
    """What is known of each job from running alone. NaN is not known."""

    sensitivity: Floats  # guesses, from 0 to 1
    pressure: Floats
    features: Floats  # a row for each job, on any scales

    @classmethod
    def unknown(cls, jobs: int) -> "Profiles":
        return cls(np.full(jobs, np.nan), np.full(jobs, np.nan), np.empty((jobs, 0)))


class Forecast(NamedTuple):
    """Matrices with a row for each victim and a column for each corunner."""

    slowdown: Floats
    low: Floats
    high: Floats
    measured: NDArray[np.bool_]
    draws: Draws | None  # None when no pair was measured
    smooth: Floats  # the model's own value, for measured pairs too
    pairs: Measured


def forecast(profiles: Profiles, measured: Measured, seed: int = 0) -> Forecast:
    """Measured pairs keep their value. `low` and `high` bound 90%."""
    guesses = np.nan_to_num([profiles.sensitivity, profiles.pressure], nan=0.5)
    clash = np.outer(*guesses)
    blind_high = np.interp(np.sqrt(clash), (0, 1), _BLIND_HIGH)
    known = np.zeros(clash.shape, dtype=bool)
    if not len(measured.victim):
        low = np.full(clash.shape, _BLIND_LOW)
        guess = np.exp(_BLIND_LOG_SLOWDOWN * clash)
        return Forecast(guess, low, blind_high, known, None, guess, measured)

    design = np.column_stack([*guesses, _basis(profiles.features)])
    draws = draw(design, measured, np.random.default_rng(seed))
    centre, variance = _moments(draws)
    noise = _NOISE_REACH * draws.noise.mean(axis=0)
    below = _Z90 * np.sqrt(variance + noise[:, None] ** 2)
    # A handful of pairs may all be harmless ones, so the first doubt fades slowly.
    doubt = 0.5 ** (len(measured.victim) / _PAIRS_TO_HALVE_DOUBT)
    above = np.maximum(below, doubt * np.log(blind_high))

    pairs = measured.victim, measured.corunner
    known[pairs], smooth = True, np.exp(centre)
    centre[pairs] = np.log(measured.slowdown)
    error = np.where(measured.error > 0, measured.error, noise[measured.victim])
    below[pairs] = above[pairs] = _Z90 * error
    low, high = np.exp(centre - below), np.exp(centre + above)
    return Forecast(np.exp(centre), low, high, known, draws, smooth, measured)


def most_telling(result: Forecast, allowed: NDArray[np.bool_], count: int) -> list[tuple[int, int]]:
    """The unmeasured pairs whose results would remove most of the uncertainty about the rest."""
    victim, corunner = np.nonzero(allowed & ~result.measured)
    width = np.log(result.high / result.low)[victim, corunner]
    widest = np.argsort(-width, kind="stable")[:_MOST_CANDIDATES]
    victim, corunner = victim[widest], corunner[widest]
    if result.draws is None:
        return list(zip(victim.tolist(), corunner.tolist(), strict=True))[:count]
    values = _log_slowdowns(result.draws, victim, corunner)
    values = (values - values.mean(axis=0)) / np.sqrt(len(values))
    covariance = values.T @ values
    noise = result.draws.noise.mean(axis=0)[victim] ** 2
    chosen: list[int] = []
    for _ in range(min(count, len(victim))):
        total = covariance.diagonal() + noise
        worth = np.einsum("ij,ij->i", covariance, covariance) / total
        worth[chosen] = -1
        chosen.append(best := int(worth.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / total[best])
    return [(int(victim[index]), int(corunner[index])) for index in chosen]


def spread_of_total(result: Forecast, weights: Floats) -> float:
    """Half the width of the 90% interval of a weighted sum of slowdowns."""
    assert result.draws is not None
    victim, corunner = np.nonzero(weights)
    slopes = (weights * result.slowdown)[victim, corunner]
    shared = np.var(_log_slowdowns(result.draws, victim, corunner) @ slopes)
    noise = _NOISE_REACH * result.draws.noise.mean(axis=0)[victim]
    own = np.sum((slopes * noise)[~result.measured[victim, corunner]] ** 2)
    return _Z90 * float(np.sqrt(shared + own))


def _log_slowdowns(draws: Draws, victim: NDArray[np.intp], corunner: NDArray[np.intp]) -> Floats:
    """A row for each draw and a column for each pair."""
    values: Floats = np.einsum("dpk,dpk->dp", draws.victim[:, victim], draws.corunner[:, corunner])
    values += np.outer(draws.twin, victim == corunner)
    return values


def _moments(draws: Draws) -> tuple[Floats, Floats]:
    """The square of a dot product is a dot product of products, so no draw's matrix is needed."""
    count, jobs, width = draws.victim.shape
    one, other = np.triu_indices(width)
    total, squares = np.zeros((2, jobs, jobs))
    for start in range(0, count, _DRAWS_AT_ONCE):
        victim, corunner = (side[start : start + _DRAWS_AT_ONCE] for side in draws[:2])
        total += np.tensordot(victim, corunner, ((0, 2), (0, 2)))
        products = [side[..., one] * side[..., other] for side in (victim, corunner)]
        products[0] *= np.where(one == other, 1, 2)
        squares += np.tensordot(products[0], products[1], ((0, 2), (0, 2)))
    with_itself = _log_slowdowns(draws, np.arange(jobs), np.arange(jobs))
    np.fill_diagonal(total, with_itself.sum(axis=0))
    np.fill_diagonal(squares, np.square(with_itself).sum(axis=0))
    return total / count, np.maximum(squares / count - (total / count) ** 2, 0)


def _basis(features: Floats) -> Floats:
    """Columns whose regression is a Gaussian process over profiles, with an exponential kernel."""
    table = np.ma.masked_invalid(features)
    table = table[:, np.ma.filled(table.std(axis=0) > _ROUNDING * abs(table).max(axis=0), False)]
    if not table.size:
        return np.empty((len(features), 0))
    scaled = ((table - table.mean(axis=0)) / table.std(axis=0)).filled(0)
    # Two columns that say the same, such as a share and its complement, count once.
    same = np.abs(np.atleast_2d(np.corrcoef(scaled.T))) > _SAME_COLUMN
    scaled = scaled[:, ~np.triu(same, 1).any(axis=0)]
    anchors = np.unique(scaled, axis=0)
    anchors = anchors[:: -(-len(anchors) // _MOST_BASIS_JOBS)]

    def kernel(rows: Floats) -> Floats:
        distances = np.column_stack([np.linalg.norm(rows - one, axis=1) for one in anchors])
        likeness: Floats = np.exp(-distances / np.sqrt(rows.shape[1]))
        return likeness

    values, vectors = np.linalg.eigh(kernel(anchors))
    basis: Floats = kernel(scaled) @ vectors / np.sqrt(values.clip(_ROUNDING))
    return basis
