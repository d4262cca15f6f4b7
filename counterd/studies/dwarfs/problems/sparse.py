"""Sparse linear algebra: a matrix in CSR form times a vector."""

import numpy as np
from scipy.sparse import csr_array

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem, close

_MEAN_ROW = 32


class Spmv(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        starts = np.cumsum(np.r_[0, self.random.poisson(_MEAN_ROW, size)], dtype=np.int32)
        columns = self.random.integers(size, size=starts[-1], dtype=np.int32)
        values = self.random.standard_normal(starts[-1], np.float32)
        self.matrix = csr_array((values, columns, starts), shape=(size, size))
        self.matrix.sum_duplicates()
        self.vector = self.random.standard_normal(size, np.float32)
        self.work = 2 * self.matrix.nnz

    def load(self, device: Device) -> None:
        indices = (part.astype(np.int32) for part in (self.matrix.indptr, self.matrix.indices))
        self._input = [device.upload(part) for part in (*indices, self.matrix.data, self.vector)]
        self.result = device.empty((self.size,), np.float32)

    def solve(self, device: Device) -> None:
        device.launch("spmv", self.size, *self._input, self.result, self.size)

    def is_right(self, answer: Array) -> bool:
        return close(answer, self.matrix @ self.vector.astype(float))


PROBLEM = Spmv
