"""Sorting timer samples by what they wait on."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from counterd.classifiers.core.evidence import Caches
from counterd.classifiers.core.runtimes import SYSTEM_LIBRARY, waiting_for

WAITING_CAUSES = ("sync", "communication")
_BRANCHY = 0.15  # of the instructions around a sample
_NOTABLE_MPI, _STANDS_STILL = 0.12, 0.25  # of a stretch's samples
# Sizes of data, over that of a cache, that cannot be placed in it or beyond it with certainty.
_NEAR_PROBED, _NEAR_ADVERTISED, _CLEARLY_BEYOND_LAST, _CLEARLY_BEYOND_PRIVATE = 0.6, 0.2, 1.6, 2


class Code(NamedTuple):
    """A sampled instruction."""

    library: str
    function: str | None
    caller: str | None
    place: int = 0
    pattern: str | None = None
    kind: str | None = None
    entered_indirectly: bool | None = None
    jumps_from: int | None = None
    falls_from: int | None = None
    branch_density: float = 0.0

    @property
    def waits_for(self) -> str | None:
        return waiting_for(self.library, self.function, self.caller)


class Hit(NamedTuple):
    code: Code
    samples: int
    reach: float | None = None
    reach_is_bound: bool = False


@dataclass
class Tally:
    """Sampled time by cause. Tallies of neighbouring stretches add up."""

    samples: int = 0
    time: Counter[str] = field(default_factory=Counter)
    log_reach: Counter[str] = field(default_factory=Counter)
    landings: Counter[tuple[str, int, bool]] = field(default_factory=Counter)
    entries: Counter[tuple[str, int]] = field(default_factory=Counter)
    functions: Counter[tuple[str, str | None]] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        self.samples += other.samples
        self.time.update(other.time)
        self.log_reach.update(other.log_reach)
        self.landings.update(other.landings)
        self.entries.update(other.entries)
        self.functions.update(other.functions)

    def share(self, *causes: str) -> float:
        return sum(self.time[cause] for cause in causes) / (self.time["all"] or 1)

    @property
    def waiting_share(self) -> float:
        """In waits for other threads or ranks."""
        return self.share(*WAITING_CAUSES)

    def reach(self, *causes: str) -> float:
        """The typical size of the data that these samples touch, in bytes."""
        return 2 ** (sum(self.log_reach[c] for c in causes) / sum(self.time[c] for c in causes))


def tally(
    hits: list[Hit], user_us: float, caches: Caches | None, footprint: float, resident: float
) -> Tally:
    """Sort one short stretch's samples by cause. Together they stand for `user_us`."""
    result = Tally(samples=sum(hit.samples for hit in hits))
    in_mpi = sum(hit.samples for hit in hits if hit.code.waits_for == "communication")
    for hit in hits:
        code, time = hit.code, max(1, round(user_us * hit.samples / result.samples))
        result.time["all"] += time
        result.functions[code.library, code.function] += time
        cause = code.waits_for
        # MPI polls through the C library, often from too deep for the caller to be known.
        is_stray = code.caller is None and SYSTEM_LIBRARY.match(code.library)
        if is_stray and in_mpi > _NOTABLE_MPI * result.samples:
            cause = "communication"
        if code.kind == "syscall" and (cause or code.function):
            result.time["waiting_calls" if cause else "other_calls"] += time
        if cause is None and code.kind in (None, "sync"):
            cause = code.kind or "undecoded"
        if cause is None and caches and code.pattern in ("irregular", "strided"):
            cause = _count_access(result, hit, time, caches, footprint, resident)
        result.time[cause or "work"] += time
        if cause is None:
            _count_landing(result, code, time)
    return result


def _count_access(
    result: Tally, hit: Hit, time: int, caches: Caches, footprint: float, resident: float
) -> str | None:
    """Returns `cache` or the access's pattern; None for data that a core's own cache holds."""
    reach = min(hit.reach or math.inf, resident)
    is_bound = hit.reach is None or hit.reach_is_bound
    # An upper bound proves little, unless the program clearly stands still there.
    is_weak = is_bound and hit.samples <= _STANDS_STILL * result.samples
    if is_weak or not caches.private < reach < math.inf:
        return None
    reach = max(reach, min(footprint, resident))
    cause = "cache" if reach <= caches.last else str(hit.code.pattern)
    result.log_reach[cause] += round(time * math.log2(reach))
    near = _NEAR_PROBED if caches.probed else _NEAR_ADVERTISED
    is_borderline = near < reach / caches.last < _CLEARLY_BEYOND_LAST
    if is_bound or is_borderline or reach < _CLEARLY_BEYOND_PRIVATE * caches.private:
        result.time["guessed"] += time
    return cause


def _count_landing(result: Tally, code: Code, time: int) -> None:
    if code.kind == "divide":
        return
    if code.kind != "float" and code.branch_density > _BRANCHY:
        result.time["branchy"] += time
    if code.entered_indirectly:
        result.entries[code.library, code.place] += time
    for branch, taken in ((code.jumps_from, True), (code.falls_from, False)):
        if branch is not None:
            result.landings[code.library, branch, taken] += time
    if code.entered_indirectly or code.jumps_from or code.falls_from:
        result.time["landing"] += time
        is_loop_head = (code.jumps_from or 0) >= code.place
        if not is_loop_head and not code.entered_indirectly:
            result.time["forward_landing"] += time
