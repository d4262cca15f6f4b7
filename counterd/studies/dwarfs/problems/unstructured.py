"""Unstructured grids: the Euler equations on a Delaunay mesh whose cells are in random order."""

import numpy as np
from scipy.spatial import Delaunay

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem, close

_STEPS, _COURANT, _GAMMA = 4, 0.8, 1.4


class Euler(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        mesh = Delaunay(self.random.random((size, 2)))
        count = len(mesh.simplices)
        order = self.random.permutation(count)
        # Edge k lies opposite corner k. Beyond the boundary a cell sees itself.
        beside = np.where(mesh.neighbors < 0, np.arange(count)[:, None], mesh.neighbors)
        self.neighbours = np.argsort(order)[beside[order]].T.astype(np.int32)
        corners = mesh.points[mesh.simplices[order]]
        dx, dy = (np.roll(corners, -2, axis=1) - np.roll(corners, -1, axis=1)).T
        self.normals = np.array([dy, -dx], np.float32)
        low, high = (1, -0.3, -0.3, 2.5), (1.5, 0.3, 0.3, 3.5)
        self.cells = self.random.uniform(low, high, (count, 4)).astype(np.float32)
        self.work = _STEPS * count

    def load(self, device: Device) -> None:
        self._cells = device.upload(self.cells)
        self._mesh = device.upload(self.neighbours), device.upload(self.normals)
        self.result, self._spare = (device.empty(self.cells.shape, np.float32) for _ in range(2))

    def solve(self, device: Device) -> None:
        count, cells = len(self.cells), self._cells
        for _ in range(_STEPS):
            self.result, self._spare = self._spare, self.result
            device.launch("euler_step", count, cells, self.result, *self._mesh, count, _COURANT)
            cells = self.result

    def is_right(self, answer: Array) -> bool:
        cells = self.cells.T.astype(float)
        for _ in range(_STEPS):
            own, other = cells[:, None], cells[:, self.neighbours]
            (own_flux, own_speed), (other_flux, other_speed) = map(self._flux, (own, other))
            speed = np.maximum(own_speed, other_speed)
            outflow = (own_flux + other_flux - speed * (other - own)).sum(axis=1) / 2
            cells = cells - _COURANT * outflow / speed.sum(axis=0)
        return close(answer.T, cells)

    def _flux(self, cells: Array) -> tuple[Array, Array]:
        density, momentum, energy = cells[0], cells[1:3], cells[3]
        across = (momentum * self.normals).sum(axis=0) / density
        pressure = (_GAMMA - 1) * (energy - (momentum**2).sum(axis=0) / density / 2)
        flux = cells * across + pressure * np.array([0 * across, *self.normals, across])
        return flux, abs(across) + np.sqrt(_GAMMA * pressure / density) * np.hypot(*self.normals)


PROBLEM = Euler
