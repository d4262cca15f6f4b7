"""What a job's GPUs add to its judgement."""

from collections.abc import Sequence
from dataclasses import replace

from counterd.classifiers.core import gpu as rules
from counterd.classifiers.core import gpu_dwarfs
from counterd.store.experiments import KERNELS_RUN_ON
from counterd.store.facts import GPU_REPLAYED
from counterd.store.gpu import SampleRow
from counterd.store.reader import Job
from counterd.verdict import gpu_summary
from counterd.verdict import statements as said
from counterd.verdict.gpu_summary import Profiles
from counterd.verdict.judgement import Judgement
from counterd.verdict.machine import failed_signals
from counterd.verdict.parts import DeviceSummary, GpuSummary, Phase
from counterd.verdict.statements import Experiment, Unmeasured

_MOSTLY = 0.5  # a GPU that is busy for this share of a job decides its label
_WORTH_SAYING = 0.2
_OF_TRACE = ("gpu_launches", "gpu_launch_seconds")


def with_gpu(job: Job, host: Judgement) -> Judgement:
    if job.fact(KERNELS_RUN_ON) == "cpu":  # a dwarf on an OpenCL device that is the host itself
        return host
    failed = {signal for signal in failed_signals(job) if signal.startswith("gpu_")}
    if failed:
        gap = said.FailedSignals(tuple(sorted(failed)))
        host = replace(host, not_measured=(gap, *host.not_measured))
    samples = [_trusted(row, failed) for row in job.rows("gpu_samples", SampleRow)]
    devices = gpu_summary.devices(job, samples, trusts_trace=failed.isdisjoint(_OF_TRACE))
    if profiles := gpu_summary.profiled_kernels(job):
        if "gpu_kernel_bytes" in failed:
            return _relabelled(job, host, rules.UNKNOWN, [])
        return _from_profiles(job, host, profiles, devices)
    return _from_activity(job, host, samples, devices)


def _trusted(row: SampleRow, failed: set[str]) -> SampleRow:
    """The device's counters stand or fall together, and are taken over the busy time."""
    if failed.isdisjoint(("gpu_busy_seconds", "gpu_device_bytes")):
        return row
    busy = None if "gpu_busy_seconds" in failed else row.busy
    return SampleRow(
        row.tick, row.device, row.span_us, row.shared, row.memory_bytes, busy, row.power_w
    )


def _from_profiles(
    job: Job, host: Judgement, profiles: Profiles, devices: list[DeviceSummary]
) -> Judgement:
    limit, kernels = profiles.limit, profiles.kernels
    lead = next((kernel for kernel in kernels if kernel.label == limit.label), kernels[0])
    use = rules.kernel_limit(lead.signals)._replace(reason=lead.reason)
    evidence: list[said.GpuEvidence] = [said.KernelUse(lead.name, use)]
    if len(profiles.shares) > 1:
        evidence.append(said.TimeByLimit(profiles.shares))
    missing = []
    if not profiles.weighted_by and len(kernels) > 1:
        missing.append(Unmeasured.GPU_KERNEL_DURATIONS)
    if limit.label == "unknown":
        missing.append(Unmeasured.GPU_KERNEL_USE)
    caveats = [said.Caveat.GPU_REPLAYED] if job.fact(GPU_REPLAYED) else []
    shares = {f"gpu_{x}": profiles.signals[x] for x in gpu_dwarfs.FEATURES if x in profiles.signals}
    next_step = Experiment.GPU_COUNTERS if limit.label == "unknown" else Experiment.GPU_TRACE
    return replace(
        _relabelled(job, host, limit, missing),
        evidence=tuple(evidence),
        hotspots=(),
        phases=(),
        measure_next=(next_step,),
        remarks=(*host.remarks, *caveats),
        counts={**host.counts, **profiles.counts},
        metrics={**host.metrics, **shares},
        gpu=GpuSummary(limit.label, None, devices, kernels),
    )


def _from_activity(
    job: Job, host: Judgement, samples: Sequence[SampleRow], devices: list[DeviceSummary]
) -> Judgement:
    device = devices[0]
    limit = rules.UNKNOWN if device.shared else rules.activity_limit(device.means)
    metrics = {} if device.shared else {f"gpu_{x}": value for x, value in device.means.items()}
    summary = GpuSummary(limit.label, None, devices, gpu_summary.traced_kernels(job))
    host = replace(host, metrics={**host.metrics, **metrics}, gpu=summary)
    if not device.is_the_jobs_own or device.busy_s is None or not device.span_s:
        gap = Unmeasured.SHARED_GPU_TIME if device.shared else Unmeasured.UNREPORTED_GPU_TIME
        return replace(
            host,
            not_measured=(*host.not_measured, gap),
            measure_next=(Experiment.GPU_TRACE, *host.measure_next),
        )
    idle = max(1 - device.busy_s / device.span_s, 0)
    busy = min(device.busy_s / (host.elapsed_s or device.span_s), 1)
    decides = busy >= _MOSTLY or not job.tick_ends
    waits, remedies = _waiting(device, idle)
    evidence = [said.GpuBusy(busy, decides, of_whole_job=bool(host.elapsed_s)), *waits]
    phases = tuple(_with_gpu_phases(host.phases, samples))
    host = replace(host, gpu=summary._replace(idle=idle), phases=phases)
    if not decides:
        return replace(host, evidence=(*host.evidence, *evidence), advice=(*remedies, *host.advice))
    # The host's own label would describe a thread that spins or sleeps until the GPU is done.
    limit = limit._replace(confidence=min(limit.confidence, busy))
    judgement = _relabelled(
        job, host, limit, [] if limit.reason else [Unmeasured.GPU_KERNEL_LIMITS]
    )
    if limit.reason:
        evidence.append(said.DeviceUse(limit))
    return replace(
        judgement,
        evidence=tuple(evidence),
        advice=(*remedies, *judgement.advice),
        highlights=() if limit.reason else (said.GpuState(is_busy=busy >= _MOSTLY),),
        measure_next=(Experiment.GPU_COUNTERS,),
    )


def _relabelled(
    job: Job, host: Judgement, limit: rules.Limit, missing: Sequence[Unmeasured]
) -> Judgement:
    for_kernel = [said.UsualForKernel(limit.reason)] if limit.reason else []
    return replace(
        host,
        label=limit.label,
        confidence=round(limit.confidence, 2),
        basis="gpu",
        advice=(*for_kernel, *host.advice),
        not_measured=(*missing, *(host.not_measured if job.tick_ends else ())),
    )


def _waiting(
    device: DeviceSummary, idle: float
) -> tuple[list[said.GpuEvidence], list[said.Remedy]]:
    evidence: list[said.GpuEvidence] = []
    remedies = []
    if idle >= _WORTH_SAYING:
        evidence.append(said.GpuIdle(idle, between_launches=device.copy_s is not None))
        remedies.append(said.Remedy.FEED_THE_GPU)
    if device.copy_s and (copying := device.copy_s / device.span_s) >= _WORTH_SAYING:
        evidence.append(said.GpuCopying(copying))
        remedies.append(said.Remedy.COPY_LESS)
    return evidence, remedies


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
