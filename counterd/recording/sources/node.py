"""Records what others do on the job's node, so that lost time can be put down to its cause."""

import math
import os
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from counterd.collectors import processes
from counterd.collectors.cgroup import cgroup_folders
from counterd.collectors.limits import cpu_quotas
from counterd.collectors.mounts import is_local
from counterd.collectors.node import Node, quota_period_us, throttled_periods
from counterd.recording.loop import Source, Tick
from counterd.recording.spreading import Weights, append_spread
from counterd.recording.subjects import ProcessSubject, Subject
from counterd.store.facts import REMOTE_FOLDER
from counterd.store.node import DiskRow, NodeRow
from counterd.store.writer import JobWriter

AFTER = ("accounting",)  # which finds the busy threads

_DISK_IN_USE_US_PER_S = 10_000
_AMOUNTS = [name for name in NodeRow._fields if name.endswith("_us")]


class NodeSource(Source):
    """`cpus` says where the job may run; `cgroups` are its CPU cgroup and those above it."""

    name = "node"

    def __init__(
        self, node: Node, cpus: Callable[[], Collection[int]], cgroups: Iterable[Path] = ()
    ) -> None:
        self._node, self._cpus = node, cpus
        self._before, self._recorder_ns = node.totals(), time.process_time_ns()
        self._watch_quotas(cgroups)

    def read(self, tick: Tick, writer: JobWriter) -> None:
        before, now, recorder_ns = self._before, self._node.totals(), time.process_time_ns()
        cpus = busy = steal = 0
        for cpu in self._cpus():
            if cpu in now.busy_us and cpu in before.busy_us:  # An offline CPU has no line.
                cpus += 1
                busy += now.busy_us[cpu] - before.busy_us[cpu]
                steal += now.steal_us[cpu] - before.steal_us[cpu]
        elsewhere = max(0, now.all_busy_us - before.all_busy_us - busy)
        recorder = (recorder_ns - self._recorder_ns) // 1000
        pressure = [
            None if old is None or new is None else new - old
            for old, new in zip(before.pressure_us, now.pressure_us, strict=True)
        ]
        if cpus:
            own = (cpus, busy, steal, elsewhere, recorder, self._throttled_us())
            row = NodeRow(tick.number, *own, *pressure)
            if tick.parts:
                amounts = dict.fromkeys(_AMOUNTS, Weights(tick.parts.seconds))
                append_spread(writer, "node", row, len(tick.parts.seconds), amounts)
            else:
                writer.append("node", [row])
        for name, disk in now.disks.items():
            old = before.disks.get(name, disk)
            if disk.queue_us - old.queue_us > _DISK_IN_USE_US_PER_S * (tick.end_s - tick.start_s):
                used = [new - past for past, new in zip(old, disk, strict=True)]
                writer.append("disks", _disk_rows(tick, name, used))
        self._before, self._recorder_ns = now, recorder_ns

    def _watch_quotas(self, cgroups: Iterable[Path]) -> None:
        self._quotas = {
            folder: (quota_period_us(folder), throttled_periods(folder))
            for folder in cgroups
            if any(cpu_quotas([folder]))
        }

    def _throttled_us(self) -> int:
        longest = 0
        for folder, (period_us, before) in self._quotas.items():
            with suppress(OSError):  # The cgroup goes when the job ends.
                self._quotas[folder] = period_us, (now := throttled_periods(folder))
                longest = max(longest, (now - before) * period_us)
        return longest


def _disk_rows(tick: Tick, name: str, used: list[int]) -> list[DiskRow]:
    if tick.parts is None:
        return [DiskRow(tick.number, name, *used)]
    shares = zip(*map(Weights(tick.parts.seconds).divide, used), strict=True)
    first = tick.number + 1 - len(tick.parts.seconds)
    return [DiskRow(number, name, *share) for number, share in enumerate(shares, first)]


class ThreadsNodeSource(NodeSource):
    """For a job that may pin itself or enter a cgroup later: it follows the busy threads."""

    def __init__(self, pid: int, busy_threads: Callable[[], Collection[int]]) -> None:
        self._busy_threads, self._folder = busy_threads, None
        with suppress(PermissionError):
            self._folder = Path(f"/proc/{pid}/cwd").readlink()
        self._allowed, self._membership = os.sched_getaffinity(pid), b""
        super().__init__(Node(), self._follow)
        self._pid = pid

    def poll(self) -> float:
        """The first time, once the job runs, since finding its quotas takes a millisecond."""
        if not self._membership:
            with suppress(OSError):
                self._follow_cgroup(self._pid)
        return math.inf

    def close(self, writer: JobWriter) -> None:
        self._node.close()
        if self._folder and not is_local(self._folder):
            writer.set_fact(REMOTE_FOLDER, True)

    def _follow(self) -> set[int]:
        allowed: set[int] = set()
        for thread in self._busy_threads():
            with suppress(OSError):  # It has just ended.
                if not allowed:
                    self._follow_cgroup(thread)
                allowed |= os.sched_getaffinity(thread)
        self._allowed = allowed or self._allowed
        return self._allowed

    def _follow_cgroup(self, thread: int) -> None:
        if (membership := processes.read(f"/proc/{thread}/cgroup")) != self._membership:
            self._watch_quotas(cgroup_folders(thread, "cpu"))
            self._membership = membership


def open_source(job: Subject) -> Source:
    if isinstance(job, ProcessSubject):
        return ThreadsNodeSource(job.pid, lambda: job.tree.busy_threads)
    return NodeSource(job.node, lambda: job.cpus_in_use, job.cgroup.folders("cpu"))
