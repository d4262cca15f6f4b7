"""One job that the daemon records, through restarts and the comings and goings of its cgroup."""

import math
import os
import pwd
import re
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from counterd.base.words import clock
from counterd.collectors import limits, processes
from counterd.collectors.cgroup import Cgroup, running_on, user_ids
from counterd.collectors.counters.names import Event
from counterd.collectors.node import Node
from counterd.collectors.perf_event import Target
from counterd.recording.cgroup import CgroupSource
from counterd.recording.counters import CounterSource
from counterd.recording.loop import Recording, Source, Warn
from counterd.recording.node import NodeSource
from counterd.store.service import Part
from counterd.store.writer import JobWriter

BOOT = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
_STEP_TITLE = re.compile(rb"slurmstepd: \[(\d+)\.")
_MOST_INSPECTED, _LONGEST_SLEEP_S = 64, 55.0


@dataclass
class Card:
    """The fact `service`: who the job is, and what a restarted daemon needs to go on with it."""

    scheduler: str | None
    job: str
    cgroup: str  # its path within the hierarchy
    uid: int | None = None  # None until known, and then only the admin sees the job
    details: dict[str, str] = field(default_factory=dict)  # from the hooks
    boot: str = BOOT
    origin: float = 0.0  # this and `paused_until` are monotonic, so clock steps do not touch them
    paused_until: float = 0.0
    gaps: list[tuple[float, float]] = field(default_factory=list)


@dataclass
class Instruments:
    """What all jobs share."""

    node: Node
    online: list[int]
    events: Sequence[Event]
    warn: Warn
    open_gpu: Callable[[JobWriter, Callable[[int], bool]], Source | None]


class JobRecording(Recording):
    """While a job sleeps, the loop's ticks join into longer ones."""

    usage: CgroupSource | None = None  # None: never skip a tick
    _next_poll = 0.0

    def tick(self, now: float) -> None:
        seconds = now - self.origin - self._last_end_s
        if not (self.usage and seconds < _LONGEST_SLEEP_S and self.usage.is_asleep(seconds)):
            self.read(now)

    def read(self, now: float) -> None:
        super().tick(now)
        self._next_poll = 0.0

    def poll(self, now: float) -> float:
        if now >= self._next_poll:
            self._next_poll = super().poll(now)
        return self._next_poll


