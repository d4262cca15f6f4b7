"""Spectral methods: a complex FFT of a square whose side is a power of four."""

import numpy as np

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem, close

_TILE = 16


class Fft(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.planes = self.random.standard_normal((2, size, size), np.float32)
        self.work = 5 * size**2 * np.log2(size**2)

    def load(self, device: Device) -> None:
        roots = np.exp(-2j * np.pi * np.arange(self.size) / self.size)
        self._roots = device.upload(roots.astype(np.complex64))
        self._input = device.upload(self.planes)
        self.result, self._spare = (device.empty(self.planes.shape, np.float32) for _ in range(2))

    def solve(self, device: Device) -> None:
        n, data = self.size, self._input
        spans = [4**step for step in range(n.bit_length() // 2)]
        for span in [*spans, None] * 2:
            self.result, self._spare = self._spare, self.result
            if span:
                device.launch("fft_pass", n, data, self.result, self._roots, n, span, rows=n // 4)
            else:
                device.launch("fft_transpose", n, data, self.result, n, rows=2 * n // _TILE)
            data = self.result

    def is_right(self, answer: Array) -> bool:
        reference = np.fft.fft2(self.planes[0].astype(float) + 1j * self.planes[1])
        return close(answer[0] + 1j * answer[1], reference)


PROBLEM = Fft
