"""The activity of the job's GPUs. A node without any imports none of it."""

from counterd.collectors import gpu
from counterd.recording.loop import Source
from counterd.recording.subjects import Subject

AFTER = ("accounting", "gpu_kernels")  # which knows the job's processes; which numbers the devices


def open_source(job: Subject) -> Source | None:
    # While ncu replays kernels, the device's activity is not the job's.
    if job.options.gpu in ("off", "counters") or not gpu.present():
        return None
    from counterd.recording.gpu import ActivitySource, Profiler
    from counterd.store.allocation import GPUS_WATCHED
    from counterd.store.gpu import GpuTables

    job.recording.writer.set_fact(GPUS_WATCHED, True)
    profiler = job.recording.find(Profiler)
    tables = profiler.tables if profiler else GpuTables(job.recording.writer)
    return ActivitySource(job.gpu_monitor(), tables, job.owns)
