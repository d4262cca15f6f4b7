"""Structured grids: speckle-reducing anisotropic diffusion of an image."""

import numpy as np

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem, close

STEPS = 4
_RATE = 0.5


class Srad(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.image = np.exp(self.random.random((size, size), np.float32))
        # The speckle's squared variation, which decays as the image gets smoother.
        first = float(self.image.var() / self.image.mean() ** 2)
        self.speckles = [first * float(np.exp(-step / 3)) for step in range(STEPS)]
        self.work = STEPS * size**2

    def load(self, device: Device) -> None:
        self._image = device.upload(self.image)
        self.result, self._spare, self._coefficients = (
            device.empty(self.image.shape, np.float32) for _ in range(3)
        )

    def solve(self, device: Device) -> None:
        n, image = self.size, self._image
        for speckle in self.speckles:
            self.result, self._spare = self._spare, self.result
            known = image, self._coefficients
            device.launch("srad_coefficients", n, *known, n, speckle, rows=n)
            device.launch("srad_diffuse", n, *known, self.result, n, _RATE, rows=n)
            image = self.result

    def is_right(self, answer: Array) -> bool:
        image = self.image.astype(float)
        for speckle in self.speckles:
            north, south, west, east = (near - image for near in _neighbours(image))
            gradient = (north**2 + south**2 + west**2 + east**2) / image**2
            laplacian = (north + south + west + east) / image
            variation = (gradient / 2 - laplacian**2 / 16) / (1 + laplacian / 4) ** 2
            c = np.clip(1 / (1 + (variation - speckle) / (speckle * (1 + speckle))), 0, 1)
            _, c_south, _, c_east = _neighbours(c)
            image += _RATE / 4 * (c * (north + west) + c_south * south + c_east * east)
        return close(answer, image)


def _neighbours(values: Array) -> tuple[Array, ...]:
    padded = np.pad(values, 1, mode="edge")
    return padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]


PROBLEM = Srad