class LiveJob:
    def __init__(self, writer: JobWriter, card: Card, instruments: Instruments) -> None:
        self.writer, self.card, self._instruments = writer, card, instruments
        self.recording = JobRecording(writer, instruments.warn, commit_period_s=math.inf)
        self.cgroup: Cgroup | None = None
        self.inode = 0
        self.cpus: list[int] = []
        self._cpus_in_use: Collection[int] = ()
        self.usage: CgroupSource | None = None
        self.counters: CounterSource | None = None
        self.is_paused = self.expects_epilog = False
        self.label: str | None = None
        self.confidence: float | None = None
        self.judged_at_s = 0.0
        self._counted_pids: set[int] = set()
        self.ticks, self.recorded_s = 0, 0.0  # as of when it was last detached

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.card.origin if self.cgroup else self.recorded_s

    def attach(self, cgroup: Cgroup, inode: int, since: tuple[int, int] | None, why: str) -> None:
        """Start the sources. `why` explains the gap, if the job has been recorded before."""
        self.cgroup, self.inode = cgroup, inode
        gap_s = time.monotonic() - self.card.origin - self.recorded_s
        if self.ticks or why:
            span = self.recorded_s, self.recorded_s + gap_s
            if why:
                self.card.gaps.append(span)
                text = f"{clock(span[0], tenths=True)} to {clock(span[1], tenths=True)}: {why}"
                self.writer.note("daemon", "failed", text)
            self.recording.start(self.ticks, self.recorded_s, gap_s)
        self.recording.origin = self.card.origin
        self.cpus = self._cpus_in_use = self._allowed_cpus(cgroup)
        add, instruments = self.recording.add, self._instruments
        add("counters", self._open_counters)  # first: accounting may need its task clock
        add("accounting", lambda: self._open_accounting(cgroup, since))
        quotas = cgroup.folders("cpu")
        add("node", lambda: NodeSource(instruments.node, lambda: self._cpus_in_use, quotas))
        add("gpu", lambda: instruments.open_gpu(self.writer, lambda pid: pid in cgroup.pids()))
        has_gpu = any(source.name == "gpu" for source in self.recording.sources)
        self.recording.usage = None if has_gpu else self.usage  # a GPU works while the CPUs sleep
        self._read_limits()
        self._identify(cgroup)
        self.save_card()

    def detach(self) -> None:
        """Take a last reading and release everything. The record stays open."""
        if self.cgroup is not None:
            self.recording.read(time.monotonic())
            self.recording.close_sources()
            self.ticks, self.recorded_s = self.recording.position
            self.cgroup = self.usage = self.counters = self.recording.usage = None
            self._counted_pids.clear()

    def inspect(self, *, limits_too: bool = False) -> None:
        """Catch up with what changes seldom: its CPUs, its owner and its id."""
        if self.cgroup is None:
            return
        with suppress(FileNotFoundError):  # it has just gone, and the next scan will say so
            before, self.cpus = self.cpus, self._allowed_cpus(self.cgroup)
            self.follow_members()
            if limits_too or self.cpus != before:
                self._read_limits()
            if self.usage and self.usage.user_cpus:
                self._follow_pinning(self.cgroup.threads())
            self._identify(self.cgroup)

    def follow_members(self) -> None:
        """Point the counters at the cgroup on each of its CPUs or, on version 1, at its threads."""
        if self.cgroup is None or self.counters not in self.recording.sources:
            return
        if not self.cgroup.is_unified:
            pids = set(self.cgroup.pids())
            statuses = filter(None, map(processes.status, pids - self._counted_pids))
            # Children inherit the counters. Which ones did is not known, so a stranger means
            # opening all of them again: nothing is ever counted twice.
            has_stranger = any(status.parent not in pids for status in statuses)
            self._counted_pids = pids
            if not has_stranger:
                return
            self.counters.watch([])
        with ExitStack() as stack:
            self.counters.watch(self._targets(stack))

    def set_paused(self, paused: bool) -> None:
        if paused != self.is_paused:
            self.is_paused = paused
            if self.counters in self.recording.sources:
                (self.counters.pause if paused else self.counters.resume)()
            if paused:
                text = f"hardware counters and samples were paused at {clock(self.age_s)}"
                self.writer.note("daemon", "remark", text)

    def learn(self, job: str, uid: int | None, details: dict[str, str]) -> None:
        """Take a hook's word."""
        self.card.job, self.card.details = job, self.card.details | details
        self.card.uid = self.card.uid if uid is None else uid
        self.save_card()

    def save_card(self) -> None:
        card = self.card
        self.writer.set_fact("service", card)
        default = f"job_{card.job}" if card.scheduler and not self._has_only_sluid else card.job
        self.writer.update(name=card.details.get("name", default), user=_user_name(card.uid or 0))
        if card.scheduler:
            nodes = card.details.get("nodes", "")
            whole = f"{card.scheduler} {card.job}"
            size = int(nodes) if nodes.isdecimal() else None
            self.writer.set_fact("part", Part(whole, "node", size=size))

    @property
    def _has_only_sluid(self) -> bool:
        return self.card.scheduler == "slurm" and not self.card.job.isdigit()

    def _read_limits(self) -> None:
        assert self.cgroup is not None
        with suppress(OSError):
            cpus = min([len(self.cpus), *limits.cpu_quotas(self.cgroup.folders("cpu"))])
            memory = limits.memory_limit(self.cgroup.folders("memory"))
            self.writer.update(cpus=cpus, memory_limit=memory)

    def _follow_pinning(self, threads: list[int]) -> None:
        """Threads that crowd a part of the job's CPUs wait for each other, not for a neighbour."""
        allowed: set[int] = set(self.cpus if len(threads) > 8 * _MOST_INSPECTED else ())
        for tid in threads:
            if allowed.issuperset(self.cpus):
                break
            if running_on(tid) is not None:
                with suppress(ProcessLookupError):
                    allowed |= os.sched_getaffinity(tid)
        self._cpus_in_use = allowed or self._cpus_in_use

    def _allowed_cpus(self, cgroup: Cgroup) -> list[int]:
        online = self._instruments.online
        return sorted(set(cgroup.cpus() or online).intersection(online))

    def _targets(self, stack: ExitStack) -> list[Target]:
        assert self.cgroup is not None
        if not self.cgroup.is_unified:
            self._counted_pids = set(self.cgroup.pids())
            return [Target(tid) for tid in self.cgroup.threads()]
        return cgroup_targets(self.cgroup, self.cpus, stack)

    def _open_counters(self) -> Source:
        with ExitStack() as stack:
            events = self._instruments.events
            self.counters = CounterSource(self._targets(stack), events=events, shared=False)
        if self.is_paused:
            self.counters.pause()
        return self.counters

    def _open_accounting(self, cgroup: Cgroup, since: tuple[int, int] | None) -> Source:
        self.usage = CgroupSource(
            cgroup, since, lambda: self.counters.task_clock_ns if self.counters else None
        )
        return self.usage

    def _identify(self, cgroup: Cgroup) -> None:
        """Without hooks, the processes tell. Only root's are believed about the job's id."""
        if self.card.uid is not None and not self._has_only_sluid:
            return
        pids = cgroup.pids()[:_MOST_INSPECTED]
        owners = {pid: user_ids(processes.read(f"/proc/{pid}/status")) for pid in pids}
        users = {ids[0] for ids in owners.values() if ids} - {0}
        job, uid = self.card.job, self.card.uid
        if uid is None and users:
            uid = users.pop() if len(users) == 1 else 0
        for pid in (pid for pid, ids in owners.items() if self._has_only_sluid and ids == [0] * 4):
            if title := _STEP_TITLE.match(processes.read(f"/proc/{pid}/cmdline")):
                self.card.details["sluid"], job = self.card.job, title[1].decode()
        if (job, uid) != (self.card.job, self.card.uid):
            self.learn(job, uid, {})


def cgroup_targets(cgroup: Cgroup, cpus: Sequence[int], stack: ExitStack) -> list[Target]:
    fd = os.open(cgroup.folder, os.O_RDONLY | os.O_DIRECTORY)
    stack.callback(os.close, fd)
    return [Target(cpu=cpu, cgroup_fd=fd) for cpu in cpus]


def _user_name(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)
