"""The kernel's own accounting: CPU time, waits, traffic and memory. It needs no permission."""

from counterd.recording.loop import Source
from counterd.recording.sources.counters import CounterSource
from counterd.recording.subjects import ProcessSubject, Subject

AFTER = ("counters",)  # once a cgroup is removed, only its counters know its last CPU time


def open_source(job: Subject) -> Source:
    counters = job.recording.find(CounterSource)
    if isinstance(job, ProcessSubject):
        from counterd.recording.tree_accounting import TreeAccounting

        return TreeAccounting(job, has_counters=bool(counters and counters.counted_names))

    from counterd.recording.cgroup_accounting import CgroupAccounting

    return CgroupAccounting(
        job.cgroup, job.cpu_time_at_start, lambda: counters.task_clock_ns if counters else None
    )
