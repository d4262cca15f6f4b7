"""MG: V-cycles for Poisson's equation on a periodic grid.

A grid of n points a side is stored with a layer of ghost points: (n + 2)^3 values, x fastest.
"""

import math

import numpy as np

from counterd.npb.kernels.jit import Floats, Integers, compiled, internal
from counterd.npb.kernels.random import SEED, fill
from counterd.npb.kernels.team import Member, Team, barrier, share
from counterd.npb.problems import MG
from counterd.npb.reference_values import agrees

Weights = tuple[float, float, float, float]  # centre, faces, edges, corners
MINUS_A = (8 / 3, 0.0, -1 / 6, -1 / 12)
SMOOTHER_SMALL = (-3 / 8, 1 / 32, -1 / 64, 0.0)
SMOOTHER_LARGE = (-3 / 17, 1 / 33, -1 / 61, 0.0)
RESTRICTION = (1 / 2, 1 / 4, 1 / 8, 1 / 16)
CHARGES = 10


@internal
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@internal
def wrap(member: Member, grid: Floats) -> None:
    """Refresh the ghost points, once this member has written its planes."""
    n = len(grid) - 2
    first, last = share(member, n)
    for k in range(first + 1, last + 1):
        plane = grid[k]
        for j in range(1, n + 1):
            plane[j, 0], plane[j, n + 1] = plane[j, n], plane[j, 1]
        copy(plane[n], plane[0])
        copy(plane[1], plane[n + 1])
    barrier(member)
    first, last = share(member, n + 2)
    for j in range(first, last):
        copy(grid[n, j], grid[0, j])
        copy(grid[1, j], grid[n + 1, j])
    barrier(member)


@internal
def fold_rows(grid: Floats, k: int, j: int, weights: Weights, own: Floats, side: Floats) -> None:
    """Reduce the nine rows round (k, j) to two: the stencil is own[i] + side[i-1] + side[i+1]."""
    below, level, above = grid[k - 1], grid[k], grid[k + 1]
    for i in range(len(grid)):
        centre = level[j, i]
        cross = level[j - 1, i] + level[j + 1, i] + below[j, i] + above[j, i]
        diagonal = below[j - 1, i] + below[j + 1, i] + above[j - 1, i] + above[j + 1, i]
        own[i] = weights[0] * centre + weights[1] * cross + weights[2] * diagonal
        side[i] = weights[1] * centre + weights[2] * cross + weights[3] * diagonal


@internal
def add_stencil(
    member: Member, target: Floats, base: Floats, weights: Weights, grid: Floats, rows: Floats
) -> None:
    """target = base + stencil(grid)"""
    n, own, side, total = len(grid) - 2, rows[0], rows[1], rows[2]
    first, last = share(member, n)
    for k in range(first + 1, last + 1):
        for j in range(1, n + 1):
            fold_rows(grid, k, j, weights, own, side)
            # Through a spare row, since the loop would stay scalar when target is base.
            for i in range(n):
                total[i] = base[k, j, i + 1] + own[i + 1] + side[i] + side[i + 2]
            copy(total[:n], target[k, j][1:])
    wrap(member, target)


@internal
def restrict(member: Member, fine: Floats, coarse: Floats, rows: Floats) -> None:
    n, own, side = len(coarse) - 2, rows[0], rows[1]
    first, last = share(member, n)
    for k in range(first + 1, last + 1):
        for j in range(1, n + 1):
            fold_rows(fine, 2 * k, 2 * j, RESTRICTION, own, side)
            for i in range(n):
                coarse[k, j, i + 1] = own[2 * i + 2] + side[2 * i + 1] + side[2 * i + 3]
    wrap(member, coarse)


