"""Sorting timer samples by what they wait on."""

import math
from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from counterd.classifiers.core import symptoms
from counterd.classifiers.core.evidence import Caches
from counterd.classifiers.core.runtimes import SYSTEM_LIBRARY, interpreter_of, is_yield, waiting_for

WAITING_CAUSES, DATA_CAUSES = ("sync", "communication"), ("cache", "irregular", "strided")
_NOTABLE_MPI, _STANDS_STILL = 0.12, 0.25  # of a stretch's samples
# Sizes of data, over that of a cache, that cannot be placed in it or beyond it with certainty.
_NEAR_PROBED, _NEAR_ADVERTISED, _CLEARLY_BEYOND_LAST = 0.6, 0.2, 1.6


class Peers(IntEnum):
    """The job's other threads, at some moment."""

    NONE = auto()
    ASLEEP = auto()
    ACTIVE = auto()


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
    stride: int | None = None
    turn_bytes: int | None = None
    turn_cycles: int | None = None
    is_chained: bool | None = None
    lookups: int | None = None
    spins: bool | None = None
    block_depth: int | None = None
    follows_test: bool | None = None
    is_shared: bool = False  # threads were seen to take turns in writing there
    peers: Peers = Peers.ACTIVE

    @property
    def waits_for(self) -> str | None:
        cause = waiting_for(self.library, self.function, self.caller)
        return None if cause == "sync" and not self.may_wait_for_peers else cause

    @property
    def may_wait_for_peers(self) -> bool:
        """A lock that nobody else wants is only work, but one can spin for a thread that sleeps."""
        if self.peers is Peers.ASLEEP:
            return self.kind is None or bool(self.spins) or is_yield(self.function)
        return self.peers is Peers.ACTIVE


class Hit(NamedTuple):
    code: Code
    samples: int
    reach: float | None = None
    reach_is_bound: bool = False


class Side(NamedTuple):
    """One way on from a conditional branch."""

    library: str
    branch: int
    is_taken: bool
    follows_test: bool


@dataclass
class Tally:
    """Sampled time by cause. Tallies of neighbouring stretches add up."""

    samples: int = 0
    time: Counter[str] = field(default_factory=Counter)
    log_reach: Counter[str] = field(default_factory=Counter)
    symptoms: Counter[str] = field(default_factory=Counter)
    landings: Counter[Side] = field(default_factory=Counter)
    entries: Counter[tuple[str, int]] = field(default_factory=Counter)  # by computed jumps
    functions: Counter[tuple[str, str | None]] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        self.samples += other.samples
        self.time.update(other.time)
        self.log_reach.update(other.log_reach)
        self.symptoms.update(other.symptoms)
        self.landings.update(other.landings)
        self.entries.update(other.entries)
        self.functions.update(other.functions)

    def share(self, *causes: str) -> float:
        return sum(self.time[cause] for cause in causes) / (self.time["all"] or 1)

    @property
    def waiting_share(self) -> float:
        """In waits for other threads or ranks."""
        return self.share(*WAITING_CAUSES)

    def symptom_shares(self) -> dict[str, float]:
        """Only an unpredictable branch has samples on both its sides, or at several targets."""
        sides, both = self.landings, {True: 0.0, False: 0.0}
        for (library, branch, is_taken, is_test), time in sides.items():
            for other_is_test in (True, False) if is_taken else ():
                other = sides.get(Side(library, branch, False, other_is_test), 0)
                both[is_test and other_is_test] += 2 * math.sqrt(time * other)
        entered = self.entries.total()
        times = {
            **self.symptoms,
            "both_sides": both[True],
            "both_sides_of_count": both[False],
            "many_targets": entered - sum(t * t for t in self.entries.values()) / (entered or 1),
            "busiest_landing": math.hypot(*(t for side, t in sides.items() if side.follows_test)),
        }
        return {name: time / (self.time["all"] or 1) for name, time in times.items()}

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
        if cause is None and code.kind is None:
            cause = "undecoded"
        if cause is None and code.kind == "sync" and code.may_wait_for_peers:
            cause = "sync"
        if cause is None:
            in_memory = 0.0
            if caches and code.pattern:
                in_memory = _weigh_access(result, hit, time, caches, footprint, resident)
            if caches and code.pattern in ("irregular", "strided"):
                cause = _count_access(result, hit, time, caches, footprint, resident)
            _weigh_landing(result, code, round(time * (1 - in_memory)))
        result.time[cause or "work"] += time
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
    if is_bound or is_borderline:
        result.time["level_guessed"] += time
    return cause


def _weigh_access(
    result: Tally, hit: Hit, time: float, caches: Caches, footprint: float, resident: float
) -> float:
    """Returns the part of its data that lies in main memory."""
    code, reach = hit.code, min(hit.reach or math.inf, resident)
    if not 0 < reach < math.inf:
        return 0.0
    if reach > caches.private:
        reach = max(reach, min(footprint, resident))
    cache, memory = symptoms.levels(reach, caches)
    turn = code.stride, code.turn_bytes, code.turn_cycles, code.is_chained, code.lookups
    kinds, belief = symptoms.access_kinds(str(code.pattern), *turn), 1.0
    if hit.reach is None or hit.reach_is_bound:
        belief = min(1.0, hit.samples / (_STANDS_STILL * result.samples))
        if code.pattern == "irregular" and not code.is_chained:
            kinds = (("unplaced", 1.0),)
    for kind, part in kinds if cache or memory else ():
        result.symptoms[f"cache_{kind}"] += round(time * belief * part * cache)
        result.symptoms[f"memory_{kind}"] += round(time * belief * part * memory)
    return belief * memory


def _weigh_landing(result: Tally, code: Code, time: int) -> None:
    if interpreter_of(code.library):  # whose jumps draw samples even when they are foreseen
        result.symptoms["in_interpreter"] += time
    if code.kind == "branch":
        result.symptoms["on_branch"] += time
    if code.kind == "divide" or not (code.entered_indirectly or code.jumps_from or code.falls_from):
        return
    depth, follows_test = code.block_depth or 0, code.follows_test
    if follows_test is None:  # an older record: a jump backwards is taken for a loop's
        follows_test = (code.jumps_from or 0) < code.place
    is_indirect = bool(code.entered_indirectly)
    kind = symptoms.landing_kind(
        code.kind, depth, follows_test=follows_test, is_indirect=is_indirect
    )
    result.symptoms[kind] += time
    if depth:
        return
    result.time["landing"] += time
    if code.falls_from and not follows_test:
        result.symptoms["after_loop"] += time
    if is_indirect:
        result.entries[code.library, code.place] += time
    for branch, taken in ((code.jumps_from, True), (code.falls_from, False)):
        if branch is not None:
            result.landings[Side(code.library, branch, taken, bool(follows_test))] += time
