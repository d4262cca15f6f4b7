"""SP: scalar pentadiagonal solves along the x, y and z lines, between changes of variables."""

import math

from counterd.npb.kernels.blocks import ZERO, Vector, add, load, store
from counterd.npb.kernels.flow import (
    AXES,
    Axis,
    FlowBenchmark,
    Grid,
    diffusivity,
    line_along,
    primitives,
)
from counterd.npb.kernels.jit import Floats, compiled, inlined
from counterd.npb.kernels.team import Member, barrier, share

BETA = math.sqrt(0.5)


@inlined
def sound_speed(q: float, e: float) -> float:
    return math.sqrt(0.56 * (e - q))


@inlined
def to_waves(r: Vector, u: Vector) -> Vector:
    """The residual, in the waves that travel along x."""
    volume, vx, vy, vz, q, e = primitives(u)
    s = sound_speed(q, e)
    acoustic = 0.4 * (q * r[0] - vx * r[1] - vy * r[2] - vz * r[3] + r[4]) / s
    gx, gy, gz = r[1] - vx * r[0], r[2] - vy * r[0], r[3] - vz * r[0]
    weight = BETA * volume
    fast, slow = weight * (acoustic + gx), weight * (acoustic - gx)
    return r[0] - acoustic / s, volume * gz, -volume * gy, fast, slow


@inlined
def turn(z: Vector, u: Vector, direction: int) -> Vector:
    """From the waves along one axis to those along the next; after z, to the change of u."""
    mean, gap = (z[3] + z[4]) / 2, BETA * (z[3] - z[4])
    if direction == 0:
        return -z[1], z[0], gap, mean - BETA * z[2], mean + BETA * z[2]
    if direction == 1:
        return gap, -z[2], z[1], mean - BETA * z[0], mean + BETA * z[0]
    _, vx, vy, vz, q, e = primitives(u)
    s = sound_speed(q, e)
    sigma = 2 * BETA * u[0] * mean / s
    gx, gy, gz = -u[0] * z[1], u[0] * z[0], u[0] * gap
    heat = vx * gx + vy * gy + vz * gz + 2.5 * s * s * sigma
    return add((0.0, gx, gy, gz, heat), z[2] + sigma, (1.0, vx, vy, vz, q))


@inlined
def transport(grid: Grid, u: Vector, axis: Axis) -> tuple[float, float, float]:
    """How far a point's flow, sound and diffusion reach in a time step, in grid terms."""
    volume, vx, vy, vz, q, e = primitives(u)
    steps, speed = grid.n - 1, axis[0] * vx + axis[1] * vy + axis[2] * vz
    half = grid.dt * steps / 2
    spread = grid.dt * steps * steps * (diffusivity(axis) + 0.196 * volume)
    return half * speed, half * sound_speed(q, e), spread


Factors = tuple[float, float, float, float, float]


@inlined
def eliminate(row: Vector, before: float, after: float, earlier: Factors, last: Factors) -> Factors:
    """Factor a row, given the two above it, with a wave's own speeds added to its neighbours.

    The result is: both entries left of the diagonal, 1 / pivot, both scaled entries right of it.
    """
    near = row[1] - before - row[0] * earlier[3]
    scale = 1 / (row[2] - row[0] * earlier[4] - near * last[3])
    return row[0], near, scale, scale * (row[3] + after - near * last[4]), scale * row[4]


@inlined
def per_wave(flow: float, fast: float, slow: float) -> Vector:
    return flow, flow, flow, fast, slow


@inlined
def subtract_each(x: Vector, a: Vector, y: Vector) -> Vector:
    """x - a y, component by component"""
    return (
        x[0] - a[0] * y[0],
        x[1] - a[1] * y[1],
        x[2] - a[2] * y[2],
        x[3] - a[3] * y[3],
        x[4] - a[4] * y[4],
    )


@compiled
def solve_lines(member: Member, grid: Grid, u: Floats, r: Floats, scratch: Floats) -> None:
    n = grid.n
    first, last = share(member, (n - 2) * (n - 2))
    for direction in range(3):
        axis = AXES[direction]
        for line in range(first, last):
            start, stride = line_along(grid, direction, line)
            # Fetched first, in a short loop, so that the cache misses overlap.
            for place in range(n):
                point, work = start + place * stride, scratch[place]
                state, z = load(u, point), load(r, point)
                store(work, 0, to_waves(z, state) if direction == 0 else z)
                work[1, 0], work[1, 1], work[1, 2] = transport(grid, state, axis)
            flow = fast = slow = old_flow = old_fast = old_slow = z = old_z = ZERO
            for place in range(1, n - 1):
                work = scratch[place]
                below, above = load(scratch[place - 1], 1), load(scratch[place + 1], 1)
                left, right = -below[0] - below[2], above[0] - above[2]
                row = (0.0, left, 1 + 2 * work[1, 2], right, 0.0)
                row = add(row, grid.dt, load(grid.dissipation, place))
                old_flow, flow = flow, eliminate(row, 0.0, 0.0, old_flow, flow)
                old_fast, fast = fast, eliminate(row, below[1], above[1], old_fast, fast)
                old_slow, slow = slow, eliminate(row, -below[1], -above[1], old_slow, slow)
                rest = add(load(work, 0), -row[0], old_z)
                rest = subtract_each(rest, per_wave(flow[1], fast[1], slow[1]), z)
                old_z, z = z, subtract_each(ZERO, per_wave(-flow[2], -fast[2], -slow[2]), rest)
                store(work, 0, z)
                store(work, 2, per_wave(flow[3], fast[3], slow[3]))
                store(work, 3, per_wave(flow[4], fast[4], slow[4]))
            z = old_z = ZERO
            for place in range(n - 2, 0, -1):
                point, work = start + place * stride, scratch[place]
                rest = subtract_each(load(work, 0), load(work, 3), old_z)
                old_z, z = z, subtract_each(rest, load(work, 2), z)
                store(r, point, turn(z, load(u, point), direction))
        barrier(member)


class Benchmark(FlowBenchmark):
    kernel = "sp"
    implicit_step = staticmethod(solve_lines)
