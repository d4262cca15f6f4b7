"""BT: block-tridiagonal solves along the x, y and z lines."""

from counterd.npb.kernels.blocks import (
    IDENTITY,
    ZERO,
    ZERO_BLOCK,
    add,
    add_block,
    apply,
    invert,
    load,
    multiply,
    store,
)
from counterd.npb.kernels.flow import AXES, FlowBenchmark, Grid, add_centre, coupling, line_along
from counterd.npb.kernels.jit import Floats, compiled
from counterd.npb.kernels.team import Member, barrier, share


@compiled
def solve_lines(member: Member, grid: Grid, u: Floats, r: Floats, uppers: Floats) -> None:
    n = grid.n
    first, last = share(member, (n - 2) * (n - 2))
    for direction in range(3):
        axis = AXES[direction]
        for line in range(first, last):
            start, stride = line_along(grid, direction, line)
            upper, x = ZERO_BLOCK, ZERO
            for place in range(1, n - 1):
                point = start + place * stride
                lower = coupling(grid, load(u, point - stride), axis, -1.0)
                centre = add_centre(IDENTITY, grid, load(u, point), axis)
                inverse = invert(add_block(centre, -1.0, multiply(lower, upper)))
                x = apply(inverse, add(load(r, point), -1.0, apply(lower, x)))
                store(r, point, x)
                upper = multiply(inverse, coupling(grid, load(u, point + stride), axis, 1.0))
                for row in range(5):
                    store(uppers[place], row, upper[row])
            for place in range(n - 3, 0, -1):
                point, rows = start + place * stride, uppers[place]
                upper = load(rows, 0), load(rows, 1), load(rows, 2), load(rows, 3), load(rows, 4)
                x = add(load(r, point), -1.0, apply(upper, x))
                store(r, point, x)
        barrier(member)


class Benchmark(FlowBenchmark):
    kernel = "bt"
    implicit_step = staticmethod(solve_lines)
