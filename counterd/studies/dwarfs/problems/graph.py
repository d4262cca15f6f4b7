"""Graph traversal: breadth-first search of a random graph, from vertex 0."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem

_MEAN_DEGREE, _UNSEEN = 6, 255


class Bfs(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        ends = np.arange(size).repeat(_MEAN_DEGREE // 2)
        edges = ends, self.random.integers(size, size=len(ends))
        one_way = csr_array((np.ones(len(ends), np.int8), edges), shape=(size, size))
        self.graph = one_way + one_way.T
        self.work = self.graph.nnz

    def load(self, device: Device) -> None:
        parts = self.graph.indptr, self.graph.indices
        self._graph = [device.upload(part.astype(np.int32)) for part in parts]
        self._start = device.upload(np.where(np.arange(self.size), _UNSEEN, 0).astype(np.uint8))
        self._zero = device.upload(np.zeros(1, np.int32))
        self._deepest = device.empty((1,), np.int32)
        self.result = device.empty((self.size,), np.uint8)

    def solve(self, device: Device) -> None:
        n = self.size
        device.copy(self.result, self._start)
        device.copy(self._deepest, self._zero)
        for depth in range(_UNSEEN - 1):
            device.launch("bfs_level", n, *self._graph, self.result, self._deepest, n, depth)
            if device.download(self._deepest)[0] <= depth:
                break

    def is_right(self, answer: Array) -> bool:
        depths = dijkstra(self.graph, indices=0, unweighted=True)
        return np.array_equal(answer, np.minimum(depths, _UNSEEN))


PROBLEM = Bfs
