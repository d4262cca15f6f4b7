"""What a job's GPUs add to its verdict."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from counterd.base.words import duration, percent, plural, size
from counterd.classifiers.core import gpu as rules
from counterd.classifiers.core import gpu_dwarfs, gpu_words
from counterd.classifiers.core.advice import ADVICE
from counterd.classifiers.core.finding import Label
from counterd.store.gpu import SampleRow
from counterd.store.reader import Job
from counterd.verdict import gpu_summary
from counterd.verdict.gpu_summary import DeviceSummary, KernelSummary, Profiles
from counterd.verdict.judgement import Phase, Verdict

_MOSTLY = 0.5  # a GPU that is busy for this share of a job decides its label
_WORTH_SAYING = 0.2
_MOST_LINES, _LONGEST_NAME = 6, 70
_NOT_IN_SHORT_NAME = re.compile(
    r"^void |(?:\(anonymous namespace\)|<?unnamed>|\b\w+)::|(?<=[< ])\([\w: ]+\)(?=-?\d)"
)
_COUNTERS_NEXT = "`counterd run --gpu counters`, to see what limits each kernel"
_TRACE_NEXT = "`counterd run --gpu trace`, for the real time of each launch and the gaps between"


class GpuVerdict(NamedTuple):
    label: Label  # what limits the GPU while it works
    idle: float | None  # the share of its span in which the busiest device waited for the host
    devices: list[DeviceSummary]
    kernels: list[KernelSummary]


def with_gpu(job: Job, verdict: Verdict) -> Verdict:
    if not any(job.query("SELECT 1 FROM gpu_devices WHERE job = ?1 LIMIT 1")):
        return verdict
    if job.facts.get("kernels_run_on") == "cpu":  # a dwarf on an OpenCL device that is the host
        return verdict
    samples = job.rows("gpu_samples", SampleRow)
    devices = gpu_summary.devices(job, samples)
    if profiles := gpu_summary.profiled_kernels(job):
        verdict = _from_profiles(job, verdict, profiles, devices)
    else:
        verdict = _from_activity(job, verdict, samples, devices)
    sections = {
        "GPU": tuple(filter(None, map(_device_line, devices))),
        "Kernels": tuple(_kernel_lines(verdict.gpu.kernels)),
    }
    return replace(verdict, sections={**verdict.sections, **sections})


def short_name(kernel: str) -> str:
    """A C++ name without its return type, namespaces and parameters."""
    name = _NOT_IN_SHORT_NAME.sub("", kernel[:500]).partition("(")[0].strip() or kernel
    if len(name) > _LONGEST_NAME or name.count("<") > name.count(">"):
        return f"{name[: _LONGEST_NAME - 3]}..."
    return name


def _from_profiles(
    job: Job, verdict: Verdict, profiles: Profiles, devices: list[DeviceSummary]
) -> Verdict:
    limit = profiles.limit
    lead = next(
        (kernel for kernel in profiles.kernels if kernel.label == limit.label), profiles.kernels[0]
    )
    evidence = [f"{short_name(lead.name)}: {_use(rules.kernel_limit(lead.signals), lead.reason)}"]
    if len(profiles.shares) > 1:
        split = ", ".join(f"{label} {percent(share)}" for label, share in profiles.shares.items())
        evidence.append(f"kernel time by limit: {split}")
    missing, remarks = [], []
    if not profiles.weighted_by and len(profiles.kernels) > 1:
        missing.append("kernels' durations: every launch was given the same weight")
    if limit.label == "unknown":
        missing.append("the use of compute and memory: ncu's default sections give both")
    if job.facts.get("gpu_replayed"):
        remarks.append(
            "ncu replayed launches 1, 3, 10, 30... of each kernel, which slowed the job;"
            " launch counts, totals and shares are estimates, good to a factor of two"
        )
    shares = {name: profiles.signals.get(name) for name in gpu_dwarfs.FEATURES}
    return replace(
        verdict,
        label=limit.label,
        confidence=round(limit.confidence, 2),
        basis="gpu",
        evidence=tuple(evidence),
        advice=_advice(limit, verdict),
        hotspots=(),
        phases=(),
        not_measured=(*missing, *(verdict.not_measured if job.tick_ends else ())),
        measure_next=(_COUNTERS_NEXT if limit.label == "unknown" else _TRACE_NEXT,),
        remarks=(*verdict.remarks, *remarks),
        counts={**verdict.counts, **profiles.counts},
        metrics={**verdict.metrics, **{f"gpu_{x}": v for x, v in shares.items() if v is not None}},
        gpu=GpuVerdict(limit.label, None, devices, profiles.kernels),
    )


def _from_activity(
    job: Job, verdict: Verdict, samples: Sequence[SampleRow], devices: list[DeviceSummary]
) -> Verdict:
    device, kernels = devices[0], gpu_summary.traced_kernels(job)
    limit = rules.UNKNOWN if device.shared else rules.activity_limit(device.means)
    metrics = {} if device.shared else {f"gpu_{x}": value for x, value in device.means.items()}
    verdict = replace(
        verdict,
        metrics={**verdict.metrics, **metrics},
        gpu=GpuVerdict(limit.label, None, devices, kernels),
    )
    if not device.is_the_jobs_own or device.busy_s is None or not device.span_s:
        reason = "others used the same GPU" if device.shared else "this GPU does not report it"
        return replace(
            verdict,
            not_measured=(*verdict.not_measured, f"how busy the job kept its GPU: {reason}"),
            measure_next=(_TRACE_NEXT, *verdict.measure_next),
        )
    idle = max(1 - device.busy_s / device.span_s, 0)
    busy = min(device.busy_s / (verdict.elapsed_s or device.span_s), 1)
    evidence, advice = _waiting(device, idle)
    verdict = replace(
        verdict,
        gpu=verdict.gpu._replace(idle=idle),
        phases=tuple(_with_gpu_phases(verdict.phases, samples)),
    )
    if busy < _MOSTLY and job.tick_ends:
        return replace(
            verdict,
            evidence=(
                *verdict.evidence,
                f"the GPU was busy for only {percent(busy)} of the job",
                *evidence,
            ),
            advice=(*advice, *verdict.advice),
        )
    # The host's own label would describe a thread that spins or sleeps until the GPU is done.
    whole = "the job" if verdict.elapsed_s else "the time from its first launch to its last"
    found = [f"the GPU was busy for {percent(busy)} of {whole}", *evidence]
    if limit.reason:
        found.append(f"estimated from whole-device counters: {_use(limit, limit.reason)}")
    state = "The GPU is busy." if busy >= _MOSTLY else "The GPU mostly waits for the host."
    missing = [] if limit.reason else ["what limits the kernels: there were no GPU counters"]
    return replace(
        verdict,
        label=limit.label,
        confidence=round(min(limit.confidence, busy), 2),
        basis="gpu",
        evidence=tuple(found),
        advice=(*advice, *_advice(limit, verdict)),
        sections={**verdict.sections, **({} if limit.reason else {"Verdict": (state,)})},
        not_measured=(*missing, *(verdict.not_measured if job.tick_ends else ())),
        measure_next=(_COUNTERS_NEXT,),
    )


def _advice(limit: rules.Limit, host: Verdict) -> tuple[str, ...]:
    """What was said of the job's resources still holds; what was said of the host's label not."""
    kept = (text for text in host.advice if text not in ADVICE.get(host.label, ()))
    return *(gpu_words.ADVICE[limit.reason] if limit.reason else ()), *kept


def _waiting(device: DeviceSummary, idle: float) -> tuple[list[str], list[str]]:
    evidence, advice = [], []
    if idle >= _WORTH_SAYING:
        when = "while the job held it" if device.copy_s is None else "between launches"
        evidence.append(
            f"the GPU sat idle, waiting for the host, {percent(idle)} of the time {when}"
        )
        advice.append(gpu_words.FEED_THE_GPU)
    if device.copy_s and (copying := device.copy_s / device.span_s) >= _WORTH_SAYING:
        evidence.append(f"for {percent(copying)} of that time it ran only copies")
        advice.append(gpu_words.COPY_LESS)
    return evidence, advice


def _with_gpu_phases(phases: Sequence[Phase], samples: Sequence[SampleRow]) -> list[Phase]:
    """A phase of the host in which a GPU was mostly busy takes that GPU's label."""
    joined: list[Phase] = []
    for phase in phases:
        within: dict[int, list[SampleRow]] = {}
        for row in samples:
            if phase.ticks[0] <= row.tick < phase.ticks[1] and not row.shared:
                within.setdefault(row.device, []).append(row)
        busy_s = {
            n: sum((r.busy or 0) * r.span_us for r in rows) / 1e6 for n, rows in within.items()
        }
        if busy_s and max(busy_s.values()) >= _MOSTLY * (phase.end_s - phase.start_s):
            rows = within[max(busy_s, key=busy_s.__getitem__)]
            limit = rules.activity_limit(gpu_summary.sample_means(rows))
            phase = phase._replace(label=limit.label, confidence=limit.confidence)
        if joined and joined[-1].label == phase.label:
            last = joined.pop()
            phase = last._replace(end_s=phase.end_s, ticks=(last.ticks[0], phase.ticks[1]))
        joined.append(phase)
    return joined


