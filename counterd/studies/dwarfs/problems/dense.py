"""Dense linear algebra: blocked LU factorisation."""

import numpy as np
from scipy.linalg import lu_factor

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem, close

_BLOCK, _TILE = 32, 4 * 16


class Lu(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        # Diagonal dominance makes pivoting needless, so LAPACK swaps no rows either.
        self.matrix = self.random.random((size, size), np.float32) + size * np.eye(size, dtype="f")
        self.work = 2 * size**3 / 3

    def load(self, device: Device) -> None:
        self._matrix = device.upload(self.matrix)
        self.result = device.empty(self.matrix.shape, np.float32)

    def solve(self, device: Device) -> None:
        device.copy(self.result, self._matrix)
        for at in range(0, self.size, _BLOCK):
            step = self.result, self.size, at
            device.launch("lu_diagonal", _BLOCK, *step, group=_BLOCK)
            if rest := self.size - at - _BLOCK:
                device.launch("lu_border", rest, *step, rows=2)
                device.launch("lu_update", rest * rest // _TILE, *step)

    def is_right(self, answer: Array) -> bool:
        reference, _ = lu_factor(self.matrix.astype(float))
        parts = (np.diag, lambda m: np.tril(m, -1), lambda m: np.triu(m, 1))
        return all(close(part(answer), part(reference)) for part in parts)


PROBLEM = Lu
