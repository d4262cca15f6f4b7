"""LU: a pair of symmetric over-relaxation sweeps, pipelined over the threads."""

import numpy as np

from counterd.npb.kernels.blocks import IDENTITY, ZERO, add, apply, invert, load, store
from counterd.npb.kernels.flow import FlowBenchmark, Grid, X, Y, Z, add_centre, coupling
from counterd.npb.kernels.jit import Floats, compiled, internal
from counterd.npb.kernels.team import Member, barrier, share

OMEGA = 1.2


@internal
def relax_line(grid: Grid, u: Floats, r: Floats, start: int, step: int) -> None:
    """Relax the points of an x line from `start`, in rising (step 1) or falling (-1) order."""
    side, pitch = float(-step), grid.pitch
    rising = (1 + step) / 2
    for i in range(grid.n - 2):
        point = start + i * step
        x, y, z = point - step, point - step * pitch, point - step * pitch * pitch
        pull = apply(coupling(grid, load(u, z), Z, side), load(r, z))
        pull = add(pull, 1.0, apply(coupling(grid, load(u, y), Y, side), load(r, y)))
        pull = add(pull, 1.0, apply(coupling(grid, load(u, x), X, side), load(r, x)))
        here, own = load(u, point), load(r, point)
        centre = add_centre(add_centre(IDENTITY, grid, here, X), grid, here, Y)
        inverse = invert(add_centre(centre, grid, here, Z))
        # The point's own value goes through the inverse on the way up, and not on the way down.
        solved = apply(inverse, add(add(ZERO, rising, own), -OMEGA, pull))
        store(r, point, add(solved, 1 - rising, own))


@compiled
def sweep(member: Member, grid: Grid, u: Floats, r: Floats, scratch: Floats) -> None:
    """Each thread has a strip of every plane, and runs one plane behind the thread before it."""
    inner, pitch = grid.n - 2, grid.pitch
    first, last = share(member, inner)
    stages = inner + member.size - 1
    for step in (1, -1):
        for stage in range(stages):
            k = (stage if step > 0 else stages - 1 - stage) - member.rank + 1
            if 1 <= k <= inner:
                for line in range(last - first):
                    j, i = (first + 1 + line, 1) if step > 0 else (last - line, inner)
                    relax_line(grid, u, r, (k * pitch + j) * pitch + i, step)
            barrier(member)


class Benchmark(FlowBenchmark):
    kernel = "lu"
    implicit_step = staticmethod(sweep)
    relaxation = 1 / (OMEGA * (2 - OMEGA))

    def figures(self) -> list[float]:
        """LU also verifies the integral of the pressure over the faces of a box."""
        box = self.cube(self.u)[2:-1, 1:-2, 1:-1]
        pressure = 0.4 * (box[..., 4] - np.sum(box[..., 1:4] ** 2, axis=-1) / (2 * box[..., 0]))
        faces = (pressure.take(end, axis) for axis in range(3) for end in (0, -1))
        integral = sum(np.trapezoid(np.trapezoid(face)) for face in faces) / (self.grid.n - 1) ** 2
        return [*super().figures(), integral]