def _use(limit: rules.Limit, reason: rules.Reason | None) -> str:
    parts = {"compute": limit.compute, "memory": limit.memory}
    uses = [
        f"{name} at {percent(use)} of its peak" for name, use in parts.items() if use is not None
    ]
    meaning = gpu_words.MEANINGS[reason] if reason else "too little was measured to name a limit"
    return "; ".join(filter(None, [", ".join(uses), meaning]))


def _device_line(device: DeviceSummary) -> str | None:
    name = device.name + ("" if device.instance is None else f", MIG instance {device.instance}")
    parts = []
    if device.busy_s is not None and device.span_s:
        parts.append(f"busy {percent(device.busy_s / device.span_s)} of {duration(device.span_s)}")
    if device.peak_memory:
        parts.append(f"{size(device.peak_memory)} of memory")
    if "power_w" in device.means:
        parts.append(f"{device.means['power_w']:.0f} W")
    if device.shared:
        parts.append("shared: these figures include other jobs")
    if parts:
        return f"{name}: {', '.join(parts)}"
    return None if name.startswith("GPU ") else name


def _kernel_lines(kernels: Sequence[KernelSummary]) -> Iterator[str]:
    for kernel in kernels[:_MOST_LINES]:
        launches = f"{kernel.launches:,.0f} launch" + "es" * (kernel.launches != 1)
        detail = f"{duration(kernel.seconds)}" if kernel.seconds is not None else kernel.label
        yield f"{short_name(kernel.name)} {percent(kernel.share)}: {detail}, {launches}"
    if rest := kernels[_MOST_LINES:]:
        yield f"{plural(len(rest), 'other')} {percent(sum(kernel.share for kernel in rest))}"
