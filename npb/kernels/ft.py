"""FT: a diffusion equation solved in Fourier space, by Stockham transforms of blocks of lines."""

import math

import numpy as np
from numpy.typing import NDArray

from counterd.npb.kernels.jit import Floats, Integers, compiled, inlined, internal
from counterd.npb.kernels.random import draw, skip
from counterd.npb.kernels.team import Member, Team, barrier, share
from counterd.npb.problems import FT
from counterd.npb.reference_values import agrees

Complexes = NDArray[np.complex128]
BLOCK = 32  # lines transformed together
ROW = 2 * BLOCK  # one point of each line: the real parts, then the imaginary parts
DECAY = -4e-6 * math.pi**2


@internal
def stockham(buffers: Floats, n: int, roots: Complexes, sign: float) -> int:
    """Transform the block in the first of two buffers, and say which holds the result."""
    groups, length, current = n // 2, 1, 0
    while groups:
        x, y = buffers[current], buffers[1 - current]
        for group in range(groups):
            root = roots[group * (len(roots) // groups)]
            cosine, sine = root.real, sign * root.imag
            for k in range(length):
                source, target = group * length + k, 2 * group * length + k
                a, b, total, turned = x[source], x[source + n // 2], y[target], y[target + length]
                for i in range(BLOCK):
                    a_real, a_imaginary, b_real, b_imaginary = (
                        a[i],
                        a[i + BLOCK],
                        b[i],
                        b[i + BLOCK],
                    )
                    real, imaginary = a_real - b_real, a_imaginary - b_imaginary
                    total[i], total[i + BLOCK] = a_real + b_real, a_imaginary + b_imaginary
                    turned[i] = cosine * real - sine * imaginary
                    turned[i + BLOCK] = cosine * imaginary + sine * real
        groups, length, current = groups // 2, length * 2, 1 - current
    return current


@internal
def transform_axis(
    member: Member,
    grid: Complexes,
    counts: tuple[int, int, int],
    strides: tuple[int, int, int],
    roots: Complexes,
    sign: float,
    buffers: Floats,
) -> None:
    """Counts and strides are those of: sheets, lines in a sheet, points on a line."""
    x, n = buffers[0], counts[2]
    first, last = share(member, counts[0])
    for sheet in range(first, last):
        for line in range(0, counts[1], BLOCK):
            start = sheet * strides[0] + line * strides[1]
            for j in range(n):
                for i in range(BLOCK):
                    value = grid[np.uint64(start + j * strides[2] + i * strides[1])]
                    x[j, i], x[j, i + BLOCK] = value.real, value.imag
            result = buffers[stockham(buffers, n, roots, sign)]
            for j in range(n):
                for i in range(BLOCK):
                    value = complex(result[j, i], result[j, i + BLOCK])
                    grid[np.uint64(start + j * strides[2] + i * strides[1])] = value
    barrier(member)


@internal
def transform(
    member: Member, grid: Complexes, roots: Complexes, sign: float, buffers: Floats
) -> None:
    nz, ny, pitch = grid.shape
    nx, plane, flat = pitch - 1, ny * pitch, grid.reshape(grid.size)
    barrier(member)
    transform_axis(member, flat, (nz, ny, nx), (plane, pitch, 1), roots, sign, buffers)
    transform_axis(member, flat, (nz, nx, ny), (plane, 1, pitch), roots, sign, buffers)
    transform_axis(member, flat, (ny, nx, nz), (pitch, 1, plane), roots, sign, buffers)


@inlined
def squared_wave_number(index: int, n: int) -> int:
    wave = min(index, n - index)
    return wave * wave


@compiled
def evolve(
    member: Member,
    spectrum: Complexes,
    field: Complexes,
    damping: Floats,
    states: Integers,
    roots: Complexes,
    scratch: Floats,
    checksums: Complexes,
) -> None:
    nz, ny, nx = damping.shape
    first, last = share(member, nz)
    for k in range(first, last):
        state = states[k]
        for j in range(ny):
            across = squared_wave_number(k, nz) + squared_wave_number(j, ny)
            for i in range(nx):
                state, real = draw(state)
                state, imaginary = draw(state)
                spectrum[k, j, i] = complex(real, imaginary)
                damping[k, j, i] = math.exp(DECAY * (across + squared_wave_number(i, nx)))
    transform(member, spectrum, roots, 1.0, scratch[member.rank])
    for step in range(len(checksums)):
        for k in range(first, last):
            for j in range(ny):
                for i in range(nx):
                    field[k, j, i] = spectrum[k, j, i] = spectrum[k, j, i] * damping[k, j, i]
        transform(member, field, roots, -1.0, scratch[member.rank])
        if member.rank == 0:
            checksums[step] = 0
            for j in range(1, 1025):
                checksums[step] += field[5 * j % nz, 3 * j % ny, j % nx]
        barrier(member)


class Benchmark:
    def __init__(self, size_class: str, team: Team) -> None:
        self.size_class, self.team = size_class, team
        nx, ny, nz, steps = FT[size_class]
        longest = max(nx, ny, nz)
        self.points = nx * ny * nz
        padded = (nz, ny, nx + 1)  # so that a line's points fall into different cache sets
        self.problem = (
            team.zeros(padded, np.complex128),
            team.zeros(padded, np.complex128),
            team.zeros((nz, ny, nx)),
            np.array([skip(2 * nx * ny * k) for k in range(nz)]),
            np.exp(2j * np.pi * np.arange(longest // 2) / longest),
            team.zeros((team.size, 2, longest, ROW + 8)),
        )
        self.checksums = np.zeros(steps, np.complex128)
        team.run(evolve, *self.problem, self.checksums[:0])

    def reset(self) -> None:
        self.checksums.fill(0)

    def run(self) -> None:
        self.team.run(evolve, *self.problem, self.checksums)

    def verify(self) -> bool:
        return agrees("ft", self.size_class, self.checksums / self.points)
