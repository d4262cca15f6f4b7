"""The memory that a job needs in order not to be killed."""

import os

from counterd.collectors import processes
from counterd.recording.loop import Source, Tick
from counterd.recording.subjects import ProcessSubject, Subject
from counterd.store.rows import MemorySizes
from counterd.store.writer import JobWriter


class MemorySource(Source):
    name = "memory"

    def __init__(self, job: Subject) -> None:
        self._job, self._peak = job, job.recording.writer.info.peak_memory or 0
        self._our_size = sum(processes.resident_bytes(os.getpid()))

    def sizes(self, tick: Tick) -> MemorySizes:
        """For the tick's row of accounting, which calls this once it has read the processes."""
        job = self._job
        pids = job.tree if isinstance(job, ProcessSubject) else job.cgroup.pids()
        living = ((processes.threads(pid) or [pid])[-1] for pid in pids)
        if not (each := list(map(processes.resident_bytes, living))):
            return MemorySizes()
        needed = sum(own for own, _ in each)
        self._peak = max(self._peak, needed)
        return MemorySizes(needed >> 10, max(mapped for _, mapped in each) >> 10)

    def read(self, tick: Tick, writer: JobWriter) -> None:
        if self._peak > (writer.info.peak_memory or 0):
            writer.update(peak_memory=self._peak)

    def close(self, writer: JobWriter) -> None:
        collected = self._job.collected if isinstance(self._job, ProcessSubject) else None
        # A child's peak starts at the size of the process it was forked from.
        if collected and collected.peak_bytes > max(self._peak, self._our_size):
            self._peak = collected.peak_bytes
        writer.update(peak_memory=self._peak or None)


def open_source(job: Subject) -> Source:
    return MemorySource(job)
