"""Block maxima and the generalised extreme value law: a second opinion on the tail."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from counterd.base.errors import CounterdError
from counterd.studies.pwcet.pareto import Floats

FEWEST_BLOCKS = 10
BLOCK_COUNTS = (30, 60, 120)
SMALLEST_BLOCK = 3


@dataclass(frozen=True)
class BlockMaxima:
    block: int
    blocks: int
    location: float
    scale: float
    shape: float
    log_likelihood: float
    cramer_von_mises: float

    def level(self, probability: float) -> float:
        """The time that one run exceeds with this probability."""
        rate = -self.block * np.log1p(-probability)
        return float(self.location + self.scale * special.boxcox(1 / rate, self.shape))


def fit_blocks(times: Floats, block: int) -> BlockMaxima:
    blocks = len(times) // block
    maxima = times[: blocks * block].reshape(blocks, block).max(axis=1)
    if blocks < FEWEST_BLOCKS or not np.ptp(maxima):
        raise CounterdError(
            f"blocks of {block} runs give {len(np.unique(maxima))} different maxima, and a fit "
            f"needs {FEWEST_BLOCKS}; choose smaller blocks"
        )
    middle, spread = np.median(maxima), stats.iqr(maxima) or np.ptp(maxima)
    scaled = (maxima - middle) / spread

    def cost(law: Floats) -> float:
        location, scale, shape = law
        if scale <= 0 or shape < -1 or (shape * (scaled - location) / scale <= -1).any():
            return np.inf
        reduced = np.log1p((shape or 1e-12) * (scaled - location) / scale) / (shape or 1e-12)
        return float(blocks * np.log(scale) + ((1 + shape) * reduced + np.exp(-reduced)).sum())

    # genextreme.fit would take longer than all the rest of the analysis.
    with warnings.catch_warnings(action="ignore"):
        start = [[0, 1, 0], [-0.3, 1, 0], [0, 0.6, 0], [0, 1, 0.1]]
        options = {"initial_simplex": start, "xatol": 1e-5, "fatol": 1e-7}
        best = optimize.minimize(cost, start[0], method="Nelder-Mead", options=options)
    location, scale, shape = best.x
    fitted = stats.genextreme.cdf(np.sort(scaled), -shape, location, scale)
    misfit = 1 / (12 * blocks) + ((fitted - (np.arange(blocks) + 0.5) / blocks) ** 2).sum()
    law = middle + spread * location, spread * scale, shape, -best.fun - blocks * np.log(spread)
    return BlockMaxima(block, blocks, *map(float, (*law, misfit)))


def choose(times: Floats) -> BlockMaxima | None:
    """The block size that fits best, or None when the runs are too few for blocks."""
    sizes = {len(times) // count for count in BLOCK_COUNTS if len(times) // count >= SMALLEST_BLOCK}
    fits = [fit_blocks(times, size) for size in sorted(sizes)]
    return min(fits, key=lambda one: one.cramer_von_mises, default=None)
