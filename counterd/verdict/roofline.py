"""Where a job stands between the peaks of arithmetic and of memory."""

from collections import defaultdict
from typing import Literal, NamedTuple

from counterd.classifiers.core.metrics import flop_rate
from counterd.collectors.gpu.roofline import Rates, rates
from counterd.store import calibrations
from counterd.store.facts import MACHINE
from counterd.store.gpu import KernelRow, read_profiles
from counterd.store.reader import Job
from counterd.verdict.judgement import Judgement

Traffic = Literal["dram_gb_s", "fill_gb_s", "gpu"]  # what the bytes were counted by
_CPU_TRAFFIC: tuple[Traffic, ...] = ("dram_gb_s", "fill_gb_s")
_MOST_KERNELS = 8


class Point(NamedTuple):
    kernel: str | None  # None for the whole job
    gflops: float
    gb_s: float

    @property
    def intensity(self) -> float:
        return self.gflops / self.gb_s


class Roof(NamedTuple):
    threads: int | None  # None for a GPU
    gflops: float | None
    gb_s: float | None


class Roofline(NamedTuple):
    points: list[Point]
    roofs: list[Roof]
    traffic: Traffic


def rooflines(job: Job, judgement: Judgement) -> list[Roofline]:
    """One for the CPUs and one for the GPU, where both FLOPs and bytes were measured."""
    return [found for found in (_of_cpus(job, judgement), _of_gpu(job)) if found]


def _of_cpus(job: Job, judgement: Judgement) -> Roofline | None:
    metrics = judgement.metrics
    gflops = flop_rate(metrics)
    source = next((name for name in _CPU_TRAFFIC if metrics.get(name)), None)
    if not gflops or not source:
        return None
    return Roofline([Point(None, gflops, metrics[source] or 0.0)], _cpu_roofs(job), source)


def _cpu_roofs(job: Job) -> list[Roof]:
    machine, peaks = job.fact(MACHINE), job.fact(calibrations.CALIBRATION)
    if peaks is None and machine:
        peaks = calibrations.load(machine.model)
    if peaks is None:
        return []
    gflops, gb_s = peaks["peak_gflops"], peaks["bandwidth_gbs"]
    roofs = [Roof(1, gflops["one_thread"], gb_s["one_thread"])]
    if peaks["threads"] > 1:
        roofs.append(Roof(peaks["threads"], gflops["all_threads"], gb_s["all_threads"]))
    return roofs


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
            name,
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
    return Roofline(points, [Roof(None, gflops, gb_s)] if gflops or gb_s else [], "gpu")
