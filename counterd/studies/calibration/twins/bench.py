"""The process in which programs and their twins run. `measuring` gives it its orders."""

import json
import select
import sys
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

# Does a little of a program's work, and returns how much, in any unit that its twins share.
Step = Callable[[], float]
REAL = "real"

_ROUNDS = 3
_WARM_S, _TIMED_S = 0.025, 0.02  # the real program must first fill the shared cache
_TWIN_WARM_S, _TWIN_TIMED_S = 0.004, 0.01


class Program(NamedTuple):
    """`prepare` gives the steps of the real program and of each twin, by the cause that it lacks.

    A cause without a twin costs nothing, unless it is among the `untested`.
    """

    name: str
    family: str
    prepare: Callable[[], Mapping[str, Step]]
    untested: tuple[str, ...] = ()


def seconds_per_work(step: Step, seconds: float) -> float:
    started, work = time.process_time(), 0.0
    end = time.perf_counter() + seconds  # reading CPU time takes a system call
    while not work or time.perf_counter() < end:
        work += step()
    return (time.process_time() - started) / work


def timings(steps: Mapping[str, Step]) -> dict[str, list[float]]:
    """In short turns, so that whatever disturbs one disturbs the others."""
    found: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(_ROUNDS):
        for name, step in steps.items():
            seconds_per_work(step, _WARM_S if name == REAL else _TWIN_WARM_S)
            found[name].append(seconds_per_work(step, _TIMED_S if name == REAL else _TWIN_TIMED_S))
    return found


def serve(programs: list[Program]) -> None:
    """For each line `NAME TIMED`: answer with the timings, and run until the next line."""
    known = {program.name: program for program in programs}
    while order := sys.stdin.readline():
        name, is_timed = json.loads(order)
        steps = known[name].prepare()
        found = timings(steps) if is_timed else {}
        seconds_per_work(steps[REAL], _WARM_S)
        sys.stdout.write(f"{json.dumps(found)}\n")
        sys.stdout.flush()
        while not select.select([sys.stdin], [], [], 0)[0]:
            seconds_per_work(steps[REAL], _TWIN_TIMED_S)
        sys.stdin.readline()
        del steps
        sys.stdout.write("\n")
        sys.stdout.flush()
