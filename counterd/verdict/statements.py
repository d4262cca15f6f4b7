"""What a judgement has to say beyond the rules' evidence. `report` puts each into a sentence."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from counterd.classifiers.core.contention import Cause
from counterd.classifiers.core.gpu import Limit, Reason
from counterd.classifiers.core.labels import Label
from counterd.store.rows import Note
from counterd.verdict.parts import Member, PartKind

# Evidence from a GPU.


class KernelUse(NamedTuple):
    kernel: str
    limit: Limit


class DeviceUse(NamedTuple):
    limit: Limit


class TimeByLimit(NamedTuple):
    shares: Mapping[Label, float]


class GpuBusy(NamedTuple):
    share: float
    decides_label: bool
    of_whole_job: bool  # or else from its first launch to its last


class GpuIdle(NamedTuple):
    share: float
    between_launches: bool  # or else while the job held the GPU


class GpuCopying(NamedTuple):
    share: float


class InGpuDriver(NamedTuple):
    share: float  # of the host's samples


class SleepsOnUnseenGpu(NamedTuple):
    share: float  # of its time


GpuEvidence = (
    KernelUse
    | DeviceUse
    | TimeByLimit
    | GpuBusy
    | GpuIdle
    | GpuCopying
    | InGpuDriver
    | SleepsOnUnseenGpu
)

# What to try, and what to measure next.


class UsualFor(NamedTuple):
    """What the table of labels suggests measuring."""

    label: Label


class UsualForKernel(NamedTuple):
    reason: Reason


class AvoidNeighbour(NamedTuple):
    cause: Cause


class FewerThreads(NamedTuple):
    """Its pools spin for threads whose CPU a neighbour has."""

    spinning: float  # of its samples
    variables: tuple[str, ...]
    threads: int


class Rebalance(NamedTuple):
    straggler: Member


class OutOfMemory(NamedTuple):
    """A process of the job was killed for want of memory."""

    peak: int | None
    limit: int | None
    is_the_nodes: bool  # the limit: the job had none of its own
    part: Member | None = None  # of a parallel job


class Remedy(Enum):
    MORE_MEMORY = auto()
    FEED_THE_GPU = auto()
    COPY_LESS = auto()


class Experiment(Enum):
    GPU_COUNTERS = auto()
    GPU_TRACE = auto()
    QUIET_NODE = auto()
    HALF_THE_RANKS = auto()
    MORE_EVENTS = auto()
    RECORD_IT = auto()
    MORE_SAMPLES = auto()


Advice = UsualForKernel | AvoidNeighbour | FewerThreads | OutOfMemory | Remedy
NextStep = UsualFor | Experiment

# What was not measured.


class Unmeasured(Enum):
    END_OF_JOB = auto()
    KERNEL_MODE_COUNTS = auto()
    GENERATED_NAMES = auto()
    GPU_KERNEL_DURATIONS = auto()
    GPU_KERNEL_USE = auto()
    GPU_KERNEL_LIMITS = auto()
    SHARED_GPU_TIME = auto()
    UNREPORTED_GPU_TIME = auto()


class Topic(Enum):
    CACHE_MISSES = auto()
    BRANCH_MISSES = auto()
    TOP_DOWN = auto()
    BANDWIDTH = auto()


class AbsentEvents(NamedTuple):
    state: str  # as in the table `events`
    events: tuple[str, ...]


class DeadSignals(NamedTuple):
    signals: tuple[str, ...]


class FailedSignals(NamedTuple):
    signals: tuple[str, ...]


class UncountedTopics(NamedTuple):
    topics: tuple[Topic, ...]


class UnseenSpinning(NamedTuple):
    kind: PartKind


class WithoutLines(NamedTuple):
    program: str
    has_changed: bool
    lacks_reader: bool = False  # with neither, it has no debug information


class WithoutNames(NamedTuple):
    library: str


Gap = (
    WithoutLines
    | WithoutNames
    | Note
    | Unmeasured
    | AbsentEvents
    | DeadSignals
    | FailedSignals
    | UncountedTopics
    | UnseenSpinning
)

# Remarks, and what stands beside the label.


class Caveat(Enum):
    GPU_REPLAYED = auto()
    PYTHON_UNREAD = auto()


class GpuState(NamedTuple):
    """For a GPU job whose kernels' limit is not known."""

    is_busy: bool


class HostWaits(Enum):
    FOR_GPU = auto()
    PERHAPS_FOR_GPU = auto()


class NeighbourCost(NamedTuple):
    cause: Cause
    lost_s: float


Remark = Note | Caveat
Highlight = GpuState | HostWaits | NeighbourCost | Rebalance

# Waits that look like a neighbour's doing, but are the job's own.


class Throttled(NamedTuple):
    share: float


class Oversubscribed(NamedTuple):
    threads: int
    cpus: int


OwnDelay = Throttled | Oversubscribed


class Likeness(Enum):
    """How a job was compared with the references."""

    CALIBRATED = auto()
    UNCALIBRATED = auto()
    IMPORTED = auto()
    BY_GPU_KERNEL = auto()
