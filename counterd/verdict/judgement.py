"""What counterd says of a job."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from counterd.base.plain import plain
from counterd.classifiers.core.finding import Basis, Label


class Hotspot(NamedTuple):
    function: str | None
    library: str
    share: float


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


@dataclass(frozen=True)
class Verdict:
    """docs/commands.md describes each field. None means not known."""

    name: str
    path: str
    label: Label
    confidence: float
    basis: Basis
    evidence: tuple[str, ...]
    elapsed_s: float | None = None
    exit_code: int | None = None
    finished: bool = True
    time: TimeShares = field(default_factory=TimeShares)
    cpu_seconds: float | None = None
    cpus_used: float | None = None
    cpus_allotted: float | None = None
    peak_memory: int | None = None
    memory_limit: int | None = None
    hotspots: tuple[Hotspot, ...] = ()
    phases: tuple[Phase, ...] = ()
    advice: tuple[str, ...] = ()
    not_measured: tuple[str, ...] = ()
    measure_next: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    counts: Mapping[str, float | None] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    metric_intervals: Mapping[str, Any] = field(default_factory=dict)
    profile: Mapping[str, float] = field(default_factory=dict)
    recognised: str | None = None
    resembles: tuple[Any, ...] = ()
    interference: Mapping[str, Any] = field(
        default_factory=lambda: dict.fromkeys(("detected", "cause", "slowdown"))
    )
    gpu: Any = None
    ranks: Any = None
    # Sentences from the later steps of the analysis, by heading. "Verdict" joins the headline.
    sections: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """As `counterd classify --json` prints it."""
        document: dict[str, Any] = plain(self)
        return document
