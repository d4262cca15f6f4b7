"""The NAS Parallel Benchmarks as recorded jobs: ours, or a site's official programs."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from counterd.base.errors import CounterdError
from counterd.base.outputs import files_named_in
from counterd.base.words import size
from counterd.collectors import limits
from counterd.npb import problems
from counterd.npb.output import read_output
from counterd.npb.programs import OFFICIAL_CLASSES, OFFICIAL_KERNELS, official_program, own_command
from counterd.report.judging import saved_verdict
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.launch import execute
from counterd.studies.runner.runs import Result, Run

_SHORT_RUN_HZ = 997.0  # classes S and W end before the usual rate gives a label
_MOST_HANDSHAKE, _REGION_OVER_HANDSHAKE = 0.25, 10
_MOST_THREADS = 4096


@dataclass(frozen=True)
class NpbRun:
    kernel: str
    size_class: str
    verified: bool
    seconds: float | None = None  # of the timed region
    mops: float | None = None
    threads: int | None = None
    processes: int | None = None
    label: str | None = None
    problem: str | None = None  # why the numbers are missing or cannot be trusted
    slowdown: float | None = None  # by a neighbour, where one was detected

    def to_dict(self) -> dict[str, Any]:
        return {"class" if key == "size_class" else key: value for key, value in vars(self).items()}


def run_npb(
    kernels: Sequence[str] = (),
    size_class: str = "A",
    *,
    threads: int | None = None,
    bin_dir: str | os.PathLike[str] | None = None,
    launcher: str | None = None,
    at_least_s: float = 0,
    output: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int, str], None] = lambda *_: None,
) -> list[NpbRun]:
    """Run benchmarks (all, if none is named), and add a job for each to the file `output`.

    Threads default to the CPUs allotted. `bin_dir` holds official programs to run in place of
    ours, through `launcher` (such as "mpirun -np 4") if they use MPI.
    """
    named, size_class = [kernels] if isinstance(kernels, str) else kernels, size_class.upper()
    kernels = [name.lower().removeprefix("npb/") for name in named]
    if threads is None:
        threads = 1 if launcher else max(1, int(limits.allotted_cpus(os.getpid())))
    if not 1 <= threads <= _MOST_THREADS:
        raise CounterdError(f"cannot run {threads} threads; choose from 1 to {_MOST_THREADS}")
    if launcher and bin_dir is None:
        raise CounterdError("a launcher starts official MPI programs; give --bin-dir too")
    if not 0 <= at_least_s < float("inf") or (at_least_s and bin_dir is not None):
        raise CounterdError("--at-least takes a number of seconds, and only our own benchmarks")
    try:
        if bin_dir is None:
            runs = [
                own_run(k, size_class, threads, at_least_s) for k in kernels or problems.KERNELS
            ]
        else:
            runs = _official_runs(Path(bin_dir), kernels, size_class, threads, launcher)
    except problems.NpbError as error:
        raise CounterdError(str(error)) from error
    outcomes: list[NpbRun] = []
    inputs = files_named_in([word for run in runs for word in run.command])
    with Experiment(output, resume=False, inputs=inputs) as experiment:
        for run in runs:
            progress(len(outcomes), len(runs), run.name)
            outcomes.append(_measure(experiment, run))
    return outcomes


def own_run(kernel: str, size_class: str, threads: int, at_least_s: float = 0) -> Run:
    _check_memory(kernel, size_class, problems.memory_needed(kernel, size_class))
    command = own_command(kernel, size_class, threads, at_least_s)
    return _run(command, kernel, size_class, threads, gated=True)


def official_run(command: Sequence[str], kernel: str, size_class: str, threads: int) -> Run:
    return _run(command, kernel, size_class, threads, env={"OMP_NUM_THREADS": str(threads)})


def record_own(experiment: Experiment, run: Run) -> Result:
    """The run of one of our benchmarks, made now unless the experiment holds a sound one."""
    if not ((found := experiment.find(run)) and found.ok):
        outcome = _measure(experiment, run)
        if not outcome.verified or outcome.problem:
            raise CounterdError(f"{run.name} failed: {outcome.problem or 'its result is wrong'}")
    return experiment.run(run)


def _execute(run: Run) -> Result:
    """A region so short that its record is mostly the handshake round it is repeated."""
    result = execute(run)
    if run.gated and result.ok and "--at-least" not in run.command:
        handshake_s = result.elapsed_s - (read_output(result.stdout).seconds or 0)
        if handshake_s > _MOST_HANDSHAKE * result.elapsed_s:
            at_least = f"{_REGION_OVER_HANDSHAKE * handshake_s:.3f}"
            return execute(replace(run, command=[*run.command, "--at-least", at_least]))
    return result


def _measure(experiment: Experiment, run: Run) -> NpbRun:
    kernel, size_class, result = run.params["kernel"], run.params["class"], _execute(run)
    try:
        read = read_output(result.stdout)
    except problems.NpbError as error:
        experiment.add(result)
        return NpbRun(
            kernel, size_class, False, problem=str(error) if result.ok else result.problem
        )
    problem = None if result.ok or not read.verified else f"after its results, {result.problem}"
    if (read.kernel, read.size_class) != (kernel, size_class):  # renamed, or it read an input file
        problem = f"the program ran {read.kernel} class {read.size_class} instead"
    operations = read.seconds and read.mops and 1e6 * read.mops * read.seconds
    if not problem and kernel in problems.KERNELS and size_class in problems.CLASSES:
        operations = problems.demand(kernel, size_class).operations
    values = {"verified": read.verified, "seconds": read.seconds, "mops": read.mops}
    values |= {"operations": operations} | ({"ranks": read.processes} if read.processes else {})
    verdict = saved_verdict(experiment.job(experiment.add(replace(result, values=values))))
    slowdown = verdict.interference["slowdown"] if verdict.interference["detected"] else None
    return NpbRun(**read._asdict(), label=verdict.label, problem=problem, slowdown=slowdown)


def _run(command: Sequence[str], kernel: str, size_class: str, threads: int, **more: Any) -> Run:
    rate = _SHORT_RUN_HZ if size_class in "SW" else None
    params = {"kernel": kernel, "class": size_class, "threads": threads}
    return Run(command, f"{kernel}.{size_class}", params, sample_hz=rate, **more)


def _official_runs(
    folder: Path, kernels: Sequence[str], size_class: str, threads: int, launcher: str | None
) -> list[Run]:
    try:
        prefix = shlex.split(launcher or "")
    except ValueError as error:
        raise CounterdError(f"cannot split the launcher {launcher!r}: {error}") from error
    count = re.search(r"\s--?(?:np?|ntasks)[\s=]*(\d+)", launcher or "")
    runs = []
    for kernel in kernels or OFFICIAL_KERNELS:
        program = official_program(folder, kernel, size_class, int(count[1]) if count else None)
        if program:
            # A launcher may spread the arrays over other nodes.
            if not prefix and kernel in problems.KERNELS and size_class in problems.CLASSES:
                _check_memory(kernel, size_class, problems.demand(kernel, size_class).array_bytes)
            runs.append(official_run([*prefix, str(program)], kernel, size_class, threads))
        elif kernels:
            raise CounterdError(
                f"{folder} has no {kernel}.{size_class}.x; "
                f"build it with `make {kernel} CLASS={size_class}`"
            )
    if not runs:
        built = [c for c in OFFICIAL_CLASSES if any(folder.glob(f"??.{c}*"))]
        way_out = f"choose --class {' or '.join(built)}" if built else "name NPB's bin folder"
        raise CounterdError(f"{folder} has no program like cg.{size_class}.x; {way_out}")
    return runs


def _check_memory(kernel: str, size_class: str, needed: int) -> None:
    if needed > (free := limits.free_memory()):
        raise CounterdError(
            f"{kernel} class {size_class} needs {size(needed)} of memory and {size(free)} is "
            "available; choose a smaller class"
        )
