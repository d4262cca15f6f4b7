"""Threads that run one compiled function together and meet at barriers, as in OpenMP.

numba's `prange` takes several times longer to compile, and has no barrier for LU's pipeline.
"""

import platform
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from counterd.npb.kernels.jit import Integers, inlined, internal

SPINS_BEFORE_YIELDING = 2000
primitive: Callable[[Callable[..., Any]], Callable[..., int]] = cast(Any, intrinsic)


class Member(NamedTuple):
    rank: int
    size: int
    arrivals: Integers  # one counter, shared by the team


class Team(NamedTuple):
    size: int

    def run(self, function: Callable[..., object], *arguments: object) -> None:
        """Call `function(member, *arguments)` on every thread, and wait for them all."""
        arrivals = np.zeros(1, np.int64)
        first, *others = (Member(rank, self.size, arrivals) for rank in range(self.size))
        threads = [
            threading.Thread(target=function, args=(member, *arguments), daemon=True)
            for member in others
        ]
        for thread in threads:
            thread.start()
        function(first, *arguments)
        for thread in threads:
            thread.join()

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """An array whose pages each thread touches first, which puts them on its NUMA node."""
        array = np.empty(shape, dtype)
        parts = np.array_split(array, self.size)
        self.run(lambda member: parts[member.rank].fill(0))
        return array


def _counter(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


def _call(builder: Any, name: str, result: Any) -> None:
    builder.call(get_or_insert_function(builder.module, ir.FunctionType(result, []), name), [])


@primitive
def arrive(_: Any, arrivals: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        counter = _counter(context, builder, *call)
        return builder.atomic_rmw("add", counter, ir.IntType(64)(1), "seq_cst")

    return types.int64(arrivals), generate


@primitive
def pause_and_look(_: Any, arrivals: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        if platform.machine() == "x86_64":
            _call(builder, "llvm.x86.sse2.pause", ir.VoidType())
        return builder.load_atomic(_counter(context, builder, *call), "acquire", 8)

    return types.int64(arrivals), generate


@primitive
def yield_cpu(_: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> None:
        _call(builder, "sched_yield", ir.IntType(32))

    return types.none(), generate


@internal
def barrier(member: Member) -> None:
    """Wait until every member of the team has got here."""
    everybody = (arrive(member.arrivals) // member.size + 1) * member.size
    spins = 0
    while pause_and_look(member.arrivals) < everybody:
        spins += 1
        if spins > SPINS_BEFORE_YIELDING:
            yield_cpu()


@inlined
def share(member: Member, count: int) -> tuple[int, int]:
    """The start and end of this member's part of `count` items."""
    return count * member.rank // member.size, count * (member.rank + 1) // member.size
