"""How much memory an instruction ranges over, from a few of its addresses."""

import math
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Collection, Iterable
from itertools import pairwise

_GAP_FACTOR, _LEAST_GAP = 12, 1 << 16
LEAST_ADDRESSES = 4
_LINE_BITS, _PAGE_BITS, _REMEMBERED, _FEWEST_REPEATS = 6, 12, 512, 4
# A line alone in its page also takes an entry of the TLB, and so costs as much as several.
_BYTES_A_SPREAD_LINE = 512


class Revisits:
    """A thread's latest addresses. Those that come up again show how few there are in all."""

    def __init__(self) -> None:
        self._addresses = deque[int]()
        self._counts = {_LINE_BITS: Counter[int](), _PAGE_BITS: Counter[int]()}

    def add(self, address: int) -> None:
        if self._addresses and self._addresses[-1] == address:
            return  # two timers may fire before the thread has moved on
        self._addresses.append(address)
        oldest = self._addresses.popleft() if len(self._addresses) > _REMEMBERED else None
        for bits, counts in self._counts.items():
            counts[address >> bits] += 1
            if oldest is not None:
                counts[oldest >> bits] -= 1
                if not counts[oldest >> bits]:
                    del counts[oldest >> bits]

    def touched(self, addresses: Collection[int]) -> float:
        """The bytes that these are drawn from, however widely spread. Infinite without repeats."""
        lines, pages = (self._distinct(addresses, bits) for bits in self._counts)
        return min(lines * _BYTES_A_SPREAD_LINE, pages * (1 << _PAGE_BITS))

    def _distinct(self, addresses: Collection[int], bits: int) -> float:
        counts = self._counts[bits]
        seen = [counts[address >> bits] for address in addresses]
        once, twice = seen.count(1) + seen.count(0), seen.count(2)
        if len(seen) - once >= max(_FEWEST_REPEATS, once):
            return len(counts)
        # As in Chao's estimator, a few very busy lines do not hide a multitude of rare ones.
        return len(self._addresses) * once / twice if twice >= _FEWEST_REPEATS else math.inf


def extent(addresses: Iterable[int], member: int) -> tuple[int, int]:
    """The estimated first and last address of the array that `member` lies in.

    Addresses spread over one array leave gaps of one order of size. A far larger gap lies between
    two arrays. An address that stands alone belongs to the sparse whole.
    """
    ordered = sorted(addresses)
    gaps = [high - low for low, high in pairwise(ordered)]
    widest = max(_GAP_FACTOR * sorted(gaps)[(len(gaps) - 1) // 2], _LEAST_GAP)
    first = last = bisect_left(ordered, member)
    while first and gaps[first - 1] <= widest:
        first -= 1
    while last < len(gaps) and gaps[last] <= widest:
        last += 1
    if first == last:
        nearest = min(gaps[max(first - 1, 0) : first + 1])
        return (member - nearest, member + nearest) if nearest < 1 << 30 else (member, member)
    margin = (ordered[last] - ordered[first]) // (last - first)
    return ordered[first] - margin, ordered[last] + margin


def covered(extents: Iterable[tuple[int, int]]) -> int:
    """The bytes in a union of extents."""
    total = end = 0
    for low, high in sorted(extents):
        total += max(0, high - max(low, end))
        end = max(end, high)
    return total
