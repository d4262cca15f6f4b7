"""The memory that a job needs in order not to be killed, and whether it was."""

import math
from collections.abc import Callable
from functools import cached_property

from counterd.recording.loop import Source, Tick
from counterd.recording.memory.outset import Outset
from counterd.recording.memory.watch import Watch
from counterd.recording.ranks import own_rank
from counterd.recording.subjects import ProcessSubject, Subject
from counterd.store.rows import MemorySizes
from counterd.store.writer import JobWriter

_ESTIMATED = "its peak memory is an estimate: the pages that its processes share were not counted"


class MemorySource(Source):
    """Its watch is made at the first poll, so that the job need not wait for that code to load."""

    name = "memory"

    def __init__(self, writer: JobWriter, make_watch: Callable[[], Watch]) -> None:
        self._writer, self._make_watch = writer, make_watch
        self._is_open = True
        self._error: Exception | None = None

    @cached_property
    def _watch(self) -> Watch:
        return self._make_watch()

    def sizes(self, tick: Tick) -> MemorySizes:
        """For the tick's row of accounting, which calls this once it has read the processes."""
        if self._is_open and self._error is None:
            try:
                sizes = self._watch.sizes()
                self._store()
                return sizes
            except Exception as error:  # `read` reports it, so that the accounting goes on
                self._error = error
        return MemorySizes()

    def poll(self) -> float:
        return self._watch.poll()

    def read(self, tick: Tick, writer: JobWriter) -> None:
        if self._error:
            raise self._error

    def close(self, writer: JobWriter) -> None:
        self._is_open = False
        self._watch.close()
        self._store()
        if self._watch.is_estimate:
            writer.note(self.name, "remark", _ESTIMATED)

    def _store(self) -> None:
        watch, info = self._watch, self._writer.info
        if watch.peak > (info.peak_memory or 0):
            self._writer.update(peak_memory=watch.peak)
        if watch.limit and watch.limit < (info.memory_limit or math.inf):
            self._writer.update(memory_limit=watch.limit)
        if watch.was_killed and info.ended != "out-of-memory":
            self._writer.update(ended="out-of-memory")


def open_source(job: Subject) -> Source:
    if not isinstance(job, ProcessSubject):
        from counterd.recording.memory.of_cgroup import CgroupWatch

        return MemorySource(job.recording.writer, lambda: CgroupWatch(job))
    # Ranks are added up by the segments that they share, of which a cgroup tells nothing.
    is_rank = job.is_held and own_rank() is not None
    outset = Outset(job.pid, may_use_cgroup=job.is_held and not is_rank)

    def make_watch() -> Watch:
        from counterd.recording.memory.of_tree import TreeWatch

        return TreeWatch(job, outset, is_rank=is_rank)

    return MemorySource(job.recording.writer, make_watch)
