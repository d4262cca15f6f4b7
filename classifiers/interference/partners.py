"""Whether a job's partner matters at all.

If each victim loses its own amount and each neighbour costs its own, every full placement is as
good as any other. A gain needs more than that sum, and more than noise.
"""

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import lsqr

from counterd.classifiers.interference.factors import Floats, Measured

_LEVEL = 0.04  # of each of the tests
_LEVEL_OF_A_SIDE = _LEVEL / 2
_SHUFFLES, _POWER_STEPS = 99, 10
_TOO_FEW_TO_SHOW_NOISE, _ASSUMED_ERROR = 16, 0.05  # pairs; of a slowdown that comes without one
_ROUNDING = 1e-9


def jobs_differ(pairs: Measured) -> bool:
    """Whether some victims lose more than others, or some neighbours cost more, beyond chance."""
    values = pairs.slowdown - pairs.slowdown.mean()
    for side in pairs[:2]:
        _, job, counts = np.unique(side, return_inverse=True, return_counts=True)
        between = float((np.bincount(job, values) ** 2 / counts).sum())
        within = max(float(values @ values) - between, _ROUNDING)
        jobs, rest = len(counts) - 1, len(values) - len(counts)
        if (
            jobs
            and rest
            and special.fdtrc(jobs, rest, between / jobs / within * rest) < _LEVEL_OF_A_SIDE
        ):
            return True
    return False


def partners_matter(pairs: Measured) -> bool:
    victim, corunner = (np.unique(side, return_inverse=True)[1] for side in pairs[:2])
    count, shape = len(victim), (victim.max() + 1, corunner.max() + 1)
    rows = np.tile(np.arange(count), 2)
    design = sparse.csr_array((np.ones(2 * count), (rows, np.r_[victim, shape[0] + corunner])))

    def without_sum(values: Floats) -> Floats:
        return np.asarray(values - design @ lsqr(design, values, atol=1e-10, btol=1e-10)[0])

    left, freedom = without_sum(pairs.slowdown), count - sum(shape) + 1
    if freedom < 1 or np.abs(left).max() < np.sqrt(_ROUNDING):
        return False
    if pairs.error.all() or count <= _TOO_FEW_TO_SHOW_NOISE:
        errors = np.where(pairs.error > 0, pairs.error, _ASSUMED_ERROR) * pairs.slowdown
        is_whole = count == shape[0] * shape[1]
        surprise = float(left @ left / np.mean(errors**2))
        if (is_whole or pairs.error.all()) and special.chdtrc(freedom, surprise) < _LEVEL:
            return True
    # Tukey's test: the most sensitive jobs suffer most from the heaviest neighbours.
    product = without_sum((pairs.slowdown - left) ** 2)
    explained = (left @ product) ** 2 / max(float(product @ product), _ROUNDING**2)
    rest = max(float(left @ left - explained), _ROUNDING)
    if freedom > 1 and special.fdtrc(1, freedom - 1, explained / rest * (freedom - 1)) < _LEVEL:
        return True

    # Jobs of one kind may suffer only from their own kind, which leaves no trace in the means.
    def strongest_pattern(values: Floats) -> float:
        matrix, vector = sparse.coo_array((values, (victim, corunner))), start
        for _ in range(_POWER_STEPS):
            vector = matrix.T @ (matrix @ (vector / np.linalg.norm(vector)))
        return float(np.linalg.norm(vector))

    random = np.random.default_rng(0)
    start = random.normal(size=shape[1])
    seen, as_strong = strongest_pattern(left / np.linalg.norm(left)), 1
    for _ in range(_SHUFFLES):
        shuffled = without_sum(random.permutation(left))
        as_strong += strongest_pattern(shuffled / (np.linalg.norm(shuffled) or 1)) >= seen
        if as_strong > _LEVEL * (_SHUFFLES + 1):
            return False
    return True
