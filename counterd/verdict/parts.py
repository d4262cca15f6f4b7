"""The numeric parts of a judgement, which a public verdict shows unchanged."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict

from counterd.classifiers.core.contention import Cause
from counterd.classifiers.core.gpu import Reason
from counterd.classifiers.core.labels import Label
from counterd.store.stacks import WaitKind

PartKind = Literal["rank", "node"]
MOST_LINES = 20
_TRIFLING_EPISODE = 0.05  # of the costliest


class Hotspot(NamedTuple):
    function: str | None
    library: str
    share: float


class Line(NamedTuple):
    """Of the user's own source. `file` and `line` are None without debug information."""

    file: str | None
    line: int | None
    function: str
    share: float  # of the job's time, with the libraries that it called and the waits that it began
    label: Label
    interpreter: float | None = None  # of a Python line's samples, those in the interpreter
    waits_for: WaitKind | None = None  # if most of its time is a wait
    calls: str | None = None  # the function of a Python library that takes most of its time


class Wait(NamedTuple):
    """Time in which no thread ran."""

    kind: WaitKind
    target: str | None
    share: float
    file_system: str | None = None
    call: str | None = None  # the system call in which it waited longest
    calls: int | None = None  # an estimate of the reads and writes, and their size
    mean_bytes: float | None = None
    file: str | None = None  # the user's line that waited longest
    line: int | None = None


class MpiCall(NamedTuple):
    call: str
    share: float


class Interpreted(NamedTuple):
    language: str
    share: float  # of the job's samples


class Vectors(NamedTuple):
    scalar_share: float  # of its time in floating-point loops
    width_used: int | None  # in bits, for most of the rest
    width_available: int | None


class ProcessShare(NamedTuple):
    """All processes of one name."""

    name: str
    share: float  # of the job's CPU time
    cpu_seconds: float


class ThreadShare(NamedTuple):
    name: str
    pid: int
    tid: int
    share: float
    cpu_seconds: float


class Phase(NamedTuple):
    start_s: float
    end_s: float
    label: Label
    confidence: float
    hotspots: tuple[Hotspot, ...]
    ticks: tuple[int, int]  # the first, and one past the last


class TimeShares(NamedTuple):
    running: float | None = None
    cpu_wait: float | None = None
    io: float | None = None
    asleep: float | None = None


class Metric(NamedTuple):
    """`low` and `high` bound 90%. `coverage` is the least share of time that its events ran."""

    value: float
    low: float | None
    high: float | None
    coverage: float
    shared: bool = False  # it comes from a whole socket or machine, other jobs included


# These two are keyed, since users' code reads `verdict.interference["when"][0]["cause"]`.
class Episode(TypedDict):
    start_s: float
    end_s: float
    cause: Cause
    lost_s: float
    slowdown: float


class Slowdown(TypedDict):
    """`detected` is None where it cannot be judged. `low` and `high` bound the slowdown."""

    detected: bool | None
    cause: Cause | None
    slowdown: float | None
    low: float | None
    high: float | None
    lost_s: float | None
    lost_by_cause: dict[Cause, float] | None
    when: list[Episode]
    not_judged: list[Cause]


def unknown_slowdown(not_judged: list[Cause]) -> Slowdown:
    return Slowdown(
        detected=None,
        cause=None,
        slowdown=None,
        low=None,
        high=None,
        lost_s=None,
        lost_by_cause=None,
        when=[],
        not_judged=not_judged,
    )


def costliest(episodes: Sequence[Episode], count: int) -> list[Episode]:
    """In the order of time."""
    ranked = sorted(episodes, key=lambda episode: -episode["lost_s"])[:count]
    notable = [each for each in ranked if each["lost_s"] >= _TRIFLING_EPISODE * ranked[0]["lost_s"]]
    return sorted(notable, key=lambda each: (each["start_s"], each["end_s"], each["cause"]))


class KernelSummary(NamedTuple):
    """All launches of one name. `seconds` is real time; a profiler's is in `signals`."""

    name: str
    share: float
    launches: float
    seconds: float | None = None
    label: Label = "unknown"
    confidence: float = 0.0
    reason: Reason | None = None
    signals: Mapping[str, float] = {}


class DeviceSummary(NamedTuple):
    name: str
    uuid: str | None
    instance: int | None
    shared: bool
    busy_s: float | None  # running a kernel or a copy
    span_s: float  # from its first launch to its last, or while the job had a process on it
    copy_s: float | None  # None without a trace
    peak_memory: int | None
    means: Mapping[str, float]

    @property
    def is_the_jobs_own(self) -> bool:
        """Whether `busy_s` holds nobody else's work."""
        return self.busy_s is not None and (self.copy_s is not None or not self.shared)


class GpuSummary(NamedTuple):
    label: Label  # what limits the GPU while it works
    idle: float | None  # the share of its span in which the busiest device waited for the host
    devices: list[DeviceSummary]
    kernels: list[KernelSummary]


class Member(NamedTuple):
    """One rank or node of a parallel job."""

    rank: int | None
    host: str | None
    path: str
    label: Label
    elapsed_s: float | None
    work_s: float | None  # wall time neither asleep nor spinning for others
    finished: bool

    @property
    def key(self) -> int | str | None:
        return self.host if self.rank is None else self.rank

    @property
    def name(self) -> str:
        return str(self.host) if self.rank is None else f"rank {self.rank} on {self.host}"


class Ranks(NamedTuple):
    kind: PartKind
    size: int | None
    found: int
    missing: list[int]  # ranks; of nodes, only `size` and `found` tell
    imbalance: float | None  # the most work over the mean work
    straggler: int | str | None  # a rank, or a host
    members: list[Member]
    # The POP metrics, whose product is the parallel efficiency.
    load_balance: float | None = None  # the mean work over the most
    communication_efficiency: float | None = None  # the most work over the run time

    @property
    def straggling(self) -> Member | None:
        if self.straggler is None:
            return None
        return next(member for member in self.members if member.key == self.straggler)
