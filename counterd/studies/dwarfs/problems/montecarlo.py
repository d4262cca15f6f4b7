"""MapReduce and Monte Carlo: the share of random darts that fall within a circle."""

import numpy as np

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem

_DARTS_PER_ITEM = 256
_CHECKED_AT_ONCE = 1 << 16


class Darts(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.work = size

    def load(self, device: Device) -> None:
        self._zero = device.upload(np.zeros(1, np.int32))
        self.result = device.empty((1,), np.int32)

    def solve(self, device: Device) -> None:
        items = self.size // _DARTS_PER_ITEM
        device.copy(self.result, self._zero)
        device.launch("throw_darts", items, self.result, items)

    def is_right(self, answer: Array) -> bool:
        hits = 0
        for first in range(0, self.size, _CHECKED_AT_ONCE):
            bits = np.arange(first, first + _CHECKED_AT_ONCE, dtype=np.uint32)
            for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
                bits = (bits ^ bits >> shift) * np.uint32(factor)
            hits += int(np.count_nonzero((bits & 0x7FFF) ** 2 + (bits >> 17) ** 2 < 1 << 30))
        return bool(answer[0] == hits and abs(4 * hits / self.size - np.pi) < 0.02)


PROBLEM = Darts
