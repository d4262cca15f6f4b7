"""Who used a run's CPUs: the run with all that it started, others, or nobody."""

import resource
from collections.abc import Collection
from typing import NamedTuple

import psutil

from counterd.collectors.machine import online_cpus

_TICKS_S = 0.02  # the error of the kernel's count for one CPU
_LITTLE_IDLE = 0.5  # CPUs


class CpuUse(NamedTuple):
    user_s: float
    system_s: float
    others_s: float  # at least
    idle_s: float

    def lost_s(self, elapsed_s: float, cpus: int) -> float:
        """What others took from each CPU, if they left none spare."""
        return self.others_s / cpus if self.idle_s < _LITTLE_IDLE * elapsed_s else 0.0


class Meter:
    """Make it before the run starts, `stop` it when that ends, and `read` it once it is reaped."""

    def __init__(self, cpus: Collection[int]) -> None:
        self.cpus = cpus
        self._start = self._end = self._node()

    def stop(self) -> None:
        self._end = self._node()

    def read(self, children_before: resource.struct_rusage) -> CpuUse:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        user_s = children.ru_utime - children_before.ru_utime
        system_s = children.ru_stime - children_before.ru_stime
        busy_s, idle_s = (end - start for start, end in zip(self._start, self._end, strict=True))
        others_s = busy_s - user_s - system_s - _TICKS_S * len(self.cpus) ** 0.5
        return CpuUse(user_s, system_s, max(0.0, others_s), idle_s)

    def _node(self) -> tuple[float, float]:
        every = zip(online_cpus(), psutil.cpu_times(percpu=True), strict=False)
        own = [times for cpu, times in every if cpu in self.cpus]
        return sum(t.user + t.nice + t.system for t in own), sum(t.idle + t.iowait for t in own)
