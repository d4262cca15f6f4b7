"""The memory of a command that we run, or of a process that we follow."""

import math
import os
import signal
import time
from collections.abc import Mapping

from counterd.collectors import limits, processes
from counterd.collectors.cgroup import Cgroup
from counterd.collectors.memory import node
from counterd.collectors.memory.cgroup import CgroupMemory, folders_of_process
from counterd.collectors.memory.node import notable
from counterd.collectors.processes import Status
from counterd.recording.memory.kills import SharedKills
from counterd.recording.memory.measuring import Measurer
from counterd.recording.memory.outset import Outset
from counterd.recording.memory.watch import Watch
from counterd.recording.subjects import ProcessSubject
from counterd.store.rows import MemorySizes
from counterd.store.service import SEGMENTS, Segment

_SHORTEST_POLL_S, _LONGEST_UNREAD_S = 0.05, 5.0
_POLL_COSTS_S, _SHARE_FOR_POLLS = 100e-6, 0.8  # with waking the loop for it; of the account
_WAITING_SHARE = 0.5
_OUR_NOISE_BYTES = 32 << 20  # below this, the recorder's own memory blurs its cgroup's figures
_SIGKILL_CODES = (-signal.SIGKILL, 128 + signal.SIGKILL)
_MOST_SEGMENTS, _KILLS_AGE_S = 256, 5.0


