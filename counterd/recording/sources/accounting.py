"""The kernel's own accounting: CPU time, waits and traffic. It needs no permission."""

from counterd.recording.loop import Source
from counterd.recording.sources.counters import CounterSource
from counterd.recording.sources.memory import MemorySource
from counterd.recording.subjects import ProcessSubject, Subject
from counterd.store.rows import MemorySizes

# Once a cgroup is removed, only its counters know its last CPU time. Our rows hold memory too.
AFTER = ("counters", "memory")


def open_source(job: Subject) -> Source:
    counters = job.recording.find(CounterSource)
    source = job.recording.find(MemorySource)
    memory = source.sizes if source else lambda _: MemorySizes()
    if isinstance(job, ProcessSubject):
        from counterd.recording.tree_accounting import TreeAccounting

        return TreeAccounting(job, memory, has_counters=bool(counters and counters.counted_names))

    from counterd.recording.cgroup_accounting import CgroupAccounting

    return CgroupAccounting(
        job.cgroup,
        job.node,
        job.cpu_time_at_start,
        lambda: counters.task_clock_ns if counters else None,
        memory,
    )
