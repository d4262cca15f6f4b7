"""The machine and the job's share of it, so that a file gives the same verdict on any other."""

import math
from contextlib import suppress

from counterd.recording.loop import Source, Tick
from counterd.recording.subjects import Subject
from counterd.store.writer import JobWriter


class MachineSource(Source):
    """It does its work at the first poll, so that the job need not wait for it."""

    name = "machine"

    def __init__(self, job: Subject) -> None:
        self._job, self._is_described = job, False

    def poll(self) -> float:
        if not self._is_described:
            from counterd.recording.environment import describe_machine

            self._is_described = True
            describe_machine(self._job.recording.writer)
            record_limits(self._job)
        return math.inf

    def read(self, tick: Tick, writer: JobWriter) -> None:
        self.poll()


def record_limits(job: Subject) -> None:
    with suppress(OSError):  # the job has just ended
        job.recording.writer.update(cpus=job.allotted_cpus(), memory_limit=job.memory_limit())


def open_source(job: Subject) -> Source:
    return MachineSource(job)
