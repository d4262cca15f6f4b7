"""EP: Gaussian pairs by the polar method, tallied in square rings."""

import math

import numpy as np

from counterd.npb.kernels.jit import Floats, Integers, compiled
from counterd.npb.kernels.random import fill, skip
from counterd.npb.kernels.team import Member, Team, share
from counterd.npb.problems import EP
from counterd.npb.reference_values import agrees

SEED = 271828183
BATCH = 2**17  # numbers, two for each pair


@compiled
def tally(member: Member, states: Integers, scratch: Floats, sums: Floats, rings: Integers) -> None:
    numbers, counts = scratch[member.rank], rings[member.rank]
    sum_x = sum_y = 0.0
    first, last = share(member, len(states))
    for batch in range(first, last):
        fill(numbers, states[batch])
        for i in range(BATCH // 2):
            x, y = 2 * numbers[2 * i] - 1, 2 * numbers[2 * i + 1] - 1
            t = x * x + y * y
            if t <= 1:
                factor = math.sqrt(-2 * math.log(t) / t)
                x, y = x * factor, y * factor
                counts[np.uint32(max(abs(x), abs(y)))] += 1
                sum_x += x
                sum_y += y
    sums[member.rank, 0], sums[member.rank, 1] = sum_x, sum_y


class Benchmark:
    def __init__(self, size_class: str, team: Team) -> None:
        self.size_class, self.team = size_class, team
        numbers = 2 ** (EP[size_class] + 1)
        self.states = np.array([skip(start, SEED) for start in range(0, numbers, BATCH)])
        self.scratch = team.zeros((team.size, BATCH))
        self.sums = np.zeros((team.size, 2))
        self.rings = np.zeros((team.size, 32), np.int64)  # ten are used; the rest keeps rows apart
        team.run(tally, self.states[: team.size], self.scratch, self.sums, self.rings)

    def reset(self) -> None:
        self.rings.fill(0)

    def run(self) -> None:
        self.team.run(tally, self.states, self.scratch, self.sums, self.rings)

    def verify(self) -> bool:
        return agrees("ep", self.size_class, self.sums.sum(axis=0))
