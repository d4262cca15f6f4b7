"""Rare looks at jobs that are mostly stopped. Only a wait's kind and file system are kept."""

import random
from collections.abc import Iterable

from counterd.collectors import processes
from counterd.collectors.stacks.looks import Sleeper, deciding
from counterd.collectors.stacks.reader import Stack
from counterd.recording.loop import Source, Tick
from counterd.recording.waits import LookLog
from counterd.service.code import JobCode
from counterd.service.job import LiveJob
from counterd.store.writer import JobWriter

_NODE_PERIOD_S, _LONGEST_PERIOD_S, _SHARE_OF_AGE = 0.9, 120.0, 0.1
_MOSTLY_STOPPED, _MOST_THREADS = 0.7, 8  # CPUs in use
_NO_STACK = Stack("job", (None,))


class _Looks(Source):
    name = "waits"

    def __init__(self, job: LiveJob) -> None:
        self.log, self.due = LookLog(job.recording.next_number, counts_transfers=False), 0.0

    def read(self, tick: Tick, writer: JobWriter) -> None:
        self.log.write(tick.number, writer)


class NodeLooks:
    """One job at a time, so that the cost does not grow with their number."""

    def __init__(self) -> None:
        self._due = 0.0

    def consider(self, jobs: Iterable[LiveJob], code: JobCode, now: float) -> None:
        if now < self._due:
            return
        self._due = now + _NODE_PERIOD_S
        stopped = [job for job in jobs if _is_mostly_stopped(job)]
        if (job := min(stopped, key=_due_of, default=None)) is None or _due_of(job) > now:
            return
        if job.recording.find(_Looks) is None:
            job.recording.add(_Looks.name, lambda: _Looks(job))
        if looks := job.recording.find(_Looks):
            looks.due = now + min(_SHARE_OF_AGE * (now - job.recording.origin), _LONGEST_PERIOD_S)
            if sleeper := _look(job, code):
                looks.log.add(sleeper)


def _due_of(job: LiveJob) -> float:
    looks = job.recording.find(_Looks)
    return looks.due if looks else 0.0


def _is_mostly_stopped(job: LiveJob) -> bool:
    is_watched = job.cgroup is not None and bool(job.recording.sources) and not job.is_paused
    return is_watched and job.usage is not None and job.usage.user_cpus < _MOSTLY_STOPPED


def _look(job: LiveJob, code: JobCode) -> Sleeper | None:
    assert job.cgroup
    pids, sleepers = job.cgroup.pids(), []
    pids = random.sample(pids, min(len(pids), _MOST_THREADS))
    others = [(pid, tid) for pid in pids for tid in processes.threads(pid)[1:_MOST_THREADS]]
    try:
        for thread in [*zip(pids, pids, strict=True), *others][:_MOST_THREADS]:
            if processes.thread_state(*thread) == "R":
                return None
            if (wait := code.wait(*thread)) and (scheduling := processes.scheduling(*thread)):
                sleepers.append(Sleeper(thread, wait, _NO_STACK, False, scheduling, since=0))
    finally:
        code.release()
    return deciding(sleepers)
