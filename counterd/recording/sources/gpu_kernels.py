"""The job's GPU kernels, traced or profiled, where the user asked for that depth."""

from counterd.recording.loop import Source
from counterd.recording.subjects import Subject


def open_source(job: Subject) -> Source | None:
    return job.gpu_profiler.open(job.recording.writer) if job.gpu_profiler else None
