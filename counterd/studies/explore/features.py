"""What the surrogate sees of a configuration.

Performance depends on more than a factor's size: it has cliffs, it favours powers of two, and it
follows products such as a tile's area. Each such view is a block of columns, and the Gaussian
process learns how much each block and each column matters.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from counterd.studies.explore.space import Space
from counterd.studies.factors import Categorical, Factor, Floats

# The prior logarithm of each kind's weight. Plain size gets the most.
PRIORS = {"size": 0.0, "logarithm": -1.0, "ramps": -1.5, "alignment": -1.5, "product": -2.5}
MOST_RAMPS, RAMPS_IN_ALL = 32, 400
MOST_IN_PRODUCTS = 8
_TYPICAL = 1024
_ALIKE = 0.98  # a logarithm that correlates so well with the plain size adds nothing
_ALIGNMENT_BITS = 12


class _Block(NamedTuple):
    kind: str
    columns: Callable[[Floats], Floats]


class Features:
    def __init__(self, space: Space) -> None:
        evenly = np.tile((np.arange(_TYPICAL)[:, None] + 0.5) / _TYPICAL, len(space.factors))
        rng = np.random.default_rng(0)
        jitter = (rng.random(evenly.shape) - 0.5) / _TYPICAL  # or even steps would hide alignment
        typical = space.at(rng.permuted(evenly + jitter, axis=0))
        self._blocks = list(_blocks(space, typical))
        samples = [block.columns(typical) for block in self._blocks]
        self.block = np.repeat(np.arange(len(samples)), [part.shape[1] for part in samples])
        self.priors = np.array([PRIORS[block.kind] for block in self._blocks])
        self.factors = sum(block.kind == "size" for block in self._blocks)
        kinds = np.array([block.kind for block in self._blocks])[self.block]
        self.sizes = np.flatnonzero(kinds == "size")
        self.for_trees = np.flatnonzero((kinds != "ramps") & (kinds != "logarithm"))
        # Every block gets a variance of 1 in all, however many columns it has.
        self._centre = np.hstack(samples).mean(axis=0)
        spreads = np.array([np.sqrt(part.var(axis=0).sum()) or 1.0 for part in samples])
        self._spread = spreads[self.block]

    def __call__(self, points: Floats) -> Floats:
        columns = np.hstack([block.columns(points) for block in self._blocks])
        return np.asarray((columns - self._centre) / self._spread)


features_of = functools.lru_cache(maxsize=2)(Features)


def _blocks(space: Space, typical: Floats) -> Iterator[_Block]:
    varying = [i for i, factor in enumerate(space.factors) if factor.count > 1] or [0]
    ramps = int(np.clip(RAMPS_IN_ALL // len(varying), 4, MOST_RAMPS))
    for index in varying:
        yield from _blocks_of(space.factors[index], index, typical[:, index], ramps)
    counts = [
        index
        for index, factor in enumerate(space.factors)
        if factor.whole and factor.count > 2 and factor.grid(2)[0] > 0
    ]
    if len(counts) <= MOST_IN_PRODUCTS:
        yield from (_product(list(pair)) for pair in itertools.combinations(counts, 2))


def _product(pair: list[int]) -> _Block:
    return _Block("product", lambda x: np.log(np.maximum(x[:, pair], 0.5)).sum(1, keepdims=True))


def _blocks_of(factor: Factor, index: int, typical: Floats, ramps: int) -> Iterator[_Block]:
    own = [index]
    if isinstance(factor, Categorical) and factor.count > 2:
        yield _Block("size", lambda x: (x[:, own] == np.arange(factor.count)).astype(float))
        return
    yield _Block("size", lambda x: np.clip(factor.position(x[:, own]), -0.5, 1.5))
    if factor.count <= 2:
        return
    knots = factor.grid(ramps + 1)
    yield _Block("ramps", lambda x: np.clip((x[:, own] - knots[:-1]) / np.diff(knots), 0, 1))
    if knots[0] > 0 and np.corrcoef(np.log(typical), factor.position(typical))[0, 1] < _ALIKE:
        yield _Block("logarithm", lambda x: np.log(np.maximum(x[:, own], knots[0] / 2)))
    if factor.whole:
        tests, first = np.unique(_alignment(np.unique(typical)[:, None]), axis=1, return_index=True)
        telling = first[np.count_nonzero(np.diff(tests, axis=0), axis=0) > 1]  # not just a ramp
        if len(telling):
            yield _Block("alignment", lambda x: _alignment(x[:, own])[:, telling])


def _alignment(column: Floats) -> Floats:
    """Whether each number divides by 2, 4, ... 4096, and whether it is a power of two."""
    divides = column % 2.0 ** np.arange(1, _ALIGNMENT_BITS + 1) == 0
    return np.hstack([divides, np.frexp(column)[0] == 0.5], dtype=float)
