"""Combinational logic: the CRC-32 of many pages."""

import zlib

import numpy as np

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem

_PAGE_WORDS, _POLYNOMIAL = 256, 0xEDB88320


class Crc(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.pages = self.random.integers(1 << 32, size=(size, _PAGE_WORDS), dtype=np.uint32)
        self.work = self.pages.nbytes

    def load(self, device: Device) -> None:
        tables, table = [], np.arange(256, dtype=np.uint32)
        for _ in range(8):
            for _ in range(8):
                table = table >> 1 ^ (table & 1) * np.uint32(_POLYNOMIAL)
            tables.append(table)
        self._input = device.upload(self.pages), device.upload(np.array(tables, np.uint32))
        self.result = device.empty((self.size,), np.uint32)

    def solve(self, device: Device) -> None:
        device.launch("crc32", self.size, *self._input, self.result, self.size)

    def is_right(self, answer: Array) -> bool:
        return np.array_equal(answer, [zlib.crc32(page.tobytes()) for page in self.pages])


PROBLEM = Crc
