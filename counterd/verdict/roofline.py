"""Where a job stands between the peaks of arithmetic and of memory."""

from collections import defaultdict
from typing import NamedTuple

from counterd.collectors.gpu.roofline import Rates, rates
from counterd.store import calibrations
from counterd.store.gpu import KernelRow, read_profiles
from counterd.store.reader import Job
from counterd.verdict.gpu import short_name
from counterd.verdict.judgement import Verdict

_MOST_KERNELS = 8
_TRAFFIC = {
    "dram_gb_s": "Bytes are those of the memory controllers, other jobs' included.",
    "fill_gb_s": "Bytes are the lines that the last-level cache fetched, without write-backs.",
}


class Point(NamedTuple):
    name: str
    gflops: float
    gb_s: float

    @property
    def intensity(self) -> float:
        return self.gflops / self.gb_s


class Roof(NamedTuple):
    name: str
    gflops: float | None
    gb_s: float | None


class Roofline(NamedTuple):
    points: list[Point]
    roofs: list[Roof]
    method: str


def rooflines(job: Job, verdict: Verdict) -> list[Roofline]:
    """One for the CPUs and one for the GPU, where both FLOPs and bytes were measured."""
    return [found for found in (_of_cpus(job, verdict), _of_gpu(job)) if found]


def _of_cpus(job: Job, verdict: Verdict) -> Roofline | None:
    metrics = verdict.metrics
    gflops = metrics.get("gflops") or metrics.get("double_gflops")
    source = next((name for name in _TRAFFIC if metrics.get(name)), None)
    if not gflops or not source:
        return None
    model = job.facts.get("machine", {}).get("model")
    peaks = job.facts.get("calibration") or (model and calibrations.load(model)) or {}
    teams = {"one_thread": "1 thread"} if peaks else {}
    if peaks.get("threads", 1) > 1:
        teams["all_threads"] = f"{peaks['threads']} threads"
    roofs = [Roof(n, peaks["peak_gflops"][k], peaks["bandwidth_gbs"][k]) for k, n in teams.items()]
    method = (
        "The roofs are double-precision multiply-adds and a triad, from `counterd calibrate`."
        if roofs
        else "This machine's peaks are not known: `counterd calibrate` on it measures the roofs."
    )
    point = Point("the job", gflops, metrics[source] or 0.0)
    return Roofline([point], roofs, f"{_TRAFFIC[source]} {method}")


def _of_gpu(job: Job) -> Roofline | None:
    names = {row.kernel: row.name for row in job.rows("gpu_kernels", KernelRow)}
    kernels: dict[str, list[Rates]] = defaultdict(list)
    for kernel, launches, metrics in read_profiles(job):
        if found := rates(metrics):
            kernels[names[kernel]].append(found._replace(seconds=found.seconds * launches))
    seconds = {name: sum(each.seconds for each in found) for name, found in kernels.items()}
    longest = sorted(seconds, key=lambda name: -seconds[name])[:_MOST_KERNELS]
    points = [
        Point(
            short_name(name),
            sum(each.flops * each.seconds for each in kernels[name]) / seconds[name] / 1e9,
            sum(each.dram_bytes * each.seconds for each in kernels[name]) / seconds[name] / 1e9,
        )
        for name in longest
    ]
    if not points:
        return None
    shown = [each for name in longest for each in kernels[name]]
    gflops = max(each.peak_flops or 0 for each in shown) / 1e9 or None
    gb_s = max(each.peak_dram_bytes or 0 for each in shown) / 1e9 or None
    method = (
        "The GPU's single- and double-precision FLOPs, without tensor cores, against DRAM bytes."
    )
    method += " A roof that the profiler did not give is left out." * (None in (gflops, gb_s))
    return Roofline(points, [Roof("GPU", gflops, gb_s)] if gflops or gb_s else [], method)
