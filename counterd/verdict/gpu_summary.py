"""A job's GPU tables, summed by kernel and by device."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from counterd.classifiers.core import gpu as rules
from counterd.classifiers.core.labels import Label
from counterd.collectors.gpu.signals import signals
from counterd.store.facts import GPU_TRACE_HAS_GAPS
from counterd.store.gpu import DeviceRow, KernelRow, SampleRow, read_profiles
from counterd.store.queries.gpu import kernel_totals, launch_intervals
from counterd.store.reader import Job
from counterd.verdict.parts import DeviceSummary, KernelSummary

_VALUES = SampleRow._fields[SampleRow._fields.index("busy") :]
_PER_LAUNCH = ("duration_ns", "cycles")  # the better measure of a kernel's time first
_ADDS_UP = re.compile(
    r"\.sum$|_transactions$|^flop_count"
    r"|^(inst_executed|Duration|Elapsed Cycles|Executed Instructions)$"
)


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
    basis = next((x for x in _PER_LAUNCH if all(x in each for each in found)), "")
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
                        {x: found[i][x] for x in _PER_LAUNCH if x in found[i]},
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
    totals = kernel_totals(job)
    all_ns = sum(kernel.duration_ns for kernel in totals) or 1
    return [KernelSummary(name, ns / all_ns, launches, ns / 1e9) for name, launches, ns in totals]


def devices(
    job: Job, samples: Sequence[SampleRow], *, trusts_trace: bool = True
) -> list[DeviceSummary]:
    """The busiest first. A trace gives the exact busy time; without one, samples give it."""
    traced = _traced_times(job) if trusts_trace and not job.fact(GPU_TRACE_HAS_GAPS) else {}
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
                shared=_is_mostly_shared(own),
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
    if not _is_mostly_shared(rows):
        rows = [row for row in rows if not row.shared]
    return weighted_means(
        ({name: getattr(row, name) for name in _VALUES}, row.span_us) for row in rows
    )


def _is_mostly_shared(rows: Sequence[SampleRow]) -> bool:
    shared_us = sum(row.span_us for row in rows if row.shared)
    return shared_us > sum(row.span_us for row in rows) - shared_us


def weighted_means(pairs: Iterable[tuple[Mapping[str, object], float]]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    weights: dict[str, float] = defaultdict(float)
    for values, weight in pairs:
        for name, value in values.items():
            if weight and isinstance(value, int | float):
                sums[name] += value * weight
                weights[name] += weight
    return {name: float(f"{sums[name] / weights[name]:.10g}") for name in sums}


@dataclass(slots=True)
class _Trace:
    """One device's launches so far, in nanoseconds. Where streams overlap, time counts once."""

    first: int
    busy_until: int
    computing_until: int
    busy: int = 0
    computing: int = 0


def _traced_times(job: Job) -> dict[int, tuple[float, float, float]]:
    """Each device's busy time, its span, and the part of the busy time that only copies took."""
    kernels = {row.kernel: (row.device, row.is_copy) for row in job.rows("gpu_kernels", KernelRow)}
    traces: dict[int, _Trace] = {}
    for kernel, start, end in launch_intervals(job):
        device, is_copy = kernels[kernel]
        own = traces.get(device) or traces.setdefault(device, _Trace(start, start, start))
        # Comparisons, because calling max() for each of millions of launches is slow.
        if end > own.busy_until:
            own.busy += end - (start if start > own.busy_until else own.busy_until)
            own.busy_until = end
        if end > own.computing_until and not is_copy:
            own.computing += end - (start if start > own.computing_until else own.computing_until)
            own.computing_until = end
    return {
        device: (t.busy / 1e9, (t.busy_until - t.first) / 1e9, (t.busy - t.computing) / 1e9)
        for device, t in traces.items()
    }