class TreeWatch(Watch):
    def __init__(self, job: ProcessSubject, outset: Outset, *, is_rank: bool) -> None:
        super().__init__()
        self._job, self._outset = job, outset
        self._budget, self._account = job.recording.budget, job.recording.budget["memory"]
        self._is_rank = is_rank
        started_at = (job.recording.writer.info.started_at or 0.0) if job.is_held else 0.0
        self._measurer = Measurer(
            self._budget, started_at, outset.huge_faults, is_rank=self._is_rank
        )
        self._kills = SharedKills(outset.folders, outset.node_kills)
        self._cgroup, self._node_kills = outset.cgroup, outset.node_kills
        # What was in the cgroup before the job, but for ourselves.
        self._not_the_jobs = self._cgroup.needed - outset.our_size[0] if self._cgroup else 0
        self._needed = self._checked_peak = self._ours = 0
        self._has_had_children = False
        self._next_poll = self._looked_at = 0.0
        self._signs: list[tuple[int, int, int]] = []
        self._segments: dict[str, Segment] = {}

    def sizes(self) -> MemorySizes:
        statuses = self._job.tree.statuses()
        # Memory changes only in the kernel, though a little of that may not show at once.
        signs = [(pid, each.minor_faults, each.system_ns) for pid, each in statuses.items()]
        is_unchanged = signs == self._signs and not self._measurer.owes_work
        now = time.monotonic()
        if (is_unchanged and now - self._looked_at < _LONGEST_UNREAD_S) or self._account.debt_s:
            self._kills.check(None)
        else:
            self._signs, self._looked_at = signs, now
            with self._account.charging():
                self._look(statuses)
        if not statuses:
            return MemorySizes()
        return MemorySizes(self._needed >> 10, self._measurer.processes.mapped >> 10)

    def poll(self) -> float:
        """A process keeps its own peak, but nothing keeps that of several at once."""
        is_waiting = self._budget.idle_share > _WAITING_SHARE or not self._job.recording.position[0]
        if not (self._has_had_children or is_waiting):
            return math.inf
        if (now := time.monotonic()) >= self._next_poll:
            self._account.charge_own(_POLL_COSTS_S)
            if self._next_poll and self._measurer.may_be_at_new_peak():
                with self._account.charging():
                    tree = self._job.tree
                    pids = {*tree, *(pid for pid, _ in processes.walk(tree.new_children()))}
                    pids.discard(os.getpid())
                    self._look(self._measurer.processes.statuses(pids))
            period_s = _POLL_COSTS_S / (_SHARE_FOR_POLLS * self._account.income)
            self._next_poll = now + max(_SHORTEST_POLL_S, period_s, 2 * self._account.debt_s)
        return self._next_poll - now

    def close(self) -> None:
        try:
            self._look(self._job.tree.statuses())
            self._add_collected()
        finally:
            self._kills.close()
            self._give_up_cgroup()
        if self._segments:
            self._job.recording.writer.set_fact(SEGMENTS, self._segments)

    def _look(self, statuses: Mapping[int, Status]) -> None:
        measurer = self._measurer
        if self._cgroup:
            measurer.glance(statuses)
            self._read_cgroup(self._cgroup)
        if not self._cgroup:
            # Our own totals hold those of the children that we have collected.
            measurer.measure(statuses, [*statuses, os.getpid()] if self._job.is_held else statuses)
            self._needed = measurer.needed
        self.peak, self.is_estimate = max(self.peak, measurer.peak), measurer.is_estimate
        ended_bytes = measurer.processes.ended_bytes
        self._has_had_children |= len(statuses) > 1 or ended_bytes is not None
        self._kills.check(ended_bytes)
        self.was_killed |= self._kills.is_proven
        if self.peak > self._checked_peak + notable(self._checked_peak):
            self._checked_peak = self.peak
            self._follow_largest()
        if self._is_rank and self._needed >= self.peak - notable(self.peak):
            largest = sorted(measurer.processes.segments().items(), key=lambda item: -item[1][1])
            self._segments = {key: Segment(*sizes) for key, sizes in largest[:_MOST_SEGMENTS]}

    def _read_cgroup(self, cgroup: CgroupMemory) -> None:
        has_ended = self._job.recording.writer.info.exit_code is not None
        kills_before, self._node_kills = (
            self._node_kills,
            node.kills(0 if has_ended else _KILLS_AGE_S),
        )
        is_killed = self._node_kills > kills_before and cgroup.has_kills()
        before = cgroup.needed
        is_there = cgroup.read(was_killed=is_killed)
        has_changed = is_killed or cgroup.recent_peak != before
        if not is_there or (has_changed and self._has_company(cgroup)):
            self._give_up_cgroup()
            return
        self.was_killed |= is_killed
        ours = self._not_the_jobs + processes.resident_bytes(os.getpid())[0]
        ours += sum(processes.resident_bytes(pid)[0] for pid in self._later_helpers())
        needed, peak = cgroup.needed - ours, cgroup.recent_peak - max(ours, self._ours)
        self._ours = ours
        small = min(self._measurer.needed, _OUR_NOISE_BYTES)
        self._needed = needed if needed > _OUR_NOISE_BYTES else small
        self.peak = max(self.peak, peak if peak > _OUR_NOISE_BYTES else small)

    def _later_helpers(self) -> set[int]:
        return processes.HELPERS - self._outset.helpers

    def _has_company(self, cgroup: CgroupMemory) -> bool:
        """All of the job descends from us, since we adopt its orphans."""
        members = set(Cgroup(str(cgroup.folder)).pids()) - self._outset.companions
        for pid in members.difference(self._measurer.processes):
            while pid > 1 and pid != os.getpid() and (status := processes.status(pid)):
                pid = status.parent
            if pid <= 1 and pid != os.getpid():
                return True
        return False

    def _give_up_cgroup(self) -> None:
        if self._cgroup:
            self._cgroup.close()
        self._cgroup = None

    def _follow_largest(self) -> None:
        """A launcher may have moved it into another cgroup, with another limit."""
        pid = self._measurer.processes.largest
        folders = folders_of_process(pid) if pid else []
        if folders and folders != self._kills.folders:
            if self._cgroup and self._cgroup.folder not in folders:
                self._give_up_cgroup()
            self._kills.close()
            self._kills = SharedKills(folders, self._outset.node_kills)
            self.limit = limits.memory_limit(folders)

    def _add_collected(self) -> None:
        """The kernel tells the peak of the largest process, however short its life."""
        if (collected := self._job.collected) is None:
            return
        found, largest = self._measurer.processes, 0
        # A child's peak starts at the size of the process that it was forked from.
        if collected.peak_bytes > sum(self._outset.our_size):
            largest = collected.peak_bytes
            self.peak = max(self.peak, found.peak_of_unseen(largest, collected.faults))
        recording = self._job.recording
        ended_at = recording.origin + recording.position[1]
        was_sigkill = recording.writer.info.exit_code in _SIGKILL_CODES
        # Files in memory can fill the limit, however small its processes were.
        self._kills.conclude(max(largest, self.peak), ended_at, died_of_sigkill=was_sigkill)
        self.was_killed |= self._kills.is_proven
