"""The memory of a job that the daemon found. With dozens of jobs, most ticks read nothing."""

import math
import time

from counterd.collectors.memory import node
from counterd.collectors.memory.cgroup import CgroupMemory, folders_of_job, folders_of_process
from counterd.recording.memory.kills import SharedKills
from counterd.recording.memory.measuring import Measurer
from counterd.recording.memory.watch import Watch
from counterd.recording.subjects import CgroupSubject
from counterd.store.rows import MemorySizes

# A scheduler may remove the cgroup, with its peak, the moment that the job ends. So it is read
# between ticks too, and more often while it grows or its peak tells nothing.
_PERIOD_S, _SHORT_PERIOD_S, _OLDEST_AT_TICK_S = 2.0, 0.25, 0.5
_BLIND_PERIOD_S, _YOUNG_S = 1.0, 1.0
_LONGEST_SURVEY_PERIOD_S, _MOST_SURVEYED = 59.0, 16
_SETTLED_S = 10.0  # by then a scheduler has made all of a job's cgroups
_STEADY_S, _SHARE_OF_STEADY = 32.0, 0.25
_NEAR_LIMIT, _AT_LIMIT = 0.9, 0.98


class CgroupWatch(Watch):
    def __init__(self, job: CgroupSubject) -> None:
        super().__init__()
        self._job, self._account = job, job.recording.budget["memory"]
        self._began = self._grown_at = time.monotonic()
        self._read_at = self._next_poll = self._next_survey = self._next_suspicion = -math.inf
        self._node_kills = node.kills(_SHORT_PERIOD_S)
        started_at = job.recording.writer.info.started_at if job.cpu_time_at_start else None
        self._measurer = Measurer(
            job.recording.budget, started_at or 0.0, node.huge_faults(_SHORT_PERIOD_S)
        )
        self._cgroup: CgroupMemory | None = None
        self._shared_kills: SharedKills | None = None
        self._sizes, self._needed = MemorySizes(), 0
        self._growth = 0  # between the last two readings
        self._period_s = _SHORT_PERIOD_S

    def sizes(self) -> MemorySizes:
        now = time.monotonic()
        if now - self._read_at > _OLDEST_AT_TICK_S or now - self._began < _YOUNG_S:
            self._read(now)
        return self._sizes

    def poll(self) -> float:
        if (now := time.monotonic()) >= self._next_poll:
            if now - self._read_at > self._period_s / 2:
                self._read(now)
            # At the same moments for all jobs, so that the daemon wakes once for them.
            self._next_poll = (now // self._period_s + 1) * self._period_s
        return self._next_poll - now

    def close(self) -> None:
        try:
            self._read(time.monotonic(), is_last=True)
        finally:
            for each in filter(None, [self._cgroup, self._shared_kills]):
                each.close()

    def _read(self, now: float, *, is_last: bool = False) -> None:
        self._read_at, before, age_s = now, self._needed, now - self._began
        is_survey_due = now >= self._next_survey
        if is_survey_due:
            self._next_survey = now + min(0.9 * age_s, _LONGEST_SURVEY_PERIOD_S)
        if not self._cgroup and is_survey_due and age_s < _SETTLED_S:
            self._find_cgroup()
        period_s = _PERIOD_S
        if cgroup := self._cgroup:
            self._read_cgroup(cgroup, is_last=is_last)
            is_blind = cgroup.hides_peaks_above(self.peak)
            period_s = _BLIND_PERIOD_S if is_blind else _PERIOD_S
            if is_survey_due or (is_blind and not self._account.debt_s):
                self._survey()
        else:
            has_news = is_survey_due or self._has_node_killed(is_last=is_last)
            is_suspect = now >= self._next_suspicion and self._measurer.may_be_at_new_peak()
            if is_last or ((has_news or is_suspect) and not self._account.debt_s):
                with self._account.charging():
                    self._read_processes()
                if self._measurer.peak > self.peak + node.notable(self.peak):
                    self._grown_at = now
                elif is_suspect:  # the node's memory moved for another job, and will again
                    steady_s = min(now - self._grown_at, _STEADY_S)
                    self._next_suspicion = now + _SHARE_OF_STEADY * steady_s
            period_s = _BLIND_PERIOD_S if now - self._grown_at < _SETTLED_S else _PERIOD_S
        self._growth = max(0, self._needed - before)
        is_growing = self._growth > node.notable(before) or (cgroup and cgroup.is_caching)
        if is_growing or age_s < _YOUNG_S:
            period_s = _SHORT_PERIOD_S
            self._next_poll = min(self._next_poll, now + period_s)
        self._period_s, self.peak = period_s, max(self.peak, self._measurer.peak)
        self._sizes = MemorySizes(self._needed >> 10, self._measurer.processes.mapped >> 10)

    def _find_cgroup(self) -> None:
        if folders := folders_of_job(self._job.cgroup):
            # A cgroup that had been used before holds the peak and the kills of that time.
            is_new = self._job.cpu_time_at_start in (None, (0, 0))
            self._cgroup = CgroupMemory(folders, is_new=is_new)
            self.limit = self._cgroup.limit
            self.was_killed = is_new and self._cgroup.has_kills()

    def _read_cgroup(self, cgroup: CgroupMemory, *, is_last: bool) -> None:
        has_node_killed = self._has_node_killed(is_last=is_last)
        is_killed = has_node_killed and not self.was_killed and cgroup.has_kills()
        was_nearing_limit = cgroup.needed + self._growth > _NEAR_LIMIT * cgroup.limit
        if cgroup.read(was_killed=is_killed):
            self._needed, self.peak = cgroup.needed, max(self.peak, cgroup.recent_peak)
            was_at_limit = cgroup.recent_peak > _AT_LIMIT * cgroup.limit
            is_suspect = was_at_limit and cgroup.needed < cgroup.recent_peak / 2
        else:
            is_suspect = was_nearing_limit
        # The count of victims goes with its cgroup: the job's, or on version 1 a step's.
        if has_node_killed and is_suspect and not (is_killed or self.was_killed):
            is_killed, self.peak = True, max(self.peak, cgroup.limit)
        self.was_killed |= is_killed

    def _has_node_killed(self, *, is_last: bool) -> bool:
        """Anyone's process, since the last call."""
        before, self._node_kills = self._node_kills, node.kills(0.0 if is_last else _SHORT_PERIOD_S)
        return self._node_kills > before

    def _survey(self) -> None:
        """Only processes tell of mapped files that others read first, and of their own peaks."""
        with self._account.charging():
            pids = self._job.cgroup.pids()[-_MOST_SURVEYED:]
            self._measurer.glance(self._measurer.processes.statuses(pids))

    def _read_processes(self) -> None:
        found = self._measurer.processes
        statuses = found.statuses(self._job.cgroup.pids())
        self._measurer.measure(statuses, statuses)
        self._needed, self.is_estimate = self._measurer.needed, self._measurer.is_estimate
        if not self._shared_kills and found.largest:
            self._shared_kills = SharedKills(folders_of_process(found.largest), self._node_kills)
        if self._shared_kills:
            self._shared_kills.check(found.ended_bytes)
            self.was_killed |= self._shared_kills.is_proven
