"""Graphical models: the chance of each symbol of many sequences under a hidden Markov model."""

import numpy as np

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem, close

_STATES, _LANES, _SYMBOLS, _STEPS = 128, 8, 16, 32


class Forward(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        # Sparse rows make the past matter, so that an error in one step shows in later ones.
        self.transitions = self.random.dirichlet([0.05] * _STATES, _STATES).astype(np.float32)
        self.emissions = self.random.dirichlet([0.5] * _SYMBOLS, _STATES).T.astype(np.float32)
        self.symbols = self.random.integers(_SYMBOLS, size=(_STEPS, size), dtype=np.uint8)
        self.start = np.full((size, _STATES), 1 / _STATES, np.float32)
        self.work = 2 * _STEPS * size * _STATES**2

    def load(self, device: Device) -> None:
        self._start = device.upload(self.start)
        self._model = [device.upload(x) for x in (self.transitions, self.emissions, self.symbols)]
        self._beliefs = [device.empty(self.start.shape, np.float32) for _ in range(2)]
        self.result = device.empty(self.symbols.shape, np.float32)

    def solve(self, device: Device) -> None:
        beliefs, items = self._start, self.size * _STATES // _LANES
        for step in range(_STEPS):
            after = self._beliefs[step % 2]
            buffers = beliefs, after, *self._model, self.result
            device.launch("hmm_forward", items, *buffers, self.size, step)
            beliefs = after

    def is_right(self, answer: Array) -> bool:
        beliefs, scales = self.start.astype(float), []
        for symbols in self.symbols:
            scales.append(beliefs.sum(axis=1))
            beliefs = (beliefs / scales[-1][:, None]) @ self.transitions * self.emissions[symbols]
        return close(answer, np.array(scales))


PROBLEM = Forward
