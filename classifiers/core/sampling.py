"""What timer samples say of a program's own code. docs/labels.md gives the rules in words."""

import math
from collections import defaultdict

from counterd.base.words import percent, size
from counterd.classifiers.core.finding import Finding, Label
from counterd.classifiers.core.tally import Caches, Tally

LEAST_SAMPLES = 30

# The share of samples from which each cause is the limit.
_THRESHOLDS: dict[Label, float] = {
    "communication": 0.35,
    "sync": 0.35,
    "memory": 0.4,
    "cache": 0.4,
    "branch": 0.27,
}
_GUESSED = 0.75  # the most confidence in what rests on a hint


def judge(samples: Tally, caches: Caches | None) -> Finding:
    if samples.samples < LEAST_SAMPLES and not is_waiting(samples):
        return _unknown(
            f"only {samples.samples} timer samples fell in its own code: too few to judge"
        )
    shares: dict[Label, float] = {
        "communication": samples.share("communication"),
        "sync": samples.share("sync"),
        "memory": samples.share("irregular", "strided"),
        "cache": samples.share("cache"),
        "branch": _misprediction_share(samples),
    }
    if shares["memory"] > shares["cache"]:  # data beyond the caches pushes the rest out too
        shares["memory"], shares["cache"] = shares["memory"] + shares["cache"], 0.0
    scores = {cause: share / _THRESHOLDS[cause] for cause, share in shares.items()}
    first, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    evidence = tuple(
        _evidence(cause, shares[cause], samples, caches)
        for cause in (first, second)
        if scores[cause] > 0.45
    )
    error = math.sqrt(0.25 / samples.samples)
    if scores[first] < 1 and (samples.share("undecoded") > 0.5 or caches is None):
        return _unknown("its instructions could not be examined here", *evidence)
    if scores[first] < 0.9:
        confidence = ramp(1 - scores[first] - error, 0.1, 0.75)
        # Mispredictions can hide in code that is full of branches.
        most = _GUESSED if samples.share("branchy") > 0.4 else 1.0
        working = percent(1 - min(1, sum(shares.values())))
        evidence = (
            f"{working} of samples are in arithmetic, or in loads that the nearest caches serve",
            *evidence,
        )
        return Finding("compute", min(confidence, most), "sampling", evidence)
    if scores[first] < 1 or scores[second] > max(1, 0.8 * scores[first]):
        return Finding("mixed", 0.5, "sampling", evidence)
    confidence = ramp(shares[first] - error, _THRESHOLDS[first], _THRESHOLDS[first] + 0.35)
    if first == "branch" or (
        first in ("memory", "cache") and samples.share("guessed") > shares[first] / 2
    ):
        confidence = min(confidence, _GUESSED)
    label = first
    if first == "memory":
        irregular = samples.share("irregular") / samples.share("irregular", "strided")
        if abs(irregular - 0.5) > 0.1:
            label = "memory-latency" if irregular > 0.5 else "memory-bandwidth"
            confidence = min(confidence, ramp(abs(irregular - 0.5), 0.1, 0.4))
    return Finding(label, confidence, "sampling", evidence)


def is_waiting(samples: Tally) -> bool:
    """Whether it is mostly in locks or MPI. Threads that wait in the kernel give few samples."""
    error = 0.7 / math.sqrt(samples.samples or 1)
    calls_to_wait = samples.time["waiting_calls"] >= samples.time["other_calls"]
    return (
        calls_to_wait
        and samples.samples >= 4
        and samples.share("sync", "communication") - error > 0.35
    )


def ramp(value: float, doubtful: float, certain: float) -> float:
    """A confidence that rises from 0.5 at one value to 0.97 at another."""
    return 0.5 + 0.47 * min(1.0, max(0.0, (value - doubtful) / (certain - doubtful)))


def _misprediction_share(samples: Tally) -> float:
    """After a misprediction the first instruction retires alone, and so draws the samples.

    A loop's head draws them too. But only an unpredictable branch has them on both its sides.
    """
    sides: dict[tuple[str, int], list[int]] = defaultdict(lambda: [0, 0])
    for (library, branch, taken), time in samples.landings.items():
        sides[library, branch][taken] += time
    both = sum(min(sum(pair), 4 * min(pair)) for pair in sides.values()) / samples.time["all"]
    # Likewise a computed jump or call: one target alone is predictable.
    entered = samples.entries.total()
    scattered = (
        entered - sum(time**2 for time in samples.entries.values()) / (entered or 1)
    ) / samples.time["all"]
    one_side = max(0.0, samples.share("forward_landing") - both)
    return min(samples.share("landing"), both + 0.9 * scattered + 0.4 * one_side)


def _evidence(cause: str, share: float, samples: Tally, caches: Caches | None) -> str:
    start = f"{percent(share)} of samples"
    if cause == "communication":
        return f"{start} are inside the MPI library, busy polling included"
    if cause == "sync":
        return f"{start} are in locks, atomic operations or waits for other threads"
    if cause == "branch":
        return f"{start} land just after branches that go either way, as mispredictions do"
    assert caches is not None
    last = f"{'holds about' if caches.probed else 'is advertised as'} {size(caches.last)}"
    if cause == "cache":
        return (
            f"{start} wait on about {size(samples.reach('cache'))} of data: more than a core's own"
            f" {size(caches.private)}, within the last-level cache, which {last}"
        )
    kinds = (("irregular", "scattered"), ("strided", "sequential"))
    both = samples.share("irregular", "strided")
    words = " and ".join(word for kind, word in kinds if samples.share(kind) > both / 4)
    reach = size(samples.reach("irregular", "strided"))
    return f"{start} wait on {words} accesses over about {reach}; the last-level cache {last}"


def _unknown(*reasons: str) -> Finding:
    return Finding("unknown", 0.0, "sampling", reasons)
