"""Whether groups are parted by a gap, or only cut a gradient.

A mixture cuts any long cloud into pieces, and cuts it in the same places again, so stability cannot
tell. Real groups have a valley between them.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtr

from counterd.classifiers.clusters.gaussians import Floats
from counterd.classifiers.clusters.names import group_means

# Rows half way between two groups, over those at the lesser group's middle. Two normal groups that
# are four deviations apart have 0.35.
_NO_VALLEY = 0.35
_CHANCE = 0.005  # of a valley in an even slope; small, as the mixture cuts where rows are sparse
_FEWEST_BETWEEN = 2
_HALF_WINDOW = 1 / 6  # of the way from one group's mean to the other's


def gradients(values: Floats, labels: NDArray[np.intp]) -> list[list[int]]:
    """The sets of groups that run into each other. `values` may hold NaN."""
    means = group_means(values, labels.tolist())
    joined = np.zeros((len(means),) * 2, bool)
    for a, b in combinations(range(len(means)), 2):
        own = np.isin(labels, (a, b))
        filled = np.where(np.isnan(values[own]), means[labels[own]], values[own])
        step = np.nan_to_num(means[b] - means[a])
        if step.any():
            places = np.nan_to_num(filled - means[a]) @ step / (step @ step)
            start, between, end = ((abs(places - at) < _HALF_WINDOW).sum() for at in (0, 0.5, 1))
            lesser = min(start, end)
            is_valley = (
                between < _NO_VALLEY * lesser and bdtr(between, between + lesser, 0.5) < _CHANCE
            )
            joined[a, b] = between >= _FEWEST_BETWEEN and not is_valley
    count, parts = connected_components(joined, directed=False)
    sets = [np.flatnonzero(parts == part).tolist() for part in range(count)]
    return [groups for groups in sets if len(groups) > 1]
