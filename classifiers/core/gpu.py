"""What limits a GPU kernel, or a stretch of a GPU's time. All shares run from 0 to 1."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from counterd.classifiers.core.diagnosis import GUESS, MEASURED
from counterd.classifiers.core.labels import Label

# The thresholds of Nsight Compute's speed-of-light rule, 2025.3 and 2026.1.
SATURATED, UNDERUSED, BALANCED = 0.8, 0.6, 0.1
_FEW_SMS = 0.5  # of the multiprocessors, while a kernel runs
# Degrees of confidence.
ESTIMATE_CONFIDENCE, _BORDERLINE, _CLEARLY_BUSIER, _CLEARLY_UNDERUSED = 0.7, 0.7, 0.85, 0.9

Reason = Literal[
    "saturated_compute",
    "saturated_memory",
    "compute",
    "memory",
    "balanced",
    "latency",
    "small_grid",
]
_PIPES = ("issue", "tensor", "fp64", "fp32", "fp16", "integer_math")


class Limit(NamedTuple):
    label: Label
    confidence: float
    reason: Reason | None = None
    compute: float | None = None
    memory: float | None = None


UNKNOWN = Limit("unknown", 0.0)


def kernel_limit(signals: Mapping[str, float]) -> Limit:
    """NVIDIA's rule, on the use of the busiest compute unit and of the busiest memory unit."""
    compute, memory = signals.get("compute"), signals.get("memory")
    if compute is not None and memory is not None:
        return _speed_of_light(compute, memory, signals.get("waves"))
    if memory is None:  # the levels that were measured are a lower bound
        memory = max((signals[n] for n in ("dram", "l2", "l1") if n in signals), default=None)
    # What is missing could be anything, unless what is there is near its peak.
    if None in (compute, memory) and max(compute or 0, memory or 0) < SATURATED:
        return UNKNOWN._replace(compute=compute, memory=memory)
    limit = _speed_of_light(compute or 0, memory or 0, signals.get("waves"))
    return as_estimate(limit)._replace(compute=compute, memory=memory)


def activity_limit(means: Mapping[str, float]) -> Limit:
    """The same rule on whole-device counters, taken over the time in which a kernel ran.

    They see DRAM but not the caches, and mix all kernels, so this is an estimate.
    """
    busy = means.get("busy") or means.get("sm_active")
    pipes = [means[name] for name in _PIPES if name in means]
    if not busy or not pipes or "dram" not in means:
        return UNKNOWN
    compute, memory = min(max(pipes) / busy, 1), min(means["dram"] / busy, 1)
    few_sms = means.get("sm_active", busy) < _FEW_SMS * busy
    limit = as_estimate(_speed_of_light(compute, memory, 0 if few_sms else None))
    # A kernel that saturates a cache looks the same as one that waits.
    return limit._replace(confidence=GUESS) if limit.reason == "latency" else limit


def as_estimate(limit: Limit) -> Limit:
    return limit._replace(confidence=min(limit.confidence, ESTIMATE_CONFIDENCE))


def weigh(limits: Iterable[tuple[Limit, float]]) -> tuple[Limit, dict[Label, float]]:
    """The limit that holds for the most time, and each label's share of the time."""
    times: dict[Label, float] = {}
    reasons: dict[tuple[Label, Reason | None], float] = {}
    support: dict[Label, float] = {}
    for limit, time in limits:
        times[limit.label] = times.get(limit.label, 0) + time
        support[limit.label] = support.get(limit.label, 0) + time * limit.confidence
        reasons[limit.label, limit.reason] = reasons.get((limit.label, limit.reason), 0) + time
    total = sum(times.values())
    if not total:
        return UNKNOWN, {}
    shares = {label: times[label] / total for label in sorted(times, key=lambda x: -times[x])}
    label = next(iter(shares))
    _, reason = max((key for key in reasons if key[0] == label), key=reasons.__getitem__)
    return Limit(label, support[label] / total, reason), shares


def _speed_of_light(compute: float, memory: float, waves: float | None) -> Limit:
    larger: Literal["compute", "memory"] = "compute" if compute >= memory else "memory"
    label: Label = "gpu-compute" if larger == "compute" else "gpu-memory"
    peak, gap = max(compute, memory), round(abs(compute - memory), 9)
    reason: Reason
    if peak >= SATURATED:
        reason = "saturated_compute" if larger == "compute" else "saturated_memory"
        confidence = MEASURED if gap >= BALANCED else _BORDERLINE
    elif peak < UNDERUSED:
        label = "gpu-latency"
        reason = "small_grid" if waves is not None and waves < 1 else "latency"
        confidence = _CLEARLY_UNDERUSED if peak < UNDERUSED - BALANCED else _BORDERLINE
    else:
        reason, confidence = (larger, _CLEARLY_BUSIER) if gap >= BALANCED else ("balanced", GUESS)
    return Limit(label, confidence, reason, compute, memory)
