"""The lives of the node's jobs: from a cgroup that fills to a record that is finished."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from sched import scheduler
from typing import NamedTuple

from counterd.base.words import duration
from counterd.collectors.cgroup import Cgroup, CpuTime, locate
from counterd.recording.loop import Recording
from counterd.service.discovery import Discovery
from counterd.service.exits import Exits
from counterd.service.job import BOOT, Instruments, LiveJob
from counterd.service.layouts import CgroupName
from counterd.service.live import LiveStore
from counterd.service.overlaps import note_neighbours
from counterd.store.identity import IDENTITY, JobIdentity
from counterd.store.reader import Job
from counterd.store.rows import JobInfo, ending_of

# A young job is also read at these ages, so that a short one has phases and all event groups.
_EARLY_TICKS_S = (0.4, 1.0, 2.0, 4.0, 7.0)
_SHORTEST_TICK_S = 0.3
_VERSION_1_LOOKS_S = (0.02, 0.1, 0.3, 1.0, 3.0)
# CPU time used before we came: worth a note, and more than one CPU is likely to have used.
_NOTABLE_US, _LATE_S = 200_000, 2.0
_SLURM_SETTLES_S = 0.05  # it narrows a job's CPUs just after it has made the cgroup
_EXIT_SETTLES_S = 0.02  # also bounds the cost of processes that end one after another
_OWNER_SETTLES_S, _VERSION_1_PERIOD_S = 0.05, 2.0
# How long a job without processes may yet get new ones, or its epilog.
_LINGER_S, _SCHEDULER_LINGER_S, _EPILOG_LINGER_S = 3.0, 10.0, 3600.0
# A hook that is out of time tells nothing, so the scheduler is asked, before it forgets the job.
_EPILOG_DOUBTS_S = (5.0, 20.0, 80.0, 240.0)
_MOST_ANNOUNCED = _MOST_UNSAVED_JOBS = 1000


class Announcement(NamedTuple):
    job: str
    uid: int | None
    details: dict[str, str]


class _Prolog(NamedTuple):
    told: Announcement
    at: float  # Unix time


class _Dormant(NamedTuple):
    """A cgroup that is not recorded now."""

    inode: int
    used: tuple[int, int] | None
    is_over: bool = False  # its epilog has run


class Tracker:
    """Jobs and cgroups go by their path within the hierarchy, which version 1 repeats."""

    def __init__(
        self,
        store: LiveStore,
        discovery: Discovery,
        instruments: Instruments,
        timers: scheduler,
        exits: Exits,
        finished: Callable[[str, JobIdentity], None],
    ) -> None:
        self.jobs: dict[str, LiveJob] = {}
        self.recordings: dict[Recording, None] = {}
        self.paused_until = 0.0
        self.after_early_tick: Callable[[], None] = lambda: None
        self.ask_scheduler: Callable[[str], None] = lambda _uuid: None
        self._store, self._discovery, self._instruments = store, discovery, instruments
        self._timers, self._exits, self._finished = timers, exits, finished
        self._found: dict[str, tuple[str, int, CgroupName]] = {}
        self._dormant: dict[str, _Dormant] = {}
        self._announced: dict[tuple[str, str], _Prolog] = {}
        self._watching_since = time.time()
        self._ends: dict[LiveJob, float] = {}
        self._interrupted: set[LiveJob] = set()
        self._unwatched: set[str] = set()
        self._has_scanned = False
        self._unsaved_jobs = 0

    def adopt(self, old: Job, identity: JobIdentity) -> LiveJob:
        """Take over a job that the daemon before us did not finish."""
        writer = self._store.file.resume_job(old)
        job = self.jobs[identity.cgroup] = LiveJob(writer, identity, self._instruments)
        job.ticks, job.recorded_s = len(old.tick_ends), max(old.tick_ends, default=0.0)
        self._interrupted.add(job)
        if identity.boot == BOOT:
            self._end_after(job, _LINGER_S)
        else:
            self.finish(job)
        return job

    def scan(self) -> None:
        before, self._found = self._found, {}
        for folder, (inode, match) in self._discovery.scan().items():
            place = locate(folder)[1]
            if place not in self._found or before.get(place, ("",))[0] == folder:
                self._found[place] = folder, inode, match
        for place in before.keys() - self._found.keys():
            self._dormant.pop(place, None)
            self._unwatched.discard(place)
            if job := self.jobs.get(place):
                self._detach(job, is_removed=True)
        for place, found in self._found.items():
            if found != before.get(place):
                if not self._discovery.watch_population(found[0]):
                    self._unwatched.add(place)
                if found[2].scheduler == "slurm" and "slurmstepd.scope/" in found[0]:
                    if self._has_scanned:  # its first process may be reported before we look
                        self._dormant[place] = _Dormant(found[1], (0, 0))
                    self._later(_SLURM_SETTLES_S, self.check, place, self._has_scanned)
                else:
                    self.check(place, self._has_scanned)
        self._has_scanned = True

    def check(self, place: str, is_new: bool = False) -> None:
        """Bring one cgroup's job in line with whether it has processes."""
        if place not in self._found:
            return
        folder, inode, match = self._found[place]
        job, dormant = self.jobs.get(place), self._dormant.get(place)
        if job and job.cgroup and job.inode != inode:
            self._detach(job, is_removed=True)
            job = self.jobs.get(place)
        if dormant is None or dormant.inode != inode:
            dormant = _Dormant(inode, (0, 0) if is_new else None)
        cgroup = Cgroup(folder)
        is_populated = cgroup.is_populated()
        if job and job.cgroup and is_populated:
            return
        with closing(CpuTime(cgroup)) as cpu_time:
            used = cpu_time.read()
        has_run = used and dormant.used and used != dormant.used
        if not (job and job.cgroup) and not dormant.is_over and (is_populated or has_run):
            job = self._attach(job, match, cgroup, inode, used, dormant.used)
        if job and job.cgroup and is_populated:
            self._dormant.pop(place, None)
            return
        if job and job.cgroup:
            self._detach(job, is_removed=False)
        self._dormant[place] = dormant._replace(used=used)
        if is_new and not cgroup.is_unified:  # version 1 reports no first process
            for delay_s in _VERSION_1_LOOKS_S:
                self._later(delay_s, self.check, place)

    def check_all(self, *, watched_too: bool) -> None:
        """Some cgroups fill or empty without the kernel telling us."""
        for place in list(self._found if watched_too else self._unwatched):
            self.check(place)

    def announce(self, scheduler: str, told: Announcement) -> None:
        """A prolog has run, mostly before the job's cgroup is there."""
        if job := self.find(scheduler, told):
            job.learn(*told)
            job.expects_epilog = True
            return
        for name in (told.details.get("sluid", told.job), told.job):
            self._announced[scheduler, name] = _Prolog(told, time.time())
        while len(self._announced) > _MOST_ANNOUNCED:
            del self._announced[next(iter(self._announced))]

    def end(
        self, scheduler: str, told: Announcement, exit_code: int | None, *, has_record: bool
    ) -> None:
        """An epilog has run. `has_record`: that of the job has been finished already."""
        for place in self._unwatched - self.jobs.keys():  # it may have run between two looks
            if self._found[place][2].job == told.job:
                self.check(place)
        prolog = self._announced.pop((scheduler, told.job), None)
        self._announced.pop((scheduler, told.details.get("sluid", "")), None)
        job = self.find(scheduler, told)
        if job is None and scheduler == "slurm" and not has_record:
            job = self._admit_unseen(told, prolog)
        if job:
            job.learn(*told)
            ended = job.writer.info.ended or ending_of(exit_code)  # out of memory stays
            job.writer.update(exit_code=exit_code, ended=ended)
            if job.identity.cgroup in self._found:
                self._dormant[job.identity.cgroup] = _Dormant(job.inode, None, is_over=True)
            self.finish(job)

    def find(self, scheduler: str, told: Announcement) -> LiveJob | None:
        names = told.job, told.details.get("sluid")
        jobs = (job for job in self.jobs.values() if job.identity.scheduler in (scheduler, None))
        return next((job for job in jobs if job.identity.job in names), None)

    def finish(self, job: LiveJob) -> None:
        self._release(job)
        self._ends.pop(job, None)
        del self.jobs[job.identity.cgroup]
        note_neighbours(job, self.jobs.values())
        job.identity.cpu_mask = f"{job.cpu_mask:x}" if job.cpu_mask else ""
        job.writer.set_fact(IDENTITY, job.identity)
        if job in self._interrupted:
            self._interrupted.remove(job)
            job.writer.note("daemon", "failed", "the end of the job: the daemon was not running")
        job.writer.update(elapsed_s=job.recorded_s, finished=True)
        self._unsaved_jobs = self._unsaved_jobs + 1 if self._store.problem else 0
        self._finished(job.writer.info.uuid, job.identity)

    def _attach(
        self,
        job: LiveJob | None,
        match: CgroupName,
        cgroup: Cgroup,
        inode: int,
        used: tuple[int, int] | None,
        since: tuple[int, int] | None,
    ) -> LiveJob | None:
        missed_us = used[0] - since[0] if used and since else 0
        is_late = since is None
        if job is None:
            if self._store.problem and self._unsaved_jobs > _MOST_UNSAVED_JOBS:
                return None
            least_age_s = missed_us / 1e6 / len(cgroup.cpus() or self._instruments.online)
            job = self._admit(match, cgroup, max(least_age_s, min(missed_us / 1e6, _LATE_S)))
            if is_late and (used is None or used[0] > _NOTABLE_US):
                job.identity.lacks_start = True
                job.writer.note("daemon", "failed", "the start of the job: it was already running")
            elif missed_us > _NOTABLE_US:
                text = f"counters for its first {duration(missed_us / 1e6)} of CPU time"
                job.writer.note("daemon", "failed", text)
        why = "the daemon was not running" if job in self._interrupted else ""
        self._interrupted.discard(job)
        self._ends.pop(job, None)
        job.set_paused(time.monotonic() < max(self.paused_until, job.identity.paused_until))
        job.attach(cgroup, inode, since, why)
        self.recordings[job.recording] = None
        if not cgroup.is_unified:
            self._await_exit(cgroup)
        # A launcher enters as root, and then becomes the job's user.
        if job.identity.uid is None and self._has_scanned:
            self._later(_OWNER_SETTLES_S, job.inspect)
        looks = len(_EARLY_TICKS_S) if is_late and not self._has_scanned else 1  # it is not young
        self._later(_EARLY_TICKS_S[0], self._look_early, job.identity.cgroup, cgroup, looks)
        return job

    def _admit(self, match: CgroupName, cgroup: Cgroup, age_s: float) -> LiveJob:
        host, started_at = os.uname().nodename, time.time() - age_s
        info = JobInfo(match.job, "daemon", host=host, started_at=started_at)
        identity = JobIdentity(match.scheduler, match.job, cgroup.place, match.uid, boot=BOOT)
        identity.origin = time.monotonic() - age_s
        job = LiveJob(self._store.file.add_job(info), identity, self._instruments)
        self.jobs[cgroup.place] = job
        if prolog := self._announced.pop((match.scheduler or "slurm", match.job), None):
            job.learn(*prolog.told)
            job.expects_epilog = True
        return job

    def _admit_unseen(self, told: Announcement, prolog: _Prolog | None) -> LiveJob:
        """Slurm ran nothing on this node, or a cgroup came and went before we got a CPU.

        The worker finds out when it began, and drops it if that was before `started_at`.
        """
        started_at = prolog.at if prolog else self._watching_since
        info = JobInfo(told.job, "daemon", host=os.uname().nodename, started_at=started_at)
        identity = JobIdentity("slurm", told.job, f"unseen {told.job}", boot=BOOT)
        identity.unseen = "missed" if prolog else "untouched"
        job = LiveJob(self._store.file.add_job(info), identity, self._instruments)
        self.jobs[identity.cgroup] = job
        if prolog:
            job.learn(*prolog.told)
            job.recorded_s = max(0.0, time.time() - started_at)
        return job

    def _look_early(self, place: str, cgroup: Cgroup, count: int) -> None:
        job = self.jobs.get(place)
        if job is None or job.cgroup is not cgroup:
            return
        delay_s = _VERSION_1_PERIOD_S
        if count <= len(_EARLY_TICKS_S):
            if not self._store.problem and job.age_s - job.recording.position[1] > _SHORTEST_TICK_S:
                job.recording.read_soon()
                job.recording.tick(time.monotonic())
                self._store.commit_if_due()
                self.after_early_tick()
            job.inspect(limits_too=count == 2)
        if count < len(_EARLY_TICKS_S):
            delay_s = _EARLY_TICKS_S[count] - _EARLY_TICKS_S[count - 1]
        elif cgroup.is_unified:
            return
        if not cgroup.is_unified:
            job.follow_members()
            self._check_and_await_exit(place)
        self._later(delay_s, self._look_early, place, cgroup, count + 1)

    def _check_and_await_exit(self, place: str) -> None:
        self.check(place)
        if (job := self.jobs.get(place)) and job.cgroup:
            self._await_exit(job.cgroup)

    def _await_exit(self, cgroup: Cgroup) -> None:
        """Else the time until our next look would count as the job's sleep."""
        if pids := cgroup.pids():  # the lowest is mostly the oldest, which ends last
            ended = partial(self._later, _EXIT_SETTLES_S, self._check_and_await_exit, cgroup.place)
            self._exits.watch(cgroup.place, min(pids), ended)

    def _detach(self, job: LiveJob, *, is_removed: bool) -> None:
        self._release(job)
        # Slurm removes an allocation's cgroup between its steps, and runs the epilog after that.
        if job.expects_epilog:
            self._end_after(job, _EPILOG_LINGER_S)
            for delay_s in _EPILOG_DOUBTS_S if job.identity.scheduler == "slurm" else ():
                self._later(delay_s, self._doubt_epilog, job, self._ends[job])
        elif job.identity.scheduler and "slurm" in job.identity.cgroup:
            self._end_after(job, _SCHEDULER_LINGER_S)
        elif is_removed:
            self.finish(job)
        else:
            self._end_after(job, _LINGER_S)

    def _doubt_epilog(self, job: LiveJob, end: float) -> None:
        if self._ends.get(job) == end:
            self.ask_scheduler(job.writer.info.uuid)

    def _release(self, job: LiveJob) -> None:
        job.detach()
        self.recordings.pop(job.recording, None)
        self._exits.forget(job.identity.cgroup)

    def _end_after(self, job: LiveJob, delay_s: float) -> None:
        self._ends[job] = time.monotonic() + delay_s
        self._later(min(delay_s, _SCHEDULER_LINGER_S), self.finish_overdue)

    def finish_overdue(self, now: float | None = None) -> None:
        now = now or time.monotonic()
        for job in [job for job, end in self._ends.items() if end <= now]:
            self.finish(job)

    def _later(self, delay_s: float, action: Callable[..., None], *arguments: object) -> None:
        self._timers.enter(delay_s, 0, action, arguments)
