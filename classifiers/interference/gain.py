"""What a placement gains over partners drawn by lot, and which pairs would make that surer."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.classifiers.interference.factors import Floats, Indices
from counterd.classifiers.interference.forecast import Forecast, spread_of_total
from counterd.classifiers.interference.partners import jobs_differ, partners_matter
from counterd.classifiers.interference.placement import (
    Pairs,
    Placement,
    mean_slowdown,
    random_slowdown,
)

# Of the slowdowns' standard deviation, over the root of the number of different jobs: what the
# model's own doubt leaves out. Chosen on published matrices by benchmarks/interference_plans.py.
UNMODELLED = 0.1
_PAIRS_A_DOUBLING = 1.8  # that each job needs, for each doubling of the number of jobs
_RANDOM_PAIRS = 1000


class Gain(NamedTuple):
    """Mean slowdowns over the placed jobs. `gain` is `random` less `planned`."""

    planned: float
    random: float
    gain: float
    low: float | None  # of the gain; None when no pair was measured
    high: float | None

    @property
    def is_shown(self) -> bool:
        return self.low is not None and self.low > 0


def expected_gain(
    matrix: Forecast,
    kinds: Indices,
    placement: Placement,
    nodes: int,
    unmodelled: float = UNMODELLED,
) -> Gain:
    """`kinds` gives each queued job's row of the matrix.

    A plan seeks out the pairs that were measured low, by luck too. So it is priced twice, with the
    measured values and with the model's, and the interval spans both.
    """

    def priced(slowdowns: Floats) -> tuple[float, float]:
        queued = slowdowns[np.ix_(kinds, kinds)]
        return mean_slowdown(queued, placement), random_slowdown(queued, nodes)

    planned, random = priced(matrix.slowdown)
    if matrix.draws is None:
        return Gain(planned, random, random - planned, None, None)
    smooth_planned, smooth_random = priced(matrix.smooth)
    gains = random - planned, smooth_random - smooth_planned
    distinct = np.unique(kinds)
    spread = float(matrix.slowdown[np.ix_(distinct, distinct)].std()) / math.sqrt(len(distinct))
    reach = spread_of_total(matrix, _weights(matrix, kinds, placement, nodes))
    reach = math.hypot(reach, unmodelled * spread) if placement.together else 0.0
    low = min(gains) - reach
    # With room to spare, it is a gain to leave the right jobs alone, whoever the partners are.
    if low > 0 and not (
        partners_matter(matrix.pairs) or (placement.alone and jobs_differ(matrix.pairs))
    ):
        low = -reach
    return Gain(planned, random, gains[0], low, max(gains) + reach)


def pairs_per_job(jobs: int) -> int:
    """As a victim, and again as a neighbour, for a plan with 80% of a perfect one's gain."""
    return min(jobs, math.ceil(_PAIRS_A_DOUBLING * math.log2(jobs)) or 1)


def pairs_to_measure(matrix: Forecast, distinct: Indices, relied_on: Pairs) -> Pairs:
    """The unmeasured pairs on which the plan rests, then enough others for every job."""
    doubt = np.log(matrix.high / matrix.low)
    chosen = sorted({p for p in relied_on if not matrix.measured[p]}, key=lambda p: (-doubt[p], p))
    known = matrix.measured.copy()
    for pair in chosen:
        known[pair] = True
    queued = np.ix_(distinct, distinct)
    known, doubt = known[queued], doubt[queued]
    before, wanted = known.copy(), pairs_per_job(len(distinct))
    _fill_rows(known, doubt, wanted)
    _fill_rows(known.T, doubt.T, wanted)
    added = np.argwhere(known & ~before)
    added = distinct[added[np.argsort(-doubt[known & ~before], kind="stable")]]
    return chosen + [(victim, corunner) for victim, corunner in added.tolist()]


def _fill_rows(known: NDArray[np.bool_], doubt: Floats, wanted: int) -> None:
    """Mark cells until each row has enough, in the columns that lack most, the least sure first."""
    lacks = wanted - known.sum(axis=0)
    # Among equals, chance chooses: a regular pattern would leave the jobs in separate blocks.
    random = np.random.default_rng(0)
    for row, own_doubt in zip(known, doubt, strict=True):
        if (missing := wanted - row.sum()) > 0:
            worth = lacks.clip(0) + own_doubt / own_doubt.max() + random.random(len(row))
            picks = np.argsort(np.where(row, np.inf, -worth))[:missing]
            row[picks] = True
            lacks[picks] -= 1


def _weights(matrix: Forecast, kinds: Indices, placement: Placement, nodes: int) -> Floats:
    """The gain is a weighted sum over pairs: those of random placements less those of the plan."""
    weights, jobs = np.zeros_like(matrix.slowdown), len(kinds)
    if nodes < jobs:
        first, second = np.triu_indices(jobs, 1)
        taken = np.random.default_rng(0).permutation(len(first))[:_RANDOM_PAIRS]
        np.add.at(weights, (kinds[first[taken]], kinds[second[taken]]), (jobs - nodes) / len(taken))
    for a, b in placement.together:
        weights[kinds[a], kinds[b]] -= 1
    return (weights + weights.T) / jobs
