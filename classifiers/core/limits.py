"""One label for a stretch of a job, from accounting, timer samples and counters together."""

from collections.abc import Sequence
from typing import NamedTuple

from counterd.classifiers.core import evidence, sampling
from counterd.classifiers.core.costs import CostModel
from counterd.classifiers.core.diagnosis import GUESS, INFERRED, LIKELY, Diagnosis, ramp
from counterd.classifiers.core.evidence import Caches, Evidence, Observation
from counterd.classifiers.core.labels import Family, Label, belongs_to
from counterd.classifiers.core.tally import Tally

_SHORTEST_S = 0.05
_STORAGE_BYTES_PER_SYSTEM_S = 20e6  # from here on, the kernel's time is put down to storage
_STREAM_BYTES_PER_S = 5e6  # from here on, sleep is put down to the data being moved
_FAULTS_PER_CPU_S, _SMALL_PROCESS_BYTES = 30_000, 16 << 20  # as when processes start all the time
# Shares of the job's own time.
_WAITS_FOR_STORAGE, _WORTH_TELLING, _MAJORITY, _MOSTLY_ASLEEP = 0.2, 0.2, 0.5, 0.8
_DOUBTFUL_SHARE, _CERTAIN_SHARE = 0.55, 0.85
_TIED = 0.9  # the second share over the first
_MOSTLY_STREAMING = 0.5  # of the time in input and output
_NOTABLE_WAITING = 0.25  # of samples; locks and MPI also spend time in the kernel
_FEWEST_CALLS, _FEW_OTHER_CALLS = 5, 0.25
_DISPUTED = 0.65  # the most confidence where counters and samples disagree

# The parts of a job's own time, by the label that each gives. Its own code needs other evidence.
PARTS: dict[str, Label | None] = {"user": None, "kernel": "kernel", "io": "io", "idle": "idle"}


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
    waits_for_storage = time.io - time.streaming > _WAITS_FOR_STORAGE * time.own
    if sampling.is_waiting(samples):
        seconds["user"] += seconds.pop("kernel")  # futex, yield and copy calls on its behalf
    elif waits_for_storage or time.storage_bytes > _STORAGE_BYTES_PER_SYSTEM_S * time.system_cpu_s:
        seconds["io"] += seconds.pop("kernel")
    return {"kernel": 0.0} | {part: s / (time.own or 1) for part, s in seconds.items()}


def waiting_share(time: Time, samples: Tally) -> float:
    """The share of the CPU time that goes to waiting for other threads or ranks."""
    if not _polls_in_kernel(time, samples):
        return samples.waiting_share
    return (time.user * samples.waiting_share + time.system) / (time.user + time.system)


def _polls_in_kernel(time: Time, samples: Tally) -> bool:
    """Over sockets, MPI waits in system calls. Samples see only that each has just returned."""
    calls, others = samples.share("waiting_calls"), samples.share("other_calls")
    return (
        calls * samples.samples >= _FEWEST_CALLS
        and others <= _FEW_OTHER_CALLS * calls
        and samples.share("communication") > samples.share("sync")
        and time.faults < _FAULTS_PER_CPU_S * time.system_cpu_s
        and time.storage_bytes < _STORAGE_BYTES_PER_SYSTEM_S * time.system_cpu_s
    )


