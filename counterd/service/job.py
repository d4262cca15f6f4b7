"""One job that the daemon records, through restarts and the comings and goings of its cgroup."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import psutil

from counterd.base.words import clock
from counterd.collectors import processes
from counterd.collectors.cgroup import Cgroup, running_on
from counterd.collectors.counters.plan import Role
from counterd.collectors.node import Node
from counterd.recording.cgroup_accounting import CgroupAccounting
from counterd.recording.loop import Warn
from counterd.recording.options import Options
from counterd.recording.sources.counters import CounterSource
from counterd.recording.sources.machine import record_limits
from counterd.recording.subjects import CgroupSubject, open_sources
from counterd.service.job_recording import JobRecording
from counterd.store.allocation import ALLOCATION, Allocation, from_details
from counterd.store.identity import IDENTITY, JobIdentity, user_name
from counterd.store.service import PART, Part
from counterd.store.writer import JobWriter

if TYPE_CHECKING:
    from counterd.collectors.gpu.monitor import Monitor

BOOT = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
_STEP_TITLE = re.compile(r"slurmstepd: \[(\d+)\.")
_MOST_INSPECTED, _MOST_THREADS_INSPECTED = 64, 512


@dataclass
class Instruments:
    """What all jobs share."""

    node: Node
    online: list[int]
    options: Options
    warn: Warn
    gpu_monitor: Callable[[], "Monitor"]


class LiveJob:
    def __init__(self, writer: JobWriter, identity: JobIdentity, instruments: Instruments) -> None:
        self.writer, self.identity, self._instruments = writer, identity, instruments
        self.recording = JobRecording(writer, instruments.warn)
        self.cgroup: Cgroup | None = None
        self.inode = 0
        self.cpus: list[int] = []
        self.cpu_mask = 0
        self._subject: CgroupSubject | None = None
        self.usage: CgroupAccounting | None = None
        self.is_paused = self.expects_epilog = False
        self._kept: Role | None = None  # while its counters are lent
        self.label: str | None = None
        self.confidence: float | None = None
        self.judged_at_s = self.shared_at_s = 0.0
        self._asked: Allocation | None = None  # what the scheduler answered the worker
        self.neighbours = self.neighbours_on_its_cpus = self.overlaps = 0
        self._counted_pids: set[int] = set()
        self.ticks, self.recorded_s = 0, 0.0  # as of when it was last detached

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.identity.origin if self.cgroup else self.recorded_s

    @property
    def allocation(self) -> Allocation:
        identity = self.identity
        told = from_details(identity.scheduler or "", identity.job, identity.details)
        return self._asked.completed_by(told) if self._asked else told

    def take_allocation(self, answer: object) -> None:
        """Kept in the record, in case the scheduler does not answer at the job's end."""
        if answer:
            self._asked = ALLOCATION.decode(answer)
            self.writer.set_fact(ALLOCATION, self._asked)

    def attach(self, cgroup: Cgroup, inode: int, since: tuple[int, int] | None, why: str) -> None:
        """Start the sources. `why` explains the gap, if the job has been recorded before."""
        self.cgroup, self.inode = cgroup, inode
        gap_s = time.monotonic() - self.identity.origin - self.recorded_s
        if self.ticks or why:
            span = self.recorded_s, self.recorded_s + gap_s
            if why:
                self.identity.gaps.append(span)
                text = f"{clock(span[0], tenths=True)} to {clock(span[1], tenths=True)}: {why}"
                self.writer.note("daemon", "failed", text)
            self.recording.start(self.ticks, self.recorded_s, gap_s)
        self.recording.origin = self.identity.origin
        self.cpus, shared = self._allowed_cpus(cgroup), self._instruments
        self.cpu_mask = _mask(self.cpus)
        self._subject = CgroupSubject(
            self.recording,
            shared.options,
            cgroup,
            self.cpus,
            self.cpus,
            since,
            shared.node,
            shared.gpu_monitor,
        )
        self._counted_pids = set() if cgroup.is_unified else set(cgroup.pids())
        open_sources(self._subject)
        self.usage = self.recording.find(CgroupAccounting)
        if self.is_paused or self._kept:
            self._switch_counters()
        self.recording.choose_pace()
        self._identify(cgroup)
        self.save_identity()

    def detach(self) -> None:
        """Take a last reading and release everything. The record stays open."""
        if self.cgroup is not None:
            self.recording.read(time.monotonic())
            self.recording.close_sources()
            self.recording.choose_pace()
            self.ticks, self.recorded_s = self.recording.position
            self.cgroup = self.usage = self._subject = None
            self._counted_pids.clear()

    def inspect(self, *, limits_too: bool = False) -> None:
        """Catch up with what changes seldom: its CPUs, its owner and its id."""
        if self.cgroup is None or self._subject is None:
            return
        with suppress(FileNotFoundError):  # it has just gone, and the next scan will say so
            before, self.cpus = self.cpus, self._allowed_cpus(self.cgroup)
            self._subject.cpus, self.cpu_mask = self.cpus, _mask(self.cpus)
            self.follow_members()
            if limits_too or self.cpus != before:
                record_limits(self._subject)
            if self.usage and self.usage.user_cpus:
                pinned = self._pinned_cpus(self.cgroup.threads())
                self._subject.cpus_in_use = pinned or self._subject.cpus_in_use
            self._identify(self.cgroup)

    def follow_members(self) -> None:
        """Point the counters at the cgroup on each of its CPUs or, on version 1, at its threads."""
        counters = self.recording.find(CounterSource)
        if self.cgroup is None or self._subject is None or counters is None:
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
            counters.watch([])
        with self._subject.counter_targets() as targets:
            counters.watch(targets)

    def set_paused(self, paused: bool) -> None:
        if paused != self.is_paused:
            self.is_paused = paused
            self._switch_counters()
            if paused:
                text = f"hardware counters and samples were paused at {clock(self.age_s)}"
                self.writer.note("daemon", "remark", text)

    def keep_counting(self, only: Role | None) -> None:
        """Lend the other counters, or with None take all back. Timer samples go on."""
        self._kept = only
        self._switch_counters()

    def note_borrowers(self, borrowers: dict[int, int]) -> None:
        """So that a daemon after us goes on lending."""
        self.identity.borrowers = list(borrowers.items())
        self.writer.set_fact(IDENTITY, self.identity)

    def _switch_counters(self) -> None:
        if counters := self.recording.find(CounterSource):
            if kept := "software" if self.is_paused else self._kept:
                counters.pause(but_for=kept)
            else:
                counters.resume()

    def learn(self, job: str, uid: int | None, details: dict[str, str]) -> None:
        """Take a hook's word."""
        self.identity.job, self.identity.details = job, self.identity.details | details
        self.identity.uid = self.identity.uid if uid is None else uid
        self.save_identity()

    def save_identity(self) -> None:
        identity = self.identity
        self.writer.set_fact(IDENTITY, identity)
        default = (
            f"job_{identity.job}"
            if identity.scheduler and not self._has_only_sluid
            else identity.job
        )
        self.writer.update(
            name=identity.details.get("name", default), user=user_name(identity.uid or 0)
        )
        if identity.scheduler:
            nodes = identity.details.get("nodes", "")
            whole = f"{identity.scheduler} {identity.job}"
            size = int(nodes) if nodes.isdecimal() else None
            self.writer.set_fact(PART, Part(whole, "node", size=size))

    @property
    def _has_only_sluid(self) -> bool:
        return self.identity.scheduler == "slurm" and not self.identity.job.isdigit()

    def _pinned_cpus(self, threads: list[int]) -> set[int]:
        """Threads that crowd a part of the job's CPUs wait for each other, not for a neighbour."""
        allowed: set[int] = set(self.cpus if len(threads) > _MOST_THREADS_INSPECTED else ())
        for tid in threads:
            if allowed.issuperset(self.cpus):
                break
            if running_on(tid) is not None:
                with suppress(ProcessLookupError):
                    allowed |= os.sched_getaffinity(tid)
        return allowed

    def _allowed_cpus(self, cgroup: Cgroup) -> list[int]:
        online = self._instruments.online
        return sorted(set(cgroup.cpus() or online).intersection(online))

    def _identify(self, cgroup: Cgroup) -> None:
        """Without hooks, the processes tell. Only root's are believed about the job's id."""
        if self.identity.uid is not None and not self._has_only_sluid:
            return
        members = list(_describe(cgroup.pids()[:_MOST_INSPECTED]))
        users = {member.uids[0] for member in members} - {0}
        job, uid = self.identity.job, self.identity.uid
        if uid is None and users:
            uid = users.pop() if len(users) == 1 else 0
        for member in members if self._has_only_sluid else ():
            if not any(member.uids) and (title := _STEP_TITLE.match(member.title)):
                self.identity.details["sluid"], job = self.identity.job, title[1]
        if (job, uid) != (self.identity.job, self.identity.uid):
            self.learn(job, uid, {})


class _Member(NamedTuple):
    uids: tuple[int, int, int]  # real, effective and saved
    title: str  # read only of root's processes


def _describe(pids: Iterable[int]) -> Iterator[_Member]:
    for pid in pids:
        with suppress(psutil.Error):  # it has just ended
            process = psutil.Process(pid)
            uids = process.uids()
            yield _Member(uids, "" if any(uids) else " ".join(process.cmdline()))


def _mask(cpus: list[int]) -> int:
    return sum(1 << cpu for cpu in cpus)
