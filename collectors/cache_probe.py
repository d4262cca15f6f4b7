"""Finds how much of the last-level cache a program can use, by chasing pointers.

A virtual machine, or a processor made of several dies, gives far less than it advertises.
`python -m counterd.collectors.cache_probe PRIVATE_BYTES LAST_BYTES` prints the size.
"""

import mmap
import sys
import time
from collections.abc import Callable
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

_LINE_WORDS, _MOST_STEPS, _ROUNDS = 8, 200_000, 3
_CLOSE_ENOUGH = 1.25
_LARGEST_BYTES = 1 << 29


def chain_over(size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """An array whose cache lines each hold the index of the next, and the order of that cycle."""
    order = np.random.default_rng(0).permutation(size // (8 * _LINE_WORDS)) * _LINE_WORDS
    # numpy's own arrays get huge pages, which most programs' memory does not.
    chain = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.int64, size // 8)
    chain[order] = np.roll(order, -1)
    return chain, order


def latency_ns(size: int) -> float:
    """Of dependent loads over `size` bytes, the interpreter's constant cost included."""
    chain, order = chain_over(size)
    links, at, times = chain.data, 0, []
    for _ in range(_ROUNDS):
        started = time.thread_time_ns()
        for _ in repeat(None, min(len(order), _MOST_STEPS)):
            at = links[at]
        times.append((time.thread_time_ns() - started) / min(len(order), _MOST_STEPS))
    return min(times[1:])  # the first round finds the cache as building the chain left it


def usable_bytes(private: int, last: int, latency: Callable[[int], float] = latency_ns) -> int:
    """The size at which a load costs halfway between a hit and a miss."""
    low, high = 2 * private, min(2 * last, _LARGEST_BYTES)
    halfway = (latency(low) + latency(high)) / 2
    while high > _CLOSE_ENOUGH * low:
        middle = round((low * high) ** 0.5)
        low, high = (middle, high) if latency(middle) < halfway else (low, middle)
    return min(round((low * high) ** 0.5), last)


if __name__ == "__main__":
    sys.stdout.write(str(usable_bytes(int(sys.argv[1]), int(sys.argv[2]))))