def judge(
    time: Time,
    samples: Tally,
    counted: Diagnosis | None,
    caches: Caches | None,
    resident: float,
    model: CostModel | None = None,
) -> Diagnosis:
    """`counted` is what hardware counters say; `resident` is the peak memory, in bytes."""
    if time.own < _SHORTEST_S:
        return counted or Diagnosis("unknown", 0.0, "accounting", (evidence.TooShort(time.own),))
    shares = own_shares(time, samples)
    busy = shares["user"] + shares["kernel"]
    if shares["kernel"] > _WORTH_TELLING and _polls_in_kernel(time, samples):
        polling = waiting_share(time, samples)
        if polling * busy > _MAJORITY:
            confidence = ramp(polling * busy, _DOUBTFUL_SHARE, _CERTAIN_SHARE)
            reason = evidence.PollsInKernel(polling)
            return Diagnosis("communication", confidence, "sampling", (reason,)).at_most(INFERRED)
    first, second = sorted(shares, key=shares.__getitem__, reverse=True)[:2]
    told = tuple(
        _evidence(part, shares[part], time)
        for part in (first, second)
        if shares[part] > _WORTH_TELLING
    )
    if shares[first] < _MAJORITY or shares[second] > _TIED * shares[first]:
        return Diagnosis("mixed", GUESS, "accounting", told)
    confidence = ramp(shares[first], _DOUBTFUL_SHARE, _CERTAIN_SHARE)
    if label := PARTS[first]:
        is_streaming = time.streaming > _MOSTLY_STREAMING * time.io and not time.storage_bytes
        is_waiting = samples.waiting_share > _NOTABLE_WAITING
        if (label == "io" and is_streaming) or (label == "kernel" and is_waiting):
            confidence = min(confidence, LIKELY)
        return Diagnosis(label, confidence, "accounting", told)
    found = _own_code(samples, counted, caches, resident, model)
    # A process that lives less than a scheduler tick draws no sample, and is booked as all user.
    fault_rate = time.faults / (time.user_cpu_s + time.system_cpu_s or 1)
    is_unsampled = samples.samples < max(sampling.LEAST_SAMPLES, time.user_cpu_s)
    is_unsampled &= resident < _SMALL_PROCESS_BYTES
    if is_unsampled and found.basis != "counters" and fault_rate > _FAULTS_PER_CPU_S:
        return Diagnosis("kernel", LIKELY, "accounting", (evidence.FaultRate(fault_rate),))
    reasons = (
        (*told, *found.evidence) if found.basis == "accounting" else (*found.evidence, *told[1:])
    )
    return found._replace(evidence=reasons).at_most(confidence)


def judge_totals(
    elapsed_s: float, user_s: float, system_s: float, counted: Diagnosis | None
) -> Diagnosis | None:
    """For another tool's file, with only the totals of CPU time. None if they add nothing."""
    time = split_time(elapsed_s, user_s, system_s, wait_s=0, disk_s=0, storage=0, moved=0)
    found = judge(time, Tally(), counted, caches=None, resident=0)
    # Such a file cannot tell sleep from waiting for a CPU.
    if time.asleep > _MOSTLY_ASLEEP * time.own and found.label == "idle":
        reason = evidence.UnexplainedWait(running=1 - time.asleep / time.own)
        return found._replace(evidence=(reason,)).at_most(LIKELY)
    return found if found.label == "kernel" or (counted and found.basis == "counters") else None


def _own_code(
    samples: Tally,
    counted: Diagnosis | None,
    caches: Caches | None,
    resident: float,
    model: CostModel | None,
) -> Diagnosis:
    sampled = sampling.judge(samples, caches, model)
    # To counters, a thread that spins looks like one that works.
    if belongs_to(sampled.label, Family.WAITING_FOR_PEERS):
        return sampled
    if counted is not None and counted.label != "unknown":
        is_unclear = belongs_to(sampled.label, Family.UNCLEAR)
        return counted if is_unclear else _reconcile(counted, sampled)
    if sampled.label != "unknown" or (samples.samples and not samples.share("undecoded")):
        return sampled
    if caches and 0 < resident < caches.last:
        return Diagnosis("compute", GUESS, "accounting", (evidence.FitsCache(resident),))
    reasons = sampled.evidence if samples.samples else (Observation.NO_SAMPLES_OR_COUNTERS,)
    return Diagnosis("unknown", 0.0, "accounting", reasons)


def _reconcile(counted: Diagnosis, sampled: Diagnosis) -> Diagnosis:
    reasons = (*counted.evidence, *sampled.evidence)
    counters_say_more = belongs_to(counted.label, Family.MAIN_MEMORY) and sampled.label == "memory"
    if counted.label == sampled.label or counters_say_more:
        confidence = max(counted.confidence, sampled.confidence)
        return counted._replace(confidence=confidence, evidence=reasons)
    if counted.label == "memory" and belongs_to(sampled.label, Family.MAIN_MEMORY, Family.CACHE):
        return sampled._replace(basis="counters", evidence=reasons)
    if belongs_to(counted.label, Family.INSTRUCTION_SUPPLY) and sampled.label == "compute":
        return counted
    if counted.confidence <= GUESS < sampled.confidence:  # too few events were counted
        return sampled
    stronger = max(counted, sampled, key=lambda diagnosis: diagnosis.confidence)
    dispute = evidence.Disagreement(counted.label, sampled.label)
    return stronger._replace(evidence=(*reasons, dispute)).at_most(_DISPUTED)


def _evidence(part: str, share: float, time: Time) -> Evidence:
    if part == "io" and time.storage_bytes:
        return evidence.StorageTime(share, time.storage_bytes, time.storage_bytes / time.own)
    return evidence.ShareOfTime(PARTS[part], share)
