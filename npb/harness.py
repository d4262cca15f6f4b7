"""Run one benchmark in this process: set up, time, verify."""

import importlib
import time
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from counterd.npb.kernels.team import Team
from counterd.npb.output import Result
from counterd.npb.problems import demand


class Benchmark(Protocol):
    """Its constructor builds the problem and makes a short pass, which compiles the code."""

    def reset(self) -> None: ...

    def run(self) -> None: ...

    def verify(self) -> bool: ...


def prepare(kernel: str, size_class: str, threads: int) -> Benchmark:
    module = importlib.import_module(f"counterd.npb.kernels.{'is_' if kernel == 'is' else kernel}")
    benchmark: Benchmark = module.Benchmark(size_class, Team(threads))
    benchmark.reset()
    return benchmark


def run(
    kernel: str,
    size_class: str,
    threads: int = 1,
    *,
    at_least_s: float = 0,
    region: AbstractContextManager[object] | None = None,
) -> Result:
    """The timed part runs inside `region`, repeated for `at_least_s`; the time is its mean."""
    operations = demand(kernel, size_class).operations
    benchmark = prepare(kernel, size_class, threads)
    total, rounds = 0.0, 0
    with region or nullcontext():
        while not rounds or total < at_least_s:
            if rounds:
                benchmark.reset()
            start = time.perf_counter()
            benchmark.run()
            total, rounds = total + time.perf_counter() - start, rounds + 1
    seconds = total / rounds
    mops = operations / seconds / 1e6
    return Result(kernel, size_class, benchmark.verify(), seconds, mops, threads)
