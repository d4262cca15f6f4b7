"""GPUs and their kernels, in sentences."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, assert_never

from counterd.base.words import duration, percent, plural, size
from counterd.classifiers.core.gpu import Limit, Reason
from counterd.verdict import statements as said
from counterd.verdict.parts import DeviceSummary, KernelSummary

_MOST_LINES, _LONGEST_NAME, _LONGEST_READ = 6, 70, 500
_NOT_IN_SHORT_NAME = re.compile(
    r"^void |(?:\(anonymous namespace\)|<?unnamed>|\b\w+)::|(?<=[< ])\([\w: ]+\)(?=-?\d)"
)
_LESS_WORK = (
    "do less arithmetic, or cheaper: single or half precision, tensor cores, a tuned library"
)
_FEWER_BYTES = "move fewer bytes: fuse kernels, coalesce accesses, and reuse data in shared memory"


class ReasonWords(NamedTuple):
    meaning: str
    advice: tuple[str, ...]


REASONS: dict[Reason, ReasonWords] = {
    "saturated_compute": ReasonWords("a compute unit is near its peak", (_LESS_WORK,)),
    "saturated_memory": ReasonWords("memory is near its peak", (_FEWER_BYTES,)),
    "compute": ReasonWords("compute is busier than memory", (_LESS_WORK,)),
    "memory": ReasonWords("memory is busier than compute", (_FEWER_BYTES,)),
    "balanced": ReasonWords("compute and memory are about as busy", (_FEWER_BYTES, _LESS_WORK)),
    "latency": ReasonWords(
        "neither is busy, so its warps mostly wait",
        ("give the GPU more to overlap: raise occupancy, and cut barriers and atomics",),
    ),
    "small_grid": ReasonWords(
        "it has too few blocks to fill the GPU",
        ("launch more blocks at once: use larger batches, or run kernels in several streams",),
    ),
}


def short_name(kernel: str) -> str:
    """A C++ name without its return type, namespaces and parameters."""
    name = _NOT_IN_SHORT_NAME.sub("", kernel[:_LONGEST_READ]).partition("(")[0].strip() or kernel
    if len(name) > _LONGEST_NAME or name.count("<") > name.count(">"):
        return f"{name[: _LONGEST_NAME - 3]}..."
    return name


def gpu_sentence(fact: said.GpuEvidence) -> str:
    match fact:
        case said.KernelUse(kernel, limit):
            return f"{short_name(kernel)}: {_use(limit)}"
        case said.DeviceUse(limit):
            return f"estimated from whole-device counters: {_use(limit)}"
        case said.TimeByLimit(shares):
            split = ", ".join(f"{label} {percent(share)}" for label, share in shares.items())
            return f"kernel time by limit: {split}"
        case said.GpuBusy(share, decides_label, of_whole_job):
            if not decides_label:
                return f"the GPU was busy for only {percent(share)} of the job"
            whole = "the job" if of_whole_job else "the time from its first launch to its last"
            return f"the GPU was busy for {percent(share)} of {whole}"
        case said.GpuIdle(share, between_launches):
            when = "between launches" if between_launches else "while the job held it"
            return f"the GPU sat idle, waiting for the host, {percent(share)} of the time {when}"
        case said.GpuCopying(share):
            return f"for {percent(share)} of that time it ran only copies"
        case said.InGpuDriver(share):
            return (
                f"{percent(share)} of samples are in the GPU's driver, which polls while it waits"
            )
        case said.SleepsOnUnseenGpu(share):
            return f"the host slept {percent(share)} of the time; what its GPU did is not known"
    assert_never(fact)


def device_lines(devices: Sequence[DeviceSummary]) -> Iterator[str]:
    for device in devices:
        name = device.name
        if device.instance is not None:
            name += f", MIG instance {device.instance}"
        if figures := ", ".join(_device_figures(device)):
            yield f"{name}: {figures}"
        elif not name.startswith("GPU "):  # a card that is only numbered is not worth a line
            yield name


def kernel_lines(kernels: Sequence[KernelSummary]) -> Iterator[str]:
    for kernel in kernels[:_MOST_LINES]:
        launches = "1 launch" if kernel.launches == 1 else f"{kernel.launches:,.0f} launches"
        detail = kernel.label if kernel.seconds is None else duration(kernel.seconds)
        yield f"{short_name(kernel.name)} {percent(kernel.share)}: {detail}, {launches}"
    if rest := kernels[_MOST_LINES:]:
        yield f"{plural(len(rest), 'other')} {percent(sum(kernel.share for kernel in rest))}"


def _device_figures(device: DeviceSummary) -> Iterator[str]:
    if device.busy_s is not None and device.span_s:
        yield f"busy {percent(device.busy_s / device.span_s)} of {duration(device.span_s)}"
    if device.peak_memory:
        yield f"{size(device.peak_memory)} of memory"
    if "power_w" in device.means:
        yield f"{device.means['power_w']:.0f} W"
    if device.shared:
        yield "shared: these figures include other jobs"


def _use(limit: Limit) -> str:
    parts = {"compute": limit.compute, "memory": limit.memory}
    uses = [
        f"{name} at {percent(use)} of its peak" for name, use in parts.items() if use is not None
    ]
    meaning = "too little was measured to name a limit"
    if limit.reason:
        meaning = REASONS[limit.reason].meaning
    return "; ".join(filter(None, [", ".join(uses), meaning]))
