"""Does extreme value theory apply to this trace? Four checks, a grade, and a margin for drift."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import special
from statsmodels.tsa import stattools

from counterd.studies.pwcet import pareto
from counterd.studies.pwcet.pareto import Floats
from counterd.studies.pwcet.peaks import FEWEST_PEAKS, INDEPENDENT, Tail

SIGNIFICANT, SURE = 0.05, 0.001
LONGEST_PERIOD, PERIOD_RUNS = 100, 50_000
BDS_WINDOWS, BDS_RUNS = 4, 500  # its cost is quadratic
DRIFT_WINDOWS = 10
FEW_RUNS = 500
INFINITE_MEAN_SHAPE = 1


@dataclass(frozen=True)
class Check:
    passed: bool
    method: str
    statistic: float
    p_value: float | None
    meaning: str


def check(times: Floats, tail: Tail) -> dict[str, Check]:
    # Normal scores of the ranks: otherwise one huge run hides every pattern in the rest.
    scores = np.empty(len(times))
    shuffled = np.random.default_rng(0).permutation(len(times))  # so that ties have no order
    order = shuffled[np.argsort(times[shuffled])]
    scores[order] = special.ndtri((np.arange(len(times)) + 0.5) / len(times))
    with warnings.catch_warnings(action="ignore"):  # KPSS's table ends at 0.01 and 0.1
        lags = int(12 * (len(times) / 100) ** 0.25)
        level, level_p = map(float, tuple(stattools.kpss(scores, nlags=lags))[:2])
        pieces = np.array_split(scores, min(BDS_WINDOWS, -(-len(times) // BDS_RUNS)))
        pairs = [tuple(map(float, stattools.bds(piece[-BDS_RUNS:]))) for piece in pieces]
    pattern, pattern_p = min(pairs, key=lambda pair: pair[1])
    pattern_p = min(pattern_p * len(pairs), 1.0)
    method = "BDS"
    if pattern_p >= SIGNIFICANT and (period := _ljung_box(scores))[1] < SURE:
        method, (pattern, pattern_p) = "Ljung-Box", period
    fit_p = pareto.fit_p_value(tail.anderson_darling, tail.peaks, tail.shape)
    steady, independent, fits = (p >= SIGNIFICANT for p in (level_p, pattern_p, fit_p))
    alone = tail.extremal_index >= INDEPENDENT
    clusters = f"slow runs come in clusters of about {1 / tail.extremal_index:.2g}"
    return {
        "stationarity": Check(
            steady, "KPSS", level, level_p, "the level is steady" if steady else "the level drifts"
        ),
        "independence": Check(
            independent,
            method,
            pattern,
            pattern_p,
            "runs are independent" if independent else "runs depend on those before them",
        ),
        "extremal_independence": Check(
            alone,
            "extremal index",
            tail.extremal_index,
            None,
            "slow runs come alone" if alone else clusters,
        ),
        "goodness_of_fit": Check(
            fits,
            "Anderson-Darling",
            tail.anderson_darling,
            fit_p,
            f"the slowest runs {'follow' if fits else 'do not follow'} the fitted tail",
        ),
    }


def _ljung_box(scores: Floats) -> tuple[float, float]:
    """BDS compares neighbours only, so it misses a slow run that comes every tenth time."""
    lags = min(LONGEST_PERIOD, len(scores) // 5)
    scores = scores[-PERIOD_RUNS:]
    covariances = stattools.acovf(scores, nlag=lags)
    statistics, p_values = stattools.q_stat(covariances[1:] / covariances[0], len(scores))
    return float(statistics[-1]), float(p_values[-1])


def grade(checks: dict[str, Check], tail: Tail, times: Floats) -> tuple[str, str]:
    """`good`, `fair` or `poor`, and why."""
    runs, tied = len(times), int((times == times.max()).sum())
    failed = [one.meaning for one in checks.values() if not one.passed]
    grave = []
    if not checks["goodness_of_fit"].passed:
        grave.append(checks["goodness_of_fit"].meaning)
    if runs < FEW_RUNS:
        grave.append(f"{runs} runs are too few to show rare events")
    if tail.shape >= INFINITE_MEAN_SHAPE:
        grave.append("a few runs are far slower than any usual tail allows")
    if tied >= max(FEWEST_PEAKS, tail.exceedances / 2):
        grave.append(f"{tied} runs tie for the slowest, so a timeout or the timer hides the tail")
    if grave:
        reasons = "; ".join(dict.fromkeys([*grave, *failed]))
        return "poor", f"Take the bound as a rough guide: {reasons}."
    if failed:
        return (
            "fair",
            f"The tail fits, but {'; '.join(failed)}. The bound allows for what was seen.",
        )
    return "good", "Every check passed. No check can show that conditions will stay as they were."


def drift_margin(times: Floats, checks: dict[str, Check]) -> float:
    """How far the level may yet rise, if runs are not independent draws: as far as it has ranged.

    The range is twice the rise from the middle window to the highest. So a steady trend counts in
    full, and a fast spell at the start, which threatens no bound, does not.
    """
    if all(one.passed for name, one in checks.items() if name != "goodness_of_fit"):
        return 0.0
    windows = min(DRIFT_WINDOWS, len(times) // 10)
    runs = times[len(times) % windows :].reshape(windows, -1)
    levels = np.quantile(runs, [0.5, 0.9, 0.99], axis=1, method="lower")
    return 2 * float((levels.max(axis=1) - np.median(levels, axis=1)).max())
