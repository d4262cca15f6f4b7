"""A job's GPU tables, summed by kernel and by device."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from counterd.classifiers.core import gpu as rules
from counterd.classifiers.core.finding import Label
from counterd.collectors.gpu.signals import signals
from counterd.store.gpu import DeviceRow, KernelRow, SampleRow, read_profiles
from counterd.store.reader import Job

_VALUES = SampleRow._fields[SampleRow._fields.index("busy") :]
_ADDS_UP = re.compile(
    r"\.sum$|_transactions$|^flop_count"
    r"|^(inst_executed|Duration|Elapsed Cycles|Executed Instructions)$"
)


class KernelSummary(NamedTuple):
    """All launches of one name. `seconds` is real time; a profiler's is in `signals`."""

    name: str
    share: float
    launches: float
    seconds: float | None = None
    label: Label = "unknown"
    confidence: float = 0.0
    reason: rules.Reason | None = None
    signals: Mapping[str, float] = {}


class DeviceSummary(NamedTuple):
    name: str
    uuid: str | None
    instance: int | None
    shared: bool
    busy_s: float | None  # running a kernel or a copy
    span_s: float  # from its first launch to its last, or while the job had a process on it
    copy_s: float | None  # None without a trace
    peak_memory: int | None
    means: Mapping[str, float]

    @property
    def is_the_jobs_own(self) -> bool:
        """Whether `busy_s` holds nobody else's work."""
        return self.busy_s is not None and (self.copy_s is not None or not self.shared)


class Profiles(NamedTuple):
    kernels: list[KernelSummary]
    limit: rules.Limit
    shares: dict[Label, float]
    signals: dict[str, float]
    counts: dict[str, float]
    weighted_by: str


def profiled_kernels(job: Job) -> Profiles | None:
    profiles = read_profiles(job)
    if not profiles:
        return None
    names = {row.kernel: row.name for row in job.rows("gpu_kernels", KernelRow)}
    found = [signals(metrics) for _, _, metrics in profiles]
    basis = next((x for x in ("duration_ns", "cycles") if all(x in each for each in found)), "")
    if not basis and any("duration_ns" in each for each in found):
        basis = "duration_ns"  # nvprof's is unknown only for kernels that touch no memory
    times = [
        max(launches * (each.get(basis, 0) if basis else 1), 1e-9)
        for (_, launches, _), each in zip(profiles, found, strict=True)
    ]
    limits = [rules.kernel_limit(each) for each in found]
    if job.info.origin == "nvprof":  # it gives utilisation only in tenths
        limits = list(map(rules.as_estimate, limits))
    by_name: dict[str, list[int]] = defaultdict(list)
    counts: dict[str, float] = defaultdict(float)
    adds_up = cache(_ADDS_UP.search)
    for index, (kernel, launches, metrics) in enumerate(profiles):
        by_name[names[kernel]].append(index)
        for (name, _), value in metrics.items():
            if adds_up(name):
                counts[name] += value * launches
    kernels, total = [], sum(times)
    for name, own in by_name.items():
        limit, _ = rules.weigh((limits[i], times[i]) for i in own)
        kernels.append(
            KernelSummary(
                name,
                share=sum(times[i] for i in own) / total,
                launches=sum(profiles[i][1] for i in own),
                label=limit.label,
                confidence=round(limit.confidence, 2),
                reason=limit.reason,
                signals=weighted_means((found[i], times[i]) for i in own)
                | weighted_means(
                    (
                        {x: found[i][x] for x in ("duration_ns", "cycles") if x in found[i]},
                        profiles[i][1],
                    )
                    for i in own
                ),
            )
        )
    return Profiles(
        sorted(kernels, key=lambda kernel: -kernel.share),
        *rules.weigh(zip(limits, times, strict=True)),
        weighted_means(zip(found, times, strict=True)),
        dict(counts),
        basis,
    )


def traced_kernels(job: Job) -> list[KernelSummary]:
    query = """
        SELECT name, sum(launches), sum(ns) FROM gpu_kernels JOIN (
            SELECT kernel, count(*) AS launches, total(duration_ns) AS ns
            FROM gpu_launches WHERE job = ?1 GROUP BY kernel
        ) USING (kernel) WHERE job = ?1 AND NOT is_copy GROUP BY name ORDER BY 3 DESC"""
    rows = list(job.query(query))
    total = sum(ns for _, _, ns in rows) or 1
    return [KernelSummary(name, ns / total, launches, ns / 1e9) for name, launches, ns in rows]


def devices(job: Job, samples: Sequence[SampleRow]) -> list[DeviceSummary]:
    """The busiest first. A trace gives the exact busy time; without one, samples give it."""
    traced = {} if job.facts.get("gpu_trace_has_gaps") else _traced_times(job)
    summaries = []
    for device in job.rows("gpu_devices", DeviceRow):
        own = [row for row in samples if row.device == device.device]
        means, span_s = sample_means(own), sum(row.span_us for row in own) / 1e6
        busy_s, copy_s = means["busy"] * span_s if "busy" in means else None, None
        if device.device in traced:
            busy_s, span_s, copy_s = traced[device.device]
        summaries.append(
            DeviceSummary(
                device.name or f"GPU {device.number or 0}",
                device.uuid,
                device.instance,
                shared=2 * sum(row.span_us for row in own if row.shared)
                > sum(row.span_us for row in own),
                busy_s=busy_s,
                span_s=span_s,
                copy_s=copy_s,
                peak_memory=max((row.memory_bytes or 0 for row in own), default=0) or None,
                means=means,
            )
        )
    return sorted(summaries, key=lambda each: (not each.is_the_jobs_own, -(each.busy_s or 0)))


def sample_means(rows: Sequence[SampleRow]) -> dict[str, float]:
    """Of the time alone on the device, if that is most of it; otherwise of all."""
    alone = [row for row in rows if not row.shared]
    if 2 * sum(row.span_us for row in alone) >= sum(row.span_us for row in rows):
        rows = alone
    first = len(SampleRow._fields) - len(_VALUES)
    return weighted_means(
        (dict(zip(_VALUES, row[first:], strict=True)), row.span_us) for row in rows
    )


def weighted_means(pairs: Iterable[tuple[Mapping[str, object], float]]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    weights: dict[str, float] = defaultdict(float)
    for values, weight in pairs:
        for name, value in values.items():
            if weight and isinstance(value, int | float):
                sums[name] += value * weight
                weights[name] += weight
    return {name: float(f"{sums[name] / weights[name]:.10g}") for name in sums}


def _traced_times(job: Job) -> dict[int, tuple[float, float, float]]:
    """Each device's busy time, its span, and the part of the busy time that only copies took."""
    kernels = {row.kernel: (row.device, row.is_copy) for row in job.rows("gpu_kernels", KernelRow)}
    # For each device: the first start, then the end and the length of all work and of kernels.
    state: dict[int, list[int]] = {}
    query = "SELECT kernel, start_ns, start_ns + duration_ns FROM gpu_launches WHERE job = ?1"
    for kernel, start, end in job.query(f"{query} ORDER BY start_ns"):
        device, is_copy = kernels[kernel]
        own = state.get(device) or state.setdefault(device, [start, start, 0, start, 0])
        if end > own[1]:  # streams overlap, and each moment counts once
            own[2] += end - (start if start > own[1] else own[1])
            own[1] = end
        if end > own[3] and not is_copy:
            own[4] += end - (start if start > own[3] else own[3])
            own[3] = end
    return {
        device: (busy / 1e9, (last - first) / 1e9, (busy - computing) / 1e9)
        for device, (first, last, busy, _, computing) in state.items()
    }
