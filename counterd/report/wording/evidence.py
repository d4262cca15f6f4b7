"""The evidence for a label, in sentences."""

from typing import assert_never

from counterd.base.words import duration, percent, size
from counterd.classifiers.core import evidence as e
from counterd.classifiers.core.evidence import Observation
from counterd.classifiers.core.labels import LABELS
from counterd.report.wording.costs import both_costs
from counterd.report.wording.counters import counter_sentence, refusal_sentence
from counterd.report.wording.gpu import gpu_sentence
from counterd.verdict.statements import GpuEvidence

_MOST_LABELS = 4
_OBSERVATIONS = {
    Observation.NOTHING_RECORDED: "nothing was recorded",
    Observation.ONLY_TIMES: "the file gives only times, which do not tell what limits running code",
    Observation.ONLY_STACKS: "the file gives only stacks, which tell where it ran and not why",
    Observation.CPU_TIME_MISSING: (
        "it used more CPU time than was accounted to it, as when nobody waits for its children"
    ),
    Observation.STARVED: "it waited for a CPU so much that what else it did cannot be told",
    Observation.BLOCKED_ON_UNKNOWN: (
        "it was blocked in the kernel, as on a network file system; but the cause could not be"
        " seen, and may be a driver or a lock"
    ),
    Observation.HARDLY_ANY_CYCLES: "the CPUs were halted for nearly all of the time",
    Observation.IPC_TELLS_NO_CAUSE: "no event tells of waits for memory, and IPC names no cause",
    Observation.LEVEL_NOT_COUNTED: "these events do not tell which level it waits for",
    Observation.NO_TELLING_COUNTS: "the file holds no hardware counts that tell what limits a job",
    Observation.NO_SAMPLES_OR_COUNTERS: (
        "without timer samples or counters, computing cannot be told from waiting on memory"
    ),
    Observation.CODE_NOT_DECODED: "its instructions could not be examined here",
    Observation.NO_CYCLES_OR_TOP_DOWN: (
        "a label needs cycles and instructions, or top-down shares, and has neither"
    ),
    Observation.TOO_MANY_IMPOSSIBLE_COUNTS: (
        "some counts are impossible, and the rest do not give a label"
    ),
    Observation.NO_CACHE_MISSES_COUNTED: (
        "no misses beyond L1 were counted, so the part of the stalls due to memory is a guess"
    ),
    Observation.CACHE_LEVEL_GUESSED: (
        "the processor is not known: cache-misses may be L2 or last-level misses"
    ),
    Observation.STAYS_IN_CACHE: "few of the loads that wait go beyond the last-level cache",
    Observation.FOREIGN_PROCESSOR: (
        "the classifier was fitted on another kind of processor; `counterd calibrate` refits it"
    ),
}


def evidence_sentence(fact: e.Evidence | GpuEvidence) -> str:
    if isinstance(fact, Observation):
        return _OBSERVATIONS[fact]
    if isinstance(fact, e.AccountingEvidence):
        return _of_accounting(fact)
    if isinstance(fact, e.SamplingEvidence):
        return _of_samples(fact)
    if isinstance(fact, e.CounterEvidence):
        return counter_sentence(fact)
    if isinstance(fact, e.Refusal):
        return refusal_sentence(fact)
    if isinstance(fact, GpuEvidence):
        return gpu_sentence(fact)
    return _of_weighing(fact)


def _of_accounting(fact: e.AccountingEvidence) -> str:
    match fact:
        case e.TooShort(seconds):
            return f"{duration(seconds)} of its own time is too short to judge"
        case e.ShareOfTime(label, share):
            spent = LABELS[label].seen_in_time if label else "is spent running its own code"
            return f"{percent(share)} of its own time {spent}"
        case e.StorageTime(share, moved, rate):
            return (
                f"{percent(share)} of its own time is spent on storage,"
                f" which moved {size(moved)} at {size(rate)}/s"
            )
        case e.FileSystemWaits():
            return _of_file_system(fact)
        case e.UnexplainedWait(running):
            return (
                f"it ran for {percent(running)} of the time;"
                " the file does not say how long it slept, and how long it waited for a CPU"
            )
        case e.FaultRate(rate):
            return f"it takes {rate:,.0f} page faults a CPU second, as short-lived processes do"
        case e.FitsCache(resident):
            return (
                f"its {size(resident)} of memory fit the last-level cache, which rules out main"
                " memory; nothing here tells computing from cache or branch stalls"
            )
    assert_never(fact)


def _of_file_system(fact: e.FileSystemWaits) -> str:
    text = f"it {'probably waits' if fact.is_inferred else 'waits'} for {fact.kind}"
    if fact.node_bytes:
        return f"{text}, over which the whole node moved at least {size(fact.node_bytes)} meanwhile"
    if fact.moved_bytes:
        return f"{text}; its reads and writes of all kinds moved {size(fact.moved_bytes)}"
    return text


def _of_samples(fact: e.SamplingEvidence) -> str:
    match fact:
        case e.TooFewSamples(samples):
            return f"only {samples} timer samples fell in its own code: too few to judge"
        case e.EstimatedCosts(data, branch):
            return both_costs(data, branch)
        case e.PollsInKernel(share):
            return f"{percent(share)} of its CPU time is in MPI, mostly polling through the kernel"
        case e.ShareOfSamples(label, share):
            return f"{percent(share)} of samples {LABELS[label].seen_in_samples}"
        case e.CacheWaits(share, reach, caches):
            return (
                f"{percent(share)} of samples wait on about {size(reach)} of data: more than a"
                f" core's own {size(caches.private)}, within the last-level cache,"
                f" which {_capacity(caches)}"
            )
        case e.MemoryWaits(share, reach, caches, scattered, sequential):
            kinds = {"scattered": scattered, "sequential": sequential}
            accesses = " and ".join(kind for kind, is_seen in kinds.items() if is_seen)
            return (
                f"{percent(share)} of samples wait on {accesses} accesses over about"
                f" {size(reach)}; the last-level cache {_capacity(caches)}"
            )
    assert_never(fact)


def _capacity(caches: e.Caches) -> str:
    return f"{'holds about' if caches.probed else 'is advertised as'} {size(caches.last)}"


def _of_weighing(fact: e.Disagreement | e.TimeByPhase | e.InMainPhase) -> str:
    match fact:
        case e.Disagreement(counted, sampled):
            return f"counters point to {counted}, timer samples to {sampled}"
        case e.TimeByPhase(shares, discounts_set_up):
            parts = [f"{label} {percent(share)}" for label, share in shares.items()]
            text = f"its own time by phase: {', '.join(parts[:_MOST_LABELS])}"
            if discounts_set_up:
                text += "; the kernel's part is set-up, as memory is first touched"
            return text
        case e.InMainPhase(inner):
            return f"in its main phase, {evidence_sentence(inner)}"
    assert_never(fact)
