"""What counterd concludes of a job, as numbers and kinds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from counterd.classifiers.core.costs import Costs
from counterd.classifiers.core.diagnosis import Basis
from counterd.classifiers.core.evidence import Evidence
from counterd.classifiers.core.families import Family
from counterd.classifiers.core.labels import Label
from counterd.classifiers.core.resemblance import Resemblance
from counterd.classifiers.findings.found import Found
from counterd.store.rows import Ending
from counterd.store.service import Segment
from counterd.verdict import statements
from counterd.verdict.parts import (
    GpuSummary,
    Hotspot,
    Interpreted,
    Line,
    Member,
    Metric,
    MpiCall,
    Phase,
    ProcessShare,
    Ranks,
    Slowdown,
    ThreadShare,
    TimeShares,
    Vectors,
    Wait,
)
from counterd.verdict.requests import Request


# Only its subclasses are made, and each generated method would slow the start of `classify`.
@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class Assessment:
    """The fields that a `Judgement` shares with the public `Verdict`. None means not known.

    A field added here reaches `classify --json` and the saved verdict. Those of `object` hold
    records in a judgement, and sentences in a verdict.
    """

    name: str
    path: str
    label: Label
    confidence: float
    basis: Basis
    evidence: tuple[object, ...]
    elapsed_s: float | None = None
    exit_code: int | None = None
    ended: Ending | None = None
    finished: bool = True
    time: TimeShares = field(default_factory=TimeShares)
    cpu_seconds: float | None = None
    cpus_used: float | None = None
    cpus_allotted: float | None = None
    peak_memory: int | None = None
    memory_limit: int | None = None
    costs: Costs = field(default_factory=Costs)
    hotspots: tuple[Hotspot, ...] = ()
    lines: tuple[Line, ...] = ()
    waits: tuple[Wait, ...] = ()
    mpi_calls: tuple[MpiCall, ...] = ()
    interpreter: Interpreted | None = None
    vectors: Vectors | None = None
    processes: tuple[ProcessShare, ...] = ()
    threads: tuple[ThreadShare, ...] = ()
    phases: tuple[Phase, ...] = ()
    findings: tuple[object, ...] = ()
    was_examined: bool = False  # there was enough evidence to find anything
    advice: tuple[object, ...] = ()
    not_measured: tuple[object, ...] = ()
    measure_next: tuple[object, ...] = ()
    remarks: tuple[object, ...] = ()
    counts: Mapping[str, float | None] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    metric_intervals: Mapping[str, Metric] = field(default_factory=dict)
    profile: Mapping[str, float] = field(default_factory=dict)
    family: Family | None = None  # of algorithms, which its hot loops look like
    recognised: str | None = None
    resembles: tuple[Resemblance, ...] = ()
    interference: Slowdown
    gpu: GpuSummary | None = None
    ranks: Ranks | None = None
    request: Request | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Judgement(Assessment):
    evidence: tuple[Evidence | statements.GpuEvidence, ...]
    findings: tuple[Found, ...] = ()
    advice: tuple[statements.Advice, ...] = ()
    not_measured: tuple[statements.Gap, ...] = ()
    measure_next: tuple[statements.NextStep, ...] = ()
    remarks: tuple[statements.Remark, ...] = ()
    highlights: tuple[statements.Highlight, ...] = ()
    own_delays: tuple[statements.OwnDelay, ...] = ()
    out_of_memory: statements.OutOfMemory | None = None
    segments: Mapping[str, Segment] = field(default_factory=dict)  # of a rank, in its peak memory
    saw_node: bool = False
    likeness: statements.Likeness | None = None
    spinning_share: float | None = None  # of its samples, those in waits for threads or ranks
    thread_variable: str | None = None  # of the library in which it works, if that has threads
    typical_part: Member | None = None  # of a parallel job, the one whose evidence is given
