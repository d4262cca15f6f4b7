"""Facts: the values of a job that are no series. Each is JSON under a key, and has a type.

Those with larger types are declared beside them: in `blocked`, `calibrations`, `experiments`,
`history`, `identity` and `service`.
"""

from collections.abc import Sequence
from typing import Annotated, Generic, Literal, NamedTuple, TypeVar, get_args

from counterd.base.decoding import Length, Range, decoder

T = TypeVar("T")

_MOST = 2**63  # SQLite's own limit, far above any real count or size
Count = Annotated[int, Range(0, _MOST)]
Positive = Annotated[int, Range(1, _MOST)]
Amount = Annotated[float, Range(0, _MOST)]

USE_STEPS = 64


class Fact(Generic[T]):
    """A key, with the type of its value: `RUNS = Fact[int]("runs")`."""

    __orig_class__: object  # `Fact[int]`, which typing sets on each instance

    def __init__(self, key: str) -> None:
        self.key = key

    def decode(self, data: object) -> T:
        """Raises ValueError if what JSON gave is not of this fact's type."""
        value: T = decoder(get_args(self.__orig_class__)[0])(data)
        return value


class Cache(NamedTuple):
    level: Count
    size: Count  # bytes, as advertised
    shared_by: Count  # CPUs


class Machine(NamedTuple):
    processor: str
    model: str  # equal on processors of one model
    architecture: str
    kernel: str
    cpus: Positive | None
    memory: Count  # bytes
    virtual: bool
    caches: Sequence[Cache]  # of data, smallest first
    vector_bits: Count | None = None  # of its widest floating-point instructions


class Switches(NamedTuple):
    voluntary: Count
    forced: Count


class UseOverTime(NamedTuple):
    """Means in equal steps of the job's run time."""

    cpus: Annotated[Sequence[float], Length(USE_STEPS)]
    storage_mb_s: Annotated[Sequence[float], Length(USE_STEPS)]


class ImportedFrom(NamedTuple):
    path: str
    format: str


class CpuTimes(NamedTuple):
    user_s: float
    system_s: float


# The machine
MACHINE = Fact[Machine]("machine")
USABLE_CACHE = Fact[Positive]("usable_cache")  # bytes of the last level, as probed
EVENT_TABLE = Fact[str]("event_table")

# The recording
SWITCHES = Fact[Switches]("switches")
STOPPED_TICKS = Fact[Sequence[tuple[Count, Count]]]("stopped_ticks")  # first, and after the last
COUNTED_SHARE = Fact[Annotated[float, Range(0, 1)]]("counted_share")
CPU_TIME_IS_PARTIAL = Fact[bool]("cpu_time_is_partial")
LOST_SAMPLE_RECORDS = Fact[Count]("lost_sample_records")
GPU_TRACE_HAS_GAPS = Fact[bool]("gpu_trace_has_gaps")
GPU_REPLAYED = Fact[bool]("gpu_replayed")
REMOTE_FOLDER = Fact[bool]("remote_folder")
USE = Fact[UseOverTime]("use")

# What an imported file said beside its counts
SOURCE = Fact[ImportedFrom]("source")
PROCESSOR = Fact[dict[str, str]]("processor")  # some of name, type, vendor, family and model
TIMES = Fact[CpuTimes]("times")
RUNS = Fact[Positive]("runs")
ELAPSED_ERROR_S = Fact[Amount]("elapsed_error_s")
SCOPE = Fact[Literal["system"]]("scope")  # whole CPUs were counted, and not the job alone
