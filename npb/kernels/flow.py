"""The compressible-flow problem that BT, SP and LU share. They differ in the implicit step.

A field holds five values for each point (density, momentum, energy), x fastest. An axis is
given as its unit vector, so that one formula serves all three.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from counterd.npb.kernels.blocks import (
    IDENTITY,
    ZERO,
    ZERO_BLOCK,
    Block,
    Vector,
    add,
    add_block,
    load,
    store,
)
from counterd.npb.kernels.jit import Floats, compiled, inlined
from counterd.npb.kernels.team import Member, Team, barrier, share
from counterd.npb.problems import FLOW
from counterd.npb.reference_values import agrees

Axis = tuple[float, float, float]
X, Y, Z = AXES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)

# For each component of the exact solution: a constant, then x, y, z, their squares, and so on.
EXACT = np.array(
    [
        [2, 0, 0, 4, 5, 3, 0.5, 0.02, 0.01, 0.03, 0.5, 0.4, 0.3],
        [1, 0, 0, 0, 1, 2, 3, 0.01, 0.03, 0.02, 0.4, 0.3, 0.5],
        [2, 2, 0, 0, 0, 2, 3, 0.04, 0.03, 0.05, 0.3, 0.5, 0.4],
        [2, 2, 0, 0, 0, 2, 3, 0.03, 0.05, 0.04, 0.2, 0.1, 0.3],
        [5, 4, 3, 2, 0.1, 0.4, 0.3, 0.05, 0.04, 0.03, 0.1, 0.3, 0.2],
    ]
)


class Grid(NamedTuple):
    n: int
    pitch: int  # points stored along x and y: odd, to spread lines over the cache's sets
    dt: float
    dissipation: Floats  # for each place on a line, its row of a quarter of the fourth difference


@inlined
def primitives(u: Vector) -> tuple[float, float, float, float, float, float]:
    """1 / density, the velocity, and the kinetic and total energy of unit mass."""
    volume = 1 / u[0]
    vx, vy, vz = u[1] * volume, u[2] * volume, u[3] * volume
    return volume, vx, vy, vz, (vx * vx + vy * vy + vz * vz) / 2, u[4] * volume


@inlined
def diffusivity(axis: Axis) -> float:
    return 0.75 + 0.25 * axis[2]


@inlined
def fluxes(u: Vector, axis: Axis) -> tuple[Vector, Vector]:
    """The convective flux along an axis, and the quantity that diffuses along it."""
    _, vx, vy, vz, q, e = primitives(u)
    x, y, z = axis
    speed, p = x * vx + y * vy + z * vz, 0.4 * (u[4] - u[0] * q)
    convected = add((0.0, x * p, y * p, z * p, speed * p), speed, u)
    heat = 1.96 * e - 0.96 * q + speed * speed / 6
    viscous = (0.0, (1 + x / 3) * vx, (1 + y / 3) * vy, (1 + z / 3) * vz, heat)
    return convected, add(add(ZERO, diffusivity(axis), u), 0.1, viscous)


@inlined
def jacobians(u: Vector, axis: Axis) -> tuple[Block, Block]:
    """The derivatives of both `fluxes`."""
    volume, vx, vy, vz, q, e = primitives(u)
    x, y, z = axis
    speed, enthalpy = x * vx + y * vy + z * vz, 1.4 * e - 0.4 * q
    d_speed = (-speed, x, y, z, 0.0)  # times the density
    d_pressure = (0.4 * q, -0.4 * vx, -0.4 * vy, -0.4 * vz, 0.4)
    convected = (
        (0.0, x, y, z, 0.0),
        add(add((0.0, speed, 0.0, 0.0, 0.0), vx, d_speed), x, d_pressure),
        add(add((0.0, 0.0, speed, 0.0, 0.0), vy, d_speed), y, d_pressure),
        add(add((0.0, 0.0, 0.0, speed, 0.0), vz, d_speed), z, d_pressure),
        add(add((0.0, 0.0, 0.0, 0.0, speed), enthalpy, d_speed), speed, d_pressure),
    )
    kx, ky, kz = 1 + x / 3, 1 + y / 3, 1 + z / 3
    hx, hy, hz = (kx - 1.96) * vx, (ky - 1.96) * vy, (kz - 1.96) * vz
    viscous = (
        ZERO,
        (-kx * vx, kx, 0.0, 0.0, 0.0),
        (-ky * vy, 0.0, ky, 0.0, 0.0),
        (-kz * vz, 0.0, 0.0, kz, 0.0),
        (-hx * vx - hy * vy - hz * vz - 1.96 * e, hx, hy, hz, 1.96),
    )
    uniform = add_block(ZERO_BLOCK, diffusivity(axis), IDENTITY)
    return convected, add_block(uniform, 0.1 * volume, viscous)


@inlined
def coupling(grid: Grid, u: Vector, axis: Axis, side: float) -> Block:
    """The implicit block of the neighbour `u`, which lies before (side -1) or after (+1)."""
    convected, diffused = jacobians(u, axis)
    steps = grid.n - 1
    carried = add_block(ZERO_BLOCK, side * grid.dt * steps / 2, convected)
    return add_block(carried, -grid.dt * steps * steps, diffused)


@inlined
def add_centre(block: Block, grid: Grid, u: Vector, axis: Axis) -> Block:
    steps = grid.n - 1
    return add_block(block, 2 * grid.dt * steps * steps, jacobians(u, axis)[1])


@inlined
def add_differences(
    total: Vector, grid: Grid, u: Floats, point: int, place: int, stride: int, axis: Axis
) -> Vector:
    before, here, after = load(u, point - stride), load(u, point), load(u, point + stride)
    f_before, g_before = fluxes(before, axis)
    f_after, g_after = fluxes(after, axis)
    steps, w = grid.n - 1.0, load(grid.dissipation, place)
    total = add(total, steps / 2, add(f_before, -1.0, f_after))
    total = add(total, steps * steps, add(add(g_before, 1.0, g_after), -2.0, fluxes(here, axis)[1]))
    total = add(add(add(total, -w[1], before), -w[2], here), -w[3], after)
    # Beyond the boundary the weights are zero, and the field has a spare plane to read.
    return add(add(total, -w[0], load(u, point - 2 * stride)), -w[4], load(u, point + 2 * stride))


@compiled
def residual(member: Member, grid: Grid, u: Floats, forcing: Floats, r: Floats) -> None:
    """r = dt (L(u) - forcing), at the interior points."""
    n, pitch = grid.n, grid.pitch
    first, last = share(member, (n - 2) * (n - 2))
    for line in range(first, last):
        k, j = line // (n - 2) + 1, line % (n - 2) + 1
        for i in range(1, n - 1):
            point = (k * pitch + j) * pitch + i
            total = add(ZERO, -1.0, load(forcing, point))
            total = add_differences(total, grid, u, point, i, 1, X)
            total = add_differences(total, grid, u, point, j, pitch, Y)
            total = add_differences(total, grid, u, point, k, pitch * pitch, Z)
            store(r, point, add(ZERO, grid.dt, total))
    barrier(member)


@compiled
def advance(member: Member, u: Floats, factor: float, change: Floats) -> None:
    first, last = share(member, len(u))
    for point in range(first, last):
        store(u, point, add(load(u, point), factor, load(change, point)))
    barrier(member)


@inlined
def line_along(grid: Grid, axis: int, line: int) -> tuple[int, int]:
    """The boundary point at which an interior line starts, and the stride along it."""
    outer, inner, pitch = line // (grid.n - 2) + 1, line % (grid.n - 2) + 1, grid.pitch
    if axis == 0:
        return (outer * pitch + inner) * pitch, 1
    if axis == 1:
        return outer * pitch * pitch + inner, pitch
    return outer * pitch + inner, pitch * pitch


def exact_solution(n: int) -> Floats:
    places = np.linspace(0, 1, n)
    x, y, z = (polyval(places, EXACT[:, 1 + a :: 3].T).T * places[:, None] for a in range(3))
    return np.asarray(EXACT[:, 0] + x + y[:, None] + z[:, None, None])


def first_guess(exact: Floats) -> Floats:
    """The exact boundary, and inside it a blend of the six faces."""
    t = np.linspace(0, 1, len(exact))[:, None]
    remainder = np.ones_like(exact)
    for axis in range(3):
        faces = np.moveaxis(exact, axis, 2)
        np.moveaxis(remainder, axis, 2)[:] *= 1 - (1 - t) * faces[:, :, :1] - t * faces[:, :, -1:]
    guess = exact.copy()
    guess[1:-1, 1:-1, 1:-1] = 1 - remainder[1:-1, 1:-1, 1:-1]
    return guess


def dissipation_rows(n: int) -> Floats:
    rows: Floats = np.tile([1.0, -4, 6, -4, 1], (n, 1))
    reached = np.arange(n)[:, None] + np.arange(-2, 3)
    rows[(reached < 1) | (reached > n - 2)] = 0
    rows[[1, n - 2], 2] = 5
    return rows / 4


class FlowBenchmark:
    """Subclasses give the kernel's name and its implicit step, which turns r into the change."""

    kernel: str
    implicit_step: Callable[[Member, Grid, Floats, Floats, Floats], None]
    relaxation = 1.0

    def __init__(self, size_class: str, team: Team) -> None:
        self.size_class, self.team = size_class, team
        n, self.steps, dt = FLOW[self.kernel][size_class]
        self.grid = Grid(n, n | 1, dt, dissipation_rows(n))
        self.u, self.r, self.forcing = (team.zeros(((n + 1) * (n | 1) ** 2, 5)) for _ in range(3))
        self.scratch = team.zeros((team.size, n + 2, 5, 5))
        self.cube(self.u)[:] = exact_solution(n)
        self.guess = first_guess(self.cube(self.u))
        team.run(residual, self.grid._replace(dt=1.0), self.u, self.r, self.forcing)
        team.run(self.march, 1)

    def cube(self, field: Floats) -> Floats:
        """A view of a field, indexed by z, y, x and component."""
        n, pitch = self.grid.n, self.grid.pitch
        return field.reshape(n + 1, pitch, pitch, 5)[:n, :n, :n]

    def march(self, member: Member, steps: int) -> None:
        for _ in range(steps):
            residual(member, self.grid, self.u, self.forcing, self.r)
            self.implicit_step(member, self.grid, self.u, self.r, self.scratch[member.rank])
            advance(member, self.u, self.relaxation, self.r)

    def reset(self) -> None:
        self.cube(self.u)[:] = self.guess

    def run(self) -> None:
        self.team.run(self.march, self.steps)

    def figures(self) -> list[float]:
        """The five residuals, then the five errors."""
        self.team.run(residual, self.grid._replace(dt=1.0), self.u, self.forcing, self.r)
        fields = self.cube(self.r), self.cube(self.u) - exact_solution(self.grid.n)
        squares = [np.mean(field[1:-1, 1:-1, 1:-1] ** 2, axis=(0, 1, 2)) for field in fields]
        return list(np.sqrt(squares).ravel())

    def verify(self) -> bool:
        return agrees(self.kernel, self.size_class, self.figures())