@internal
def prolong(member: Member, coarse: Floats, fine: Floats, keep: float, rows: Floats) -> None:
    """fine = keep * fine + the trilinear interpolation of coarse, ghost points included."""
    mean = rows[0]
    first, last = share(member, len(fine))
    for k in range(first, last):
        below, above = coarse[k // 2], coarse[(k + 1) // 2]
        for j in range(len(fine)):
            south, north, row = j // 2, (j + 1) // 2, fine[k, j]
            for i in range(len(coarse)):
                mean[i] = (
                    below[south, i] + below[north, i] + above[south, i] + above[north, i]
                ) / 4
            for i in range(len(coarse) - 1):
                row[2 * i] = keep * row[2 * i] + mean[i]
                row[2 * i + 1] = keep * row[2 * i + 1] + (mean[i] + mean[i + 1]) / 2
    barrier(member)


@internal
def sum_squares(member: Member, grid: Floats) -> float:
    n, total = len(grid) - 2, 0.0
    first, last = share(member, n)
    for k in range(first + 1, last + 1):
        for j in range(1, n + 1):
            for i in range(1, n + 1):
                total += grid[k, j, i] * grid[k, j, i]
    return total


@compiled
def solve(
    member: Member,
    all_u: Floats,
    all_r: Floats,
    starts: Integers,
    v: Floats,
    smoother: Weights,
    cycles: int,
    scratch: Floats,
    squares: Floats,
) -> None:
    def level_of(levels: Floats, level: int) -> Floats:
        side = (2 << level) + 2
        return levels[starts[level] : starts[level + 1]].reshape((side, side, side))

    rows, top = scratch[member.rank], len(starts) - 2
    top_u, top_r = level_of(all_u, top), level_of(all_r, top)
    add_stencil(member, top_r, v, MINUS_A, top_u, rows)
    squares[0, member.rank] = sum_squares(member, top_r)
    for _ in range(cycles):
        for level in range(top, 0, -1):
            fine, coarse = level_of(all_r, level), level_of(all_r, level - 1)
            restrict(member, fine, coarse, rows)
        for level in range(top + 1):
            u, r = level_of(all_u, level), level_of(all_r, level)
            if level == 0:
                if member.rank == 0:
                    all_u[: u.size] = 0.0
                barrier(member)
            else:
                prolong(member, level_of(all_u, level - 1), u, 1.0 if level == top else 0.0, rows)
                add_stencil(member, r, v if level == top else r, MINUS_A, u, rows)
            add_stencil(member, u, u, smoother, r, rows)
        add_stencil(member, top_r, v, MINUS_A, top_u, rows)
    squares[1, member.rank] = sum_squares(member, top_r)


def place_charges(v: Floats) -> None:
    """+1 where a random field is largest, -1 where it is smallest."""
    n = len(v) - 2
    plane, state = np.empty(n * n), SEED
    extremes = []
    for k in range(n):
        state = fill(plane, state)
        for place in np.flatnonzero(np.abs(plane - 0.5) > 0.5 - 10 * CHARGES / n**3):
            extremes.append((plane[place], k + 1, place // n + 1, place % n + 1))
    extremes.sort()
    for charge, chosen in ((-1, extremes[:CHARGES]), (1, extremes[-CHARGES:])):
        for _, z, y, x in chosen:
            v[z, y, x] = charge


class Benchmark:
    def __init__(self, size_class: str, team: Team) -> None:
        self.size_class, self.team = size_class, team
        n, self.cycles = MG[size_class]
        sizes = [((2 << level) + 2) ** 3 for level in range(n.bit_length() - 1)]
        starts = np.cumsum([0, *sizes])
        self.u, r, v = team.zeros(sum(sizes)), team.zeros(sum(sizes)), team.zeros((n + 2,) * 3)
        place_charges(v)
        smoother = SMOOTHER_SMALL if size_class in "SWA" else SMOOTHER_LARGE
        self.problem = (self.u, r, starts, v, smoother)
        self.scratch, self.squares = np.zeros((team.size, 4, n + 16)), np.zeros((2, team.size))
        team.run(solve, *self.problem, 1, self.scratch, self.squares)

    def reset(self) -> None:
        self.u.fill(0)

    def run(self) -> None:
        self.team.run(solve, *self.problem, self.cycles, self.scratch, self.squares)

    def verify(self) -> bool:
        points = MG[self.size_class].n ** 3
        return agrees("mg", self.size_class, [math.sqrt(self.squares[1].sum() / points)])
