"""N-body methods: the softened gravity of every body on every other."""

import numpy as np
from scipy.spatial.distance import cdist

from counterd.studies.dwarfs.devices.base import Array, Device
from counterd.studies.dwarfs.problems.base import Problem, close

_SOFTENING = 0.01
_MOST_CHECKED, _CHECKED_AT_ONCE = 4096, 64


class Gravity(Problem):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.bodies = self.random.random((4, size), np.float32)
        self.work = size**2

    def load(self, device: Device) -> None:
        self._bodies = device.upload(self.bodies)
        self.result = device.empty((3, self.size), np.float32)

    def solve(self, device: Device) -> None:
        device.launch("gravity", self.size, self._bodies, self.result, self.size, _SOFTENING)

    def is_right(self, answer: Array) -> bool:
        places, masses = self.bodies[:3].T.astype(float), self.bodies[3]
        # All pairs take numpy half a minute at the largest size, so a random sample is checked.
        checked = self.random.permutation(self.size)[:_MOST_CHECKED]
        pulls = []
        for some in np.split(places[checked], len(checked) // _CHECKED_AT_ONCE):
            squares = cdist(some, places, "sqeuclidean") + _SOFTENING
            strengths = masses / (squares * np.sqrt(squares))
            pulls.append(strengths @ places - strengths.sum(axis=1, keepdims=True) * some)
        return close(answer.T[checked], np.concatenate(pulls))


PROBLEM = Gravity
