"""How fast this machine loads, streams and computes, measured with compiled loops."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils

from counterd.collectors.cache_probe import chain_over
from counterd.npb.kernels.jit import Floats, Integers, compiled
from counterd.npb.kernels.team import Member, Team, primitive, share

TRIALS = 7
TRIAL_S = 0.05
CHASE_STEPS = 500_000
REGISTERS = 12  # enough independent chains to fill the pipelines
NARROW, MIDDLE, WIDE = LANES = (2, 4, 8)


@compiled
def chase(chain: Integers, at: int, steps: int) -> int:
    for _ in range(steps):
        at = chain[np.uint64(at)]
    return at


@compiled
def triad(member: Member, a: Floats, b: Floats, c: Floats, rounds: int) -> None:
    first, last = share(member, len(a))
    a, b, c = a[first:last], b[first:last], c[first:last]
    for round_number in range(rounds):
        for i in range(len(a)):
            a[i] = b[i] + round_number * c[i]


@primitive
def multiply_add(_: Any, values: Any, lanes: Any, rounds: Any) -> Any:
    """x = x * f + f, again and again, on vectors that stay in registers."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = ir.VectorType(ir.DoubleType(), lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(values)(context, builder, arguments[0]).data
        memory = builder.bitcast(data, vector.as_pointer())
        places = [cgutils.gep(builder, memory, index) for index in range(REGISTERS)]
        chains = [cgutils.alloca_once_value(builder, builder.load(p, align=8)) for p in places]
        factor = vector([0.3] * vector.count)
        with cgutils.for_range(builder, arguments[2]):
            for x in chains:
                product = builder.fmul(builder.load(x), factor, flags=["contract"])
                builder.store(builder.fadd(product, factor, flags=["contract"]), x)
        for x, place in zip(chains, places, strict=True):
            builder.store(builder.load(x), place, align=8)

    return types.none(values, lanes, rounds), generate


@compiled
def arithmetic(member: Member, values: Floats, lanes: int, rounds: int) -> None:
    if lanes == NARROW:
        multiply_add(values[member.rank], NARROW, rounds)
    elif lanes == MIDDLE:
        multiply_add(values[member.rank], MIDDLE, rounds)
    else:
        multiply_add(values[member.rank], WIDE, rounds)


def latency_ns(size: int) -> float:
    """Of dependent loads in random order over `size` bytes, misses of the TLB included."""
    chain, order = chain_over(size)
    at, times = chase(chain, 0, min(len(order), 4 * CHASE_STEPS)), []
    for _ in range(3):
        start = time.thread_time_ns()
        at = chase(chain, at, CHASE_STEPS)
        times.append(time.thread_time_ns() - start)
    return min(times) / CHASE_STEPS


def bandwidth_gbs(threads: int, total_bytes: int) -> float:
    """STREAM's triad, counted as STREAM does: 24 bytes an element."""
    team, length = Team(threads), total_bytes // 24
    arrays = [team.zeros(length) for _ in range(3)]
    return 24 * length * _rounds_per_second(lambda rounds: team.run(triad, *arrays, rounds)) / 1e9


def peak_gflops(threads: int) -> float:
    """Double-precision multiply-adds, counted as two, at the vector width that does most."""
    team, values = Team(threads), np.ones((threads, REGISTERS * WIDE))

    def rate(lanes: int) -> float:
        return lanes * _rounds_per_second(lambda n: team.run(arithmetic, values, lanes, n))

    return 2 * REGISTERS * threads * max(map(rate, LANES)) / 1e9


def _rounds_per_second(work: Callable[[int], None]) -> float:
    def seconds(rounds: int) -> float:
        start = time.perf_counter()
        work(rounds)
        return time.perf_counter() - start

    work(1)  # compiles
    rounds = 1
    while seconds(rounds) < TRIAL_S:
        rounds *= 4
    return rounds / min(seconds(rounds) for _ in range(TRIALS))
