"""One label for a stretch of a job, from accounting, timer samples and counters together."""

from collections.abc import Sequence
from typing import NamedTuple

from counterd.base.words import duration, percent, size
from counterd.classifiers.core import sampling
from counterd.classifiers.core.finding import CONFIDENT, Finding, Label
from counterd.classifiers.core.sampling import ramp
from counterd.classifiers.core.tally import Caches, Tally

_SHORTEST_S = 0.05
_STORAGE_BYTES_PER_SYSTEM_S = 20e6  # from here on, the kernel's time is put down to storage
_STREAM_BYTES_PER_S = 5e6  # from here on, sleep is put down to the data being moved
_FAULTS_PER_CPU_S, _SMALL_PROCESS_BYTES = 30_000, 16 << 20  # as when processes start all the time
_MEMORY: tuple[Label, ...] = ("memory", "memory-latency", "memory-bandwidth")


class Time(NamedTuple):
    """Where a stretch's wall time went. The first five are seconds of it, and add up to it."""

    user: float = 0.0
    system: float = 0.0
    cpu_wait: float = 0.0
    io: float = 0.0
    asleep: float = 0.0
    streaming: float = 0.0  # the part of `io` that is sleep while data flowed
    user_cpu_s: float = 0.0
    system_cpu_s: float = 0.0
    storage_bytes: float = 0.0
    faults: float = 0.0

    @property
    def own(self) -> float:
        """Waiting for a CPU is not the job's own doing."""
        return self.user + self.system + self.io + self.asleep


def split_time(
    wall_s: float,
    user_s: float,
    system_s: float,
    wait_s: float,
    disk_s: float,
    storage: float,
    moved: float,
    faults: float = 0.0,
) -> Time:
    """A job runs while any of its threads does, so idle helper threads do not make it asleep."""
    threads = max(1.0, (user_s + system_s + wait_s) / wall_s)
    stopped = max(0.0, wall_s - (user_s + system_s + wait_s) / threads)
    disk = min(disk_s, stopped)
    flows = max(storage, moved) > _STREAM_BYTES_PER_S * max(wall_s, _SHORTEST_S)
    streaming = stopped - disk if flows else 0.0
    ready = user_s / threads, system_s / threads, wait_s / threads
    io = disk + streaming
    return Time(*ready, io, stopped - io, streaming, user_s, system_s, storage, faults)


def total(times: Sequence[Time]) -> Time:
    return Time(*map(sum, zip(*times, strict=True)))


def own_shares(time: Time, samples: Tally) -> dict[str, float]:
    """The job's own time as `user` code, `kernel`, `io` and `idle`."""
    seconds = {"user": time.user, "kernel": time.system, "io": time.io, "idle": time.asleep}
    waits_for_storage = time.io - time.streaming > 0.2 * time.own
    if sampling.is_waiting(samples):
        seconds["user"] += seconds.pop("kernel")  # futex, yield and copy calls on its behalf
    elif waits_for_storage or time.storage_bytes > _STORAGE_BYTES_PER_SYSTEM_S * time.system_cpu_s:
        seconds["io"] += seconds.pop("kernel")
    return {"kernel": 0.0} | {part: s / (time.own or 1) for part, s in seconds.items()}


