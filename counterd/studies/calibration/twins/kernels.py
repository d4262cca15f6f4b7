"""Generated kernels with their twins. numba compiles them, so no C compiler is needed.

`python -m counterd.studies.calibration.twins.kernels SEED COUNT` serves them to `measuring`.
"""

import math
import mmap
import random
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import count, islice
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from counterd.collectors import limits, machine
from counterd.studies.calibration.twins import loops
from counterd.studies.calibration.twins.bench import REAL, Program, Step, serve
from counterd.studies.calibration.twins.loops import BLOCK, ROW, Part

_STREAMS, _SCATTERS = list(loops.streams(abs)), list(loops.scatters(abs))
_SPREADS = ("even", "even", "even", "few", "skewed", "runs")
_SIZES_A_LOOP = 2  # compiling takes as long as measuring
_BLOCKS_A_STEP = 8
_COINS, _LEARNABLE_COINS = 1 << 17, 64
_MOST_PLACES, _FEW_PLACES, _RUN = 1 << 20, 64, 32
_LEAST_BYTES, _MOST_BYTES = 192 << 20, 1 << 30


class Loop(NamedTuple):
    """What decides the machine code."""

    access: str
    branch: str
    work: str
    depth: int
    reorders: bool  # whether sums may be vectorised


class Data(NamedTuple):
    size: int  # bytes
    spread: str  # of the places in a table
    odds: float  # that a branch goes the unusual way
    huge_pages: bool


def programs(seed: int, number: int) -> list[Program]:
    return list(islice(_generate(random.Random(seed)), number))


def _generate(chance: random.Random) -> Iterator[Program]:
    private, last, largest = _sizes()
    accesses = _STREAMS + _SCATTERS
    for number in count():
        has_branch = chance.random() < 0.4
        loop = Loop(
            accesses[number % len(accesses)],
            chance.choice(list(loops.branches(abs))[1:]) if has_branch else "straight",
            chance.choice(["nothing"] * 3 + ["polynomial", *list(loops.works(0))[1:]]),
            chance.choice([1, 2, 4, 8, 16, 32]),
            reorders=chance.random() < 0.6,
        )
        ranges = [(private / 8, private / 2), (2 * private, last), (largest / 4, largest)]
        ranges.append(ranges[0] if has_branch else (last, largest))
        for turn, (low, high) in enumerate(chance.sample(ranges, _SIZES_A_LOOP)):
            data = Data(
                round(math.exp(chance.uniform(math.log(low), math.log(max(low, high))))),
                chance.choice(_SPREADS),
                chance.choice([0.01, 0.05, 0.15, 0.3, 0.5, 0.5, 0.8]),
                huge_pages=chance.random() < 0.4,
            )
            name = f"{number}{'ab'[turn]}-{loop.access}-{loop.branch}-{loop.work}"
            family = loop.branch if has_branch else loop.access
            yield Program(name, family, partial(_prepare, loop, data))


@cache
def _sizes() -> tuple[int, int, int]:
    """A core's own cache, the shared one, and the most data that a kernel gets."""
    *_, private, last = (each.size for each in machine.data_caches())
    return (
        private,
        last,
        min(max(6 * last, _LEAST_BYTES), _MOST_BYTES, limits.free_memory() // 8 >> 20 << 20),
    )


def _prepare(loop: Loop, data: Data) -> dict[str, Step]:
    private = _sizes()[0]
    steps = {REAL: _step(loop, data, _COINS)}
    if data.size > private:
        steps["data"] = _step(loop, data._replace(size=private // 4), _COINS)
    if loop.branch != "straight":
        steps["branch"] = _step(loop, data, _LEARNABLE_COINS)
    return steps


def _step(loop: Loop, data: Data, period: int) -> Step:
    """The coins are apart from the data, so that less data does not make them learnable."""
    chance, kernel = np.random.default_rng(0), _compiled(loop)
    unusual = chance.permutation(period) < round(data.odds * period)
    coins = np.resize(unusual * chance.integers(1, 8, period), _COINS).astype(np.uint8)
    length = max(data.size // 8 // BLOCK, 3) * BLOCK
    table = _pool("numbers", data.huge_pages)[-length:]
    arrays: tuple[NDArray[Any], ...]
    if loop.access in _STREAMS:
        arrays = tuple(table[: length // BLOCK // 3 * BLOCK * 3].reshape(3, -1))
    else:
        is_linked = loop.access in ("chase", "hops")
        links = _links(length if is_linked else BLOCK, data, chance)
        arrays = table, _places(length, data.spread, chance), links
    # A twin starts elsewhere, lest it find in the cache what the real one has just loaded.
    turn = count(0 if period == _COINS else length // BLOCK // 7, _BLOCKS_A_STEP)

    def step() -> float:
        kernel(*arrays, coins, next(turn))
        return 1.0

    return step


@cache
def _pool(_use: str, huge_pages: bool) -> NDArray[np.float64]:
    memory = mmap.mmap(-1, _sizes()[2], mmap.MAP_PRIVATE)
    if huge_pages:
        with suppress(OSError):  # the kernel has none
            memory.madvise(mmap.MADV_HUGEPAGE)
    pool = np.frombuffer(memory, np.float64)
    pool.fill(1.0)
    return pool


def _places(length: int, spread: str, chance: np.random.Generator) -> NDArray[np.uint32]:
    number = min(max(length // BLOCK // 4, 2) * BLOCK, _MOST_PLACES)
    places = chance.integers(0, length - _RUN, number, np.uint32)
    few = places[chance.integers(0, _FEW_PLACES, number)]
    if spread == "skewed":
        return np.where(chance.random(number) < 0.95, few, places)
    if spread == "runs":
        return np.array(np.add.outer(places[::_RUN], np.arange(_RUN)).ravel(), np.uint32)
    return few if spread == "few" else places


def _links(length: int, data: Data, chance: np.random.Generator) -> NDArray[np.uint64]:
    is_large = length * 8 > _sizes()[0]
    links = _pool("links", data.huge_pages)[-length:] if is_large else np.empty(length)
    order = chance.permutation(length // ROW) * ROW
    links.view(np.uint64)[order] = np.roll(order, -1)
    links[1] = 0  # where the chase has got to
    return links.view(np.uint64)


@lru_cache(maxsize=1)
def _compiled(loop: Loop) -> Part:
    jit: Any = partial(numba.njit, _nrt=False, error_model="numpy", fastmath=loop.reorders)
    inner = partial(jit, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    then = inner(loops.branches(inner(loops.works(loop.depth)[loop.work]))[loop.branch])
    access = inner((loops.streams(then) | loops.scatters(then))[loop.access])

    def streaming(a: Any, b: Any, c: Any, coins: Any, first: int) -> Any:
        result = 0.0
        for block in range(first, first + _BLOCKS_A_STEP):
            at, coin = block * BLOCK % len(a), block * BLOCK % len(coins)
            end = at + BLOCK
            result += access(a[at:end], b[at:end], c[at:end], coins[coin : coin + BLOCK])
        return result

    def scattering(table: Any, places: Any, links: Any, coins: Any, first: int) -> Any:
        result = 0.0
        for block in range(first, first + _BLOCKS_A_STEP):
            at, coin = block * BLOCK % len(places), block * BLOCK % len(coins)
            result += access(table, places[at : at + BLOCK], links, coins[coin : coin + BLOCK])
        return result

    kernel: Part = jit(streaming if loop.access in _STREAMS else scattering, no_cfunc_wrapper=True)
    return kernel


if __name__ == "__main__":
    serve(programs(int(sys.argv[1]), int(sys.argv[2])))
