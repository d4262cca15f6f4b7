"""What `measure` can run, as a victim that is timed and as a neighbour that keeps running."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.base.words import size
from counterd.bootstrap import python_command
from counterd.collectors.machine import CPUS, data_caches, parse_cpu_list
from counterd.npb.output import read_output
from counterd.npb.problems import CLASSES, KERNELS
from counterd.npb.programs import own_command
from counterd.store.format import is_sqlite
from counterd.studies.runner.runs import Result

_STRESSOR = python_command("counterd.studies.interference.stressor")
_FOR_EVER_S = 1e9
_LEAST_TIMED_S = 0.25
_PROFILED_S = 4  # long beside the start of Python, which would otherwise set the label
_ASSUMED_CACHE = 32 << 20
# In units of the last-level cache: from a part of it to a stream that it cannot hold.
_LEVELS = (0.25, 1, 4)


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    once: Sequence[str]
    endless: Sequence[str]
    seconds: Callable[[Result], float] = lambda result: result.elapsed_s
    setup_s: Callable[[Result], float] = lambda result: min(result.elapsed_s / 4, 1.0)
    profiled: Sequence[str] = ()  # to record for its label, if not `once`


def holds_jobs(text: str) -> bool:
    """Whether an argument names a job file or a folder, and so is no command."""
    if not os.path.exists(text):  # noqa: PTH110 (a command may be too long for a name)
        return False
    return is_sqlite(Path(text)) if Path(text).is_file() else not shutil.which(text)


def parse(text: str, threads: int, size_class: str) -> Subject:
    """`npb/cg`, `npb/cg.A`, `name: shell command`, or a shell command."""
    if found := re.fullmatch(r"npb/([a-z]{2})(?:\.([a-z]))?", text.strip(), re.IGNORECASE):
        return _kernel(found[1].lower(), (found[2] or size_class).upper(), threads)
    named = re.fullmatch(r"([\w.+-]+):\s+(.+)", text.strip(), re.DOTALL)
    name, command = named.groups() if named else (text.strip(), text)
    if not name:
        raise CounterdError("a job is empty; give a command in quotes, or a kernel such as npb/cg")
    return of_command(name, command)


def of_command(name: str, command: str) -> Subject:
    return Subject(
        name, ("sh", "-c", command), ("sh", "-c", 'while sh -c "$0"; do :; done', command)
    )


def stressors() -> list[Subject]:
    """Neighbours of rising pressure. The first only keeps its CPUs busy, as a control."""
    sizes = {"control": 0} | {size(level * _cache()): int(level * _cache()) for level in _LEVELS}
    return [Subject(name, (), (*_STRESSOR, "stress", str(n))) for name, n in sizes.items()]


def probe() -> Subject:
    """A victim that lives in the shared cache. How much it suffers is its neighbour's pressure."""
    command = (*_STRESSOR, "probe", str(_cache()))
    return Subject("the probe", command, (), lambda result: float(result.stdout))


def choose_cpus(
    cpus: Sequence[int] | None, neighbour_cpus: Sequence[int] | None, threads: int | None
) -> tuple[Sequence[int], Sequence[int]]:
    allowed = os.sched_getaffinity(0)
    if cpus is None and neighbour_cpus is None:
        return split_cores(allowed, threads)
    if not cpus or not neighbour_cpus:
        raise CounterdError("give both --cpus and --neighbour-cpus, or neither")
    if outside := sorted({*cpus, *neighbour_cpus} - allowed):
        raise CounterdError(f"CPU {outside[0]} cannot be used here; choose among {sorted(allowed)}")
    return cpus, neighbour_cpus


def split_cores(allowed: set[int], each: int | None = None) -> tuple[list[int], list[int]]:
    """Two equal sets of whole cores, under one last-level cache if that has room for them."""
    cores = cores_among(allowed)
    caches = [
        [c for c in cores if c in _cpus(core, "cache/index3/shared_cpu_list")] for core in cores
    ]
    near = max(caches, key=len)
    if len(near) >= 2 * (each or 1):
        cores = near
    each = each or max(1, len(cores) // 2)
    if len(cores) < 2 * each:
        raise CounterdError(
            f"two jobs need {2 * each} cores, and {len(cores)} may be used here; ask for more, or "
            "name hardware threads with --cpus and --neighbour-cpus"
        )
    return cores[:each], cores[each : 2 * each]


def cores_among(allowed: set[int]) -> list[int]:
    """One CPU of each core."""
    return sorted({min(_cpus(cpu, "topology/thread_siblings_list") & allowed) for cpu in allowed})


def _cpus(cpu: int, name: str) -> set[int]:
    path = Path(CPUS, f"cpu{cpu}", name)
    return set(parse_cpu_list(path.read_text())) if path.exists() else {cpu}


def _cache() -> int:
    return max((cache.size for cache in data_caches()), default=_ASSUMED_CACHE)


def _kernel(kernel: str, size_class: str, threads: int) -> Subject:
    if kernel not in KERNELS or size_class not in CLASSES:
        raise CounterdError(
            f"there is no npb/{kernel}.{size_class}; the kernels are {', '.join(KERNELS)} "
            f"and the classes {', '.join(CLASSES)}"
        )
    return Subject(
        f"npb/{kernel}.{size_class}",
        own_command(kernel, size_class, threads, _LEAST_TIMED_S),
        own_command(kernel, size_class, threads, _FOR_EVER_S),
        _timed_region,
        lambda result: result.elapsed_s - max(_timed_region(result), _LEAST_TIMED_S),
        own_command(kernel, size_class, threads, _PROFILED_S),
    )


def _timed_region(result: Result) -> float:
    return read_output(result.stdout).seconds or result.elapsed_s
