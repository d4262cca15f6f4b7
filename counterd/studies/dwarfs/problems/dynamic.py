"""Dynamic programming: the whole score matrix of a global alignment of two proteins."""

import numpy as np

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem

_TILE, _ALPHABET, _GAP = 16, 20, 10


class Alignment(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.down, self.across = self.random.integers(_ALPHABET, size=(2, size), dtype=np.uint8)
        self.similarity = self.random.integers(-4, 3, (_ALPHABET, _ALPHABET), dtype=np.int32)
        np.fill_diagonal(self.similarity, 6)
        self.gaps = -_GAP * np.arange(size + 1, dtype=np.int32)
        self.work = size**2

    def load(self, device: Device) -> None:
        scores = np.zeros((self.size + 1, self.size + 1), np.int32)
        scores[0] = scores[:, 0] = self.gaps
        self.result = device.upload(scores)
        self._input = [device.upload(part) for part in (self.down, self.across, self.similarity)]

    def solve(self, device: Device) -> None:
        tiles = self.size // _TILE
        for diagonal in range(2 * tiles - 1):
            items = tiles - abs(tiles - 1 - diagonal)
            device.launch(
                "align_diagonal", items, self.result, *self._input, self.size, _GAP, diagonal
            )

    def is_right(self, answer: Array) -> bool:
        row = self.gaps
        for number, residue in enumerate(self.down, 1):
            best = np.maximum(row[:-1] + self.similarity[residue, self.across], row[1:] - _GAP)
            # A run of gaps along the row is a running maximum, once its cost is taken out.
            row = np.maximum.accumulate(np.r_[self.gaps[number], best] - self.gaps) + self.gaps
            if not np.array_equal(answer[number], row):
                return False
        return True


PROBLEM = Alignment
