"""Peaks over a threshold: choose the threshold, keep one peak a cluster, and fit the tail."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from counterd.base.errors import CounterdError
from counterd.studies.pwcet import pareto
from counterd.studies.pwcet.pareto import Floats

FEWEST_PEAKS = 10
FEWEST_TRIED = 25
MOST_PEAKS = 2000
INDEPENDENT = 0.8  # an extremal index below this means that slow runs come in clusters
ACCEPTABLE = 0.75  # about the 10% point of Anderson and Darling's statistic for a fitted tail


@dataclass(frozen=True)
class Tail:
    """A generalised Pareto law for the runs above `threshold`."""

    threshold: float
    exceedances: int
    peaks: int  # fitted: one for each cluster
    extremal_index: float
    scale: float
    shape: float
    log_likelihood: float
    anderson_darling: float


def usual_count(runs: int) -> int:
    """Loretan and Phillips's rule for the number of runs in the tail."""
    return int(min(runs ** (2 / 3) / math.log(math.log(runs)), runs / 2, MOST_PEAKS / 1.5))


def spread_ties(times: Floats) -> tuple[Floats, float]:
    """Spread the ticks of a coarse timer over what they stand for. Also gives the tick, or 0."""
    top = np.sort(times)[-max(2 * usual_count(len(times)), FEWEST_TRIED) :]
    if np.diff(top).all():
        return times, 0.0
    tick = float(np.diff(np.unique(times)[-max(len(np.unique(top)), 10) :]).min())
    return times + tick * np.random.default_rng(0).uniform(-0.5, 0.5, len(times)), tick


def extremal_index(positions: NDArray[np.intp]) -> float:
    """Ferro and Segers's estimate from the gaps between exceedances; 1 means no clusters."""
    gaps = np.diff(positions).astype(float)
    if gaps.max() <= 2:  # one burst, for which the estimator's own answer would be 1
        return 1 / len(positions)
    return min(1.0, float(2 * np.mean(gaps - 1) ** 2 / np.mean((gaps - 1) * (gaps - 2))))


def fit_above(times: Floats, threshold: float) -> tuple[Tail, Floats]:
    """The fitted tail, and the excesses to which it was fitted."""
    positions = np.flatnonzero(times > threshold)
    if len(positions) < FEWEST_PEAKS:
        raise CounterdError(
            f"only {len(positions)} of {len(times)} runs exceed {threshold:g}, and a fit needs "
            f"{FEWEST_PEAKS}; lower the threshold or measure more runs"
        )
    index, excesses = extremal_index(positions), times[positions] - threshold
    if index < INDEPENDENT:
        clusters = max(int(index * len(positions)) + 1, FEWEST_TRIED)
        widest = np.argsort(-np.diff(positions), kind="stable")[: clusters - 1]
        excesses = np.maximum.reduceat(excesses, np.r_[0, np.sort(widest) + 1])
    scale, shape = pareto.fit(excesses[None])
    likelihood = float(pareto.log_likelihood(excesses, scale[0], shape[0]))
    misfit = float(pareto.anderson_darling(excesses[None], scale, shape)[0])
    law = float(scale[0]), float(shape[0])
    return Tail(threshold, len(positions), len(excesses), index, *law, likelihood, misfit), excesses


def choose(times: Floats) -> tuple[Tail, Floats]:
    """The lowest threshold whose tail fits, or else the one that fits best."""
    most = max(min(int(1.5 * usual_count(len(times))), len(times) // 2), FEWEST_PEAKS)
    counts = np.unique(np.geomspace(min(FEWEST_TRIED, most), most, 10).round().astype(int))
    ordered = np.sort(times)[::-1]
    tails = [fit_above(times, float(ordered[count])) for count in counts[::-1]]
    return min(tails, key=lambda pair: max(pair[0].anderson_darling, ACCEPTABLE))
