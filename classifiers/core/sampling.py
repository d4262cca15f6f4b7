"""What timer samples say of a program's own code. docs/labels.md gives the rules in words."""

import math
from collections import defaultdict

from counterd.classifiers.core import evidence
from counterd.classifiers.core.diagnosis import GUESS, INFERRED, Diagnosis, ramp
from counterd.classifiers.core.evidence import Caches, Evidence, Observation
from counterd.classifiers.core.labels import Family, Label, belongs_to
from counterd.classifiers.core.tally import Tally

LEAST_SAMPLES = 30

# The share of samples from which each cause is the limit. A cause's score is its share over this.
_WAITING_SHARE = 0.35
_THRESHOLDS: dict[Label, float] = {
    "communication": _WAITING_SHARE,
    "sync": _WAITING_SHARE,
    "memory": 0.4,
    "cache": 0.4,
    "branch": 0.27,
}
_SURE_ABOVE_THRESHOLD = 0.35
_SCORE_WORTH_TELLING, _SCORE_NEAR_LIMIT = 0.45, 0.9
_TIED = 0.8  # the second score over the first
_COMPUTE_MARGINS = 0.1, 0.75  # below the nearest limit: doubtful, and certain
_WORST_DEVIATION = 0.5  # of a share, from one sample
_MOSTLY_UNDECODED, _MOSTLY_GUESSED, _FULL_OF_BRANCHES = 0.5, 0.5, 0.4
_CLEAR_PATTERN, _SURE_PATTERN = 0.1, 0.4  # how far the scattered part is from a half
_PATTERN_WORTH_TELLING = 0.25
_FEWEST_WAITING_SAMPLES, _WAITING_DEVIATION = 4, 0.7
_MOST_OVER_RARER_SIDE = 4  # a branch is blamed for at most this many times its rarer side
_SCATTERED_ENTRY_WEIGHT, _ONE_SIDED_WEIGHT = 0.9, 0.4


def judge(samples: Tally, caches: Caches | None) -> Diagnosis:
    if samples.samples < LEAST_SAMPLES and not is_waiting(samples):
        return Diagnosis("unknown", 0.0, "sampling", (evidence.TooFewSamples(samples.samples),))
    shares = _shares(samples)
    scores = {cause: share / _THRESHOLDS[cause] for cause, share in shares.items()}
    first, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    reasons = tuple(
        _evidence(cause, shares[cause], samples, caches)
        for cause in (first, second)
        if scores[cause] > _SCORE_WORTH_TELLING
    )
    error = _WORST_DEVIATION / math.sqrt(samples.samples)
    if scores[first] < 1 and (samples.share("undecoded") > _MOSTLY_UNDECODED or caches is None):
        return Diagnosis("unknown", 0.0, "sampling", (Observation.CODE_NOT_DECODED, *reasons))
    if scores[first] < _SCORE_NEAR_LIMIT:
        confidence = ramp(1 - scores[first] - error, *_COMPUTE_MARGINS)
        if samples.share("branchy") > _FULL_OF_BRANCHES:  # mispredictions can hide there
            confidence = min(confidence, INFERRED)
        working = evidence.ShareOfSamples("compute", 1 - min(1, sum(shares.values())))
        return Diagnosis("compute", confidence, "sampling", (working, *reasons))
    if scores[first] < 1 or scores[second] > max(1, _TIED * scores[first]):
        return Diagnosis("mixed", GUESS, "sampling", reasons)
    threshold = _THRESHOLDS[first]
    confidence = ramp(shares[first] - error, threshold, threshold + _SURE_ABOVE_THRESHOLD)
    found = Diagnosis(first, confidence, "sampling", reasons)
    is_reach_guessed = samples.share("guessed") > _MOSTLY_GUESSED * shares[first]
    waits_for_data = belongs_to(first, Family.MAIN_MEMORY, Family.CACHE)
    if belongs_to(first, Family.INSTRUCTION_SUPPLY) or (waits_for_data and is_reach_guessed):
        found = found.at_most(INFERRED)
    return _by_pattern(found, samples) if first == "memory" else found


def is_waiting(samples: Tally) -> bool:
    """Whether it is mostly in locks or MPI. Threads that wait in the kernel give few samples."""
    error = _WAITING_DEVIATION / math.sqrt(samples.samples or 1)
    calls_to_wait = samples.time["waiting_calls"] >= samples.time["other_calls"]
    return (
        calls_to_wait
        and samples.samples >= _FEWEST_WAITING_SAMPLES
        and samples.waiting_share - error > _WAITING_SHARE
    )


def _shares(samples: Tally) -> dict[Label, float]:
    memory, cache = samples.share("irregular", "strided"), samples.share("cache")
    if memory > cache:  # data beyond the caches pushes the rest out too
        memory, cache = memory + cache, 0.0
    return {
        "communication": samples.share("communication"),
        "sync": samples.share("sync"),
        "memory": memory,
        "cache": cache,
        "branch": _misprediction_share(samples),
    }


def _by_pattern(found: Diagnosis, samples: Tally) -> Diagnosis:
    """Scattered accesses wait for memory's latency, and sequential ones for its bandwidth."""
    lead = samples.share("irregular") / samples.share("irregular", "strided") - 0.5
    if abs(lead) <= _CLEAR_PATTERN:
        return found
    found = found._replace(label="memory-latency" if lead > 0 else "memory-bandwidth")
    return found.at_most(ramp(abs(lead), _CLEAR_PATTERN, _SURE_PATTERN))


def _misprediction_share(samples: Tally) -> float:
    """After a misprediction the first instruction retires alone, and so draws the samples.

    A loop's head draws them too. But only an unpredictable branch has them on both its sides.
    """
    sides: dict[tuple[str, int], list[int]] = defaultdict(lambda: [0, 0])
    for (library, branch, taken), time in samples.landings.items():
        sides[library, branch][taken] += time
    blamed = sum(min(sum(pair), _MOST_OVER_RARER_SIDE * min(pair)) for pair in sides.values())
    both = blamed / samples.time["all"]
    # Likewise a computed jump or call: one target alone is predictable.
    entered = samples.entries.total()
    scattered = (
        entered - sum(time**2 for time in samples.entries.values()) / (entered or 1)
    ) / samples.time["all"]
    one_side = max(0.0, samples.share("forward_landing") - both)
    likely = both + _SCATTERED_ENTRY_WEIGHT * scattered + _ONE_SIDED_WEIGHT * one_side
    return min(samples.share("landing"), likely)


def _evidence(cause: Label, share: float, samples: Tally, caches: Caches | None) -> Evidence:
    if caches and cause == "cache":
        return evidence.CacheWaits(share, samples.reach("cache"), caches)
    if caches and cause == "memory":
        least = _PATTERN_WORTH_TELLING * samples.share("irregular", "strided")
        return evidence.MemoryWaits(
            share,
            samples.reach("irregular", "strided"),
            caches,
            scattered=samples.share("irregular") > least,
            sequential=samples.share("strided") > least,
        )
    return evidence.ShareOfSamples(cause, share)
