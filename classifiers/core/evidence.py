"""The reasons for a label, as numbers and kinds. `report` puts each into a sentence."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Literal, NamedTuple

from counterd.classifiers.core.costs import Cost
from counterd.classifiers.core.labels import Label

MemoryKind = Literal["MCDRAM", "DRAM"]


class Observation(Enum):
    """Reasons that need no figure."""

    NOTHING_RECORDED = auto()
    ONLY_TIMES = auto()
    ONLY_STACKS = auto()
    CPU_TIME_MISSING = auto()
    STARVED = auto()
    BLOCKED_ON_UNKNOWN = auto()
    HARDLY_ANY_CYCLES = auto()
    IPC_TELLS_NO_CAUSE = auto()
    LEVEL_NOT_COUNTED = auto()
    NO_TELLING_COUNTS = auto()
    NO_SAMPLES_OR_COUNTERS = auto()
    CODE_NOT_DECODED = auto()
    NO_CYCLES_OR_TOP_DOWN = auto()
    TOO_MANY_IMPOSSIBLE_COUNTS = auto()
    NO_CACHE_MISSES_COUNTED = auto()
    CACHE_LEVEL_GUESSED = auto()
    STAYS_IN_CACHE = auto()
    FOREIGN_PROCESSOR = auto()


# From the kernel's accounting.


class TooShort(NamedTuple):
    seconds: float


class ShareOfTime(NamedTuple):
    """Of the job's own time."""

    label: Label | None  # None for running its own code
    share: float


class StorageTime(NamedTuple):
    share: float
    moved_bytes: float
    bytes_per_s: float


class FileSystemWaits(NamedTuple):
    kind: str
    is_inferred: bool  # from what the node did meanwhile
    moved_bytes: float = 0.0  # by the job's calls to read and write
    node_bytes: float = 0.0  # by all users of that kind of file system


class UnexplainedWait(NamedTuple):
    running: float


class FaultRate(NamedTuple):
    per_cpu_s: float


class FitsCache(NamedTuple):
    resident_bytes: float


AccountingEvidence = (
    TooShort | ShareOfTime | StorageTime | FileSystemWaits | UnexplainedWait | FaultRate | FitsCache
)

# From timer samples.


class TooFewSamples(NamedTuple):
    samples: int


class ShareOfSamples(NamedTuple):
    label: Label
    share: float


class Caches(NamedTuple):
    """In bytes."""

    private: float
    last: float
    probed: bool  # measured, and not as the processor advertises it


class CacheWaits(NamedTuple):
    share: float
    reach_bytes: float
    caches: Caches


class MemoryWaits(NamedTuple):
    share: float
    reach_bytes: float
    caches: Caches
    scattered: bool
    sequential: bool


class PollsInKernel(NamedTuple):
    share: float  # of its CPU time, in MPI and in the system calls that MPI makes


class EstimatedCosts(NamedTuple):
    data: Cost
    branch: Cost


SamplingEvidence = (
    PollsInKernel | TooFewSamples | ShareOfSamples | CacheWaits | MemoryWaits | EstimatedCosts
)

# From hardware counters.


class TooFewInstructions(NamedTuple):
    instructions: float


class PipelineShares(NamedTuple):
    shares: Mapping[str, float]  # by metric, the largest first


class MemoryStalls(NamedTuple):
    share: float
    dram_share: float | None


class InstructionRate(NamedTuple):
    ipc: float
    width: int | None


class MissRates(NamedTuple):
    per_thousand: Mapping[str, float]  # by metric


class Bandwidth(NamedTuple):
    memory: MemoryKind
    gb_s: float
    peak_gb_s: float | None


class FlopRate(NamedTuple):
    gflops: float
    vector_share: float | None


class ModelledStalls(NamedTuple):
    share: float


class SaturatedMemory(NamedTuple):
    memory: MemoryKind


class DemandMisses(NamedTuple):
    share: float  # of the lines from memory; the rest were prefetched


class CoreTraffic(NamedTuple):
    bytes_per_cycle: float
    is_streaming: bool


CounterEvidence = (
    TooFewInstructions
    | PipelineShares
    | MemoryStalls
    | InstructionRate
    | MissRates
    | Bandwidth
    | FlopRate
    | ModelledStalls
    | SaturatedMemory
    | DemandMisses
    | CoreTraffic
)

# Counts that cannot be right.


class ImpossibleMetric(NamedTuple):
    metric: str
    value: float


class ImpossibleIpc(NamedTuple):
    instructions: float
    cycles: float


class ImpossibleShares(NamedTuple):
    metric: str | None  # None for the sum of the first level
    share: float


class InflatedTotals(NamedTuple):
    times_possible: float


class ImpossibleEvents(NamedTuple):
    events: tuple[str, ...]


Refusal = ImpossibleMetric | ImpossibleIpc | ImpossibleShares | InflatedTotals | ImpossibleEvents

# From weighing diagnoses against each other.


class Disagreement(NamedTuple):
    counted: Label
    sampled: Label


class TimeByPhase(NamedTuple):
    shares: Mapping[Label, float]
    discounts_set_up: bool


class InMainPhase(NamedTuple):
    evidence: "Evidence"


Evidence = (
    Observation
    | AccountingEvidence
    | SamplingEvidence
    | CounterEvidence
    | Refusal
    | Disagreement
    | TimeByPhase
    | InMainPhase
)