def judge(
    time: Time, samples: Tally, counted: Finding | None, caches: Caches | None, resident: float
) -> Finding:
    """`counted` is what hardware counters say; `resident` is the peak memory, in bytes."""
    if time.own < _SHORTEST_S:
        if counted:
            return counted
        reason = f"{duration(time.own)} of its own time is too short to judge"
        return Finding("unknown", 0.0, "accounting", (reason,))
    shares = own_shares(time, samples)
    first, second = sorted(shares, key=shares.__getitem__, reverse=True)[:2]
    told = tuple(_evidence(p, shares[p], time) for p in (first, second) if shares[p] > 0.2)
    if shares[first] < 0.5 or shares[second] > 0.9 * shares[first]:
        return Finding("mixed", 0.5, "accounting", told)
    confidence = ramp(shares[first], 0.55, 0.85)
    if first != "user":
        if first == "io" and time.streaming > time.io / 2 and not time.storage_bytes:
            confidence = min(confidence, 0.6)
        if first == "kernel" and samples.share("sync", "communication") > 0.25:
            confidence = min(confidence, 0.6)
        return Finding(_LABELS[first], confidence, "accounting", told)
    found = _own_code(samples, counted, caches, resident)
    # A process that lives less than a scheduler tick draws no sample, and is booked as all user.
    fault_rate = time.faults / (time.user_cpu_s + time.system_cpu_s or 1)
    is_unsampled = samples.samples < max(sampling.LEAST_SAMPLES, time.user_cpu_s)
    is_unsampled &= resident < _SMALL_PROCESS_BYTES
    if is_unsampled and found.basis != "counters" and fault_rate > _FAULTS_PER_CPU_S:
        reason = f"it takes {fault_rate:,.0f} page faults a CPU second, as short-lived processes do"
        return Finding("kernel", 0.6, "accounting", (reason,))
    evidence = (
        (*told, *found.evidence) if found.basis == "accounting" else (*found.evidence, *told[1:])
    )
    return found._replace(confidence=min(found.confidence, confidence), evidence=evidence)


_LABELS: dict[str, Label] = {"kernel": "kernel", "io": "io", "idle": "idle"}


def _own_code(
    samples: Tally, counted: Finding | None, caches: Caches | None, resident: float
) -> Finding:
    sampled = sampling.judge(samples, caches)
    # To counters, a thread that spins looks like one that works.
    if sampled.label in ("sync", "communication"):
        return sampled
    if counted is not None and counted.label != "unknown":
        return counted if sampled.label in ("unknown", "mixed") else _reconcile(counted, sampled)
    if sampled.label != "unknown" or (samples.samples and not samples.share("undecoded")):
        return sampled
    if caches and 0 < resident < caches.last:
        reason = (
            f"its {size(resident)} of memory fit the last-level cache, which rules out main memory;"
            " nothing here tells computing from cache or branch stalls"
        )
        return Finding("compute", 0.5, "accounting", (reason,))
    reason = "without timer samples or counters, computing cannot be told from waiting on memory"
    return Finding("unknown", 0.0, "accounting", sampled.evidence if samples.samples else (reason,))


def _reconcile(counted: Finding, sampled: Finding) -> Finding:
    evidence = (*counted.evidence, *sampled.evidence)
    if counted.label == sampled.label or (counted.label in _MEMORY and sampled.label == "memory"):
        return counted._replace(
            confidence=max(counted.confidence, sampled.confidence), evidence=evidence
        )
    if counted.label == "memory" and sampled.label in (*_MEMORY, "cache"):
        return sampled._replace(basis="counters", evidence=evidence)
    # Samples cannot see the front end, and see mispredictions only in part.
    if counted.label in ("frontend", "branch") and sampled.label == "compute":
        return counted
    if counted.confidence <= 0.5 < sampled.confidence:  # a guess from few events
        return sampled
    stronger = max(counted, sampled, key=lambda finding: finding.confidence)
    return stronger._replace(
        confidence=min(stronger.confidence, CONFIDENT - 0.15),
        evidence=(
            *evidence,
            f"counters point to {counted.label}, timer samples to {sampled.label}",
        ),
    )


def _evidence(part: str, share: float, time: Time) -> str:
    start = f"{percent(share)} of its own time"
    if part == "user":
        return f"{start} is spent running its own code"
    if part == "kernel":
        return f"{start} is spent in the kernel: system calls and page faults"
    if part == "idle":
        return f"{start} is spent asleep, with little or no data moving"
    if not time.storage_bytes:
        return f"{start} is spent waiting on devices, pipes or the network"
    rate = size(time.storage_bytes / time.own)
    return f"{start} is spent on storage, which moved {size(time.storage_bytes)} at {rate}/s"
