"""What the findings know of a job."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from counterd.classifiers.core.labels import Label
from counterd.classifiers.core.limits import Time

PAGE_BYTES = 4096
_MOSTLY_FILLING, _FAULTS_A_PAGE, _SLOWEST_FILLING = 0.7, 2, 300e6  # the last in bytes a second
_POOLS = {
    "OPENBLAS_NUM_THREADS": re.compile("openblas"),
    "MKL_NUM_THREADS": re.compile("libmkl"),
    "OMP_NUM_THREADS": re.compile(r"lib(g|i|nv)?omp\d*\b"),
}


class Where(NamedTuple):
    """In the user's own code. `file` and `line` are None without debug information."""

    file: str | None
    line: int | None
    function: str


class Instruction(NamedTuple):
    """A sampled one. The shares are of those around it; the counts are of its loop."""

    kind: str | None = None
    pattern: str | None = None
    stride: int | None = None  # 0 across rows that each have a pointer
    reach: float = 0.0
    sharing: str | None = None
    spins: bool = False
    locals: float = 0.0
    spills: float = 0.0
    is_plain: bool = False  # its loop reads memory, and has few branches and no recurrence
    scalars: int = 0
    vectors: int = 0
    vector_bits: int = 0
    lookups: int = 0  # accesses at an index or address that the loop has loaded


class Calls(NamedTuple):
    """One stack."""

    where: Where | None
    functions: tuple[str, ...]  # below `where`, outermost first; Python's as `file:function`
    libraries: tuple[str, ...]  # likewise
    library: str | None  # the innermost that is not the C library or its like
    is_own_native: bool = False  # it ends in the module that holds the user's code
    is_python: bool = False
    is_parallel: bool = False  # the user's code runs in a pool's thread or process
    in_openmp: bool = False
    is_cut: bool = False
    is_script: bool = False  # in an interpreter whose lines are not read
    caller: str = ""  # what called the user's function, named as in `functions`
    directive: Where | None = None  # that started its OpenMP team

    def any_function(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, self.functions))

    def ends_in(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, self.functions[-1:]))


class Spot(NamedTuple):
    """Some of the job's time."""

    calls: Calls
    seconds: float  # of wall time
    cpu_s: float
    samples: int
    state: str  # user, kernel or waiting
    instruction: Instruction = Instruction()
    waits_for: str | None = None  # by spinning: sync, communication or gpu
    wait_kind: str | None = None
    wait_call: str | None = None
    wait_target: str | None = None


class Profile(NamedTuple):
    label: Label
    time: Time
    spots: Sequence[Spot] = ()
    locked_out: Sequence[tuple[Calls, int]] = ()  # looks at threads that waited while others ran
    spinning: float = 0.0  # the share of its samples that wait for other threads
    cpus: float | None = None  # that it could use
    cpus_reserved: float | None = None  # for it alone
    cpus_wanted: float | None = None  # in its busiest stretch
    ready_threads: int | None = None  # if more than its CPUs
    thread_seconds: Sequence[Sequence[float]] = ()  # by process, the largest first
    switches: float = 0.0
    wakes: int = 0  # stretches in which it mostly slept, and yet ran
    io_calls: float = 0.0
    moved_bytes: float = 0.0
    starts: float = 0.0
    memory: Sequence[tuple[float, float]] = ()  # seconds of its own time, and bytes
    peak_memory: float | None = None
    memory_reserved: float | None = None
    ran_out_of_memory: bool = False
    private_cache: float = 0.0
    vector_bits: int | None = None  # that the processor has
    gpus_unused: int = 0
    gpu_idle: float | None = None
    stretches: Sequence[Time] = ()  # `time`, one window after another

    def share(self, spots: Iterable[Spot]) -> float:
        return sum(spot.seconds for spot in spots) / self.time.own

    def own_spots(self, keeps: Callable[[Spot], object]) -> list[Spot]:
        """Of those that lead to the user's code."""
        return [spot for spot in self.spots if spot.calls.where and keeps(spot)]

    def script_or_own_spots(self, keeps: Callable[[Spot], object]) -> list[Spot]:
        return [s for s in self.spots if (s.calls.where or s.calls.is_script) and keeps(s)]

    def thread_variable(self, least: float) -> str | None:
        """That sets the threads of its busiest library, if that takes at least this share."""
        shares = self.pool_shares()
        most = max(shares, key=shares.__getitem__, default=None)
        return most if most and shares[most] >= least else None

    def pool_shares(self) -> dict[str, float]:
        """Of its time in each threaded library, by the variable that sets its threads."""
        spots = defaultdict[str, list[Spot]](list)
        for spot in self.spots:
            libraries = " ".join(spot.calls.libraries) + " libomp" * spot.calls.in_openmp
            if found := next((v for v, names in _POOLS.items() if names.search(libraries)), None):
                spots[found].append(spot)
        return {variable: self.share(each) for variable, each in spots.items()}

    def fills_new_memory(self, spots: Sequence[Spot]) -> bool:
        """These mostly wait for the kernel to hand out pages, each of which the job gets once."""
        peak, kernel = self.peak_memory or 0, self.share(s for s in spots if s.state == "kernel")
        return (
            kernel > _MOSTLY_FILLING * self.share(spots)
            and self.time.faults * PAGE_BYTES < _FAULTS_A_PAGE * peak
            and kernel * self.time.own * _SLOWEST_FILLING < peak
        )

    @property
    def running_s(self) -> float:
        return self.time.user + self.time.system

    @property
    def cpu_s(self) -> float:
        return self.time.user_cpu_s + self.time.system_cpu_s


def main_place(spots: Iterable[Spot]) -> Where | None:
    seconds = defaultdict[Where, float](float)
    for spot in spots:
        if spot.calls.where:
            seconds[spot.calls.where] += spot.seconds
    return max(seconds, key=seconds.__getitem__, default=None)


def most_of(part: Iterable[Spot], whole: Iterable[Spot]) -> bool:
    return is_most(sum(spot.seconds for spot in part), sum(spot.seconds for spot in whole))


def is_most(part: float, whole: float) -> bool:
    return part > whole - part
