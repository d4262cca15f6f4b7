"""Timer samples in short bursts, one job and a few CPUs at a time, under a cap for the node.

Half of the cap goes round the busy jobs. The other half is saved up for jobs that have too few
samples for a label yet, so that they get one within seconds.
"""

import math
import random
import time
from contextlib import ExitStack
from dataclasses import dataclass
from sched import scheduler
from weakref import WeakKeyDictionary

from counterd.collectors.cgroup import running_on
from counterd.collectors.perf_event import Target
from counterd.recording.samples import SampleSource, why_no_samples
from counterd.service.code import JobCode
from counterd.service.config import Config
from counterd.service.job import LiveJob, cgroup_targets
from counterd.service.live import LiveStore

BURST_S, BURST_SAMPLES = 0.25, 60
_FIRST_BURSTS, _MOST_FIRST_BURSTS, _FIRST_SAMPLES = 5, 12, 200
_SAVINGS_S = 3600
_SLOWEST_HZ, _FASTEST_HZ = 20, 500
_LEAST_USER_CPUS, _RING_BYTES = 0.02, 1 << 16
_MOST_LOOKED_AT, _MOST_KEPT_SOURCES = 32, 8


@dataclass
class _History:
    bursts: int = 0
    samples: int = 0
    last: float = 0.0
    source: SampleSource | None = None
    missed_code: bool = False  # and its source would remember that code as unreadable

    @property
    def due(self) -> float:
        """The first bursts are half a second apart, then a second, then two..."""
        wanted = _MOST_FIRST_BURSTS if self.samples < _FIRST_SAMPLES else _FIRST_BURSTS
        return self.last + min(2.0 ** (self.bursts - 2), 4) if self.bursts < wanted else math.inf


class Bursts:
    def __init__(self, jobs: dict[str, LiveJob], store: LiveStore, timers: scheduler) -> None:
        self.is_enabled = False
        self._jobs, self._store, self._timers = jobs, store, timers
        self._history = WeakKeyDictionary[LiveJob, _History]()
        self._saved, self._saved_at = math.inf, time.monotonic()
        self._next_round = self._next_look = 0.0
        self._is_on = False

    def configure(self, config: Config, *, has_pmu: bool) -> None:
        self.config, self.code = config, JobCode(config)
        self.is_enabled = {"on": True, "off": False, "auto": not has_pmu}[config.sampling_mode]

    def consider(self) -> None:
        """Start a burst if one is due."""
        now, half = time.monotonic(), self.config.sampling_per_second / 2
        if self._is_on or self._store.problem or not self.is_enabled:
            return
        self._saved = min(self._saved + half * (now - self._saved_at), half * _SAVINGS_S)
        self._saved_at = now
        busy = {
            job: self._history.get(job) or self._history.setdefault(job, _History())
            for job in self._jobs.values()
            if job.usage and job.usage.user_cpus > _LEAST_USER_CPUS and not job.is_paused
        }
        young = busy if self._saved >= BURST_SAMPLES else {}
        if due := [job for job, history in young.items() if history.due <= now]:
            self._start(min(due, key=lambda job: busy[job].bursts), is_saved_for=True)
        elif busy and now >= self._next_round:
            self._next_round = now + 0.99 * BURST_SAMPLES / half
            self._start(min(busy, key=lambda job: busy[job].last), is_saved_for=False)
        elif (soon := min((h.due for h in young.values()), default=math.inf)) < math.inf and not (
            now < self._next_look <= soon
        ):
            self._next_look = soon
            self._timers.enterabs(soon, 0, self.consider)

    def trim(self) -> None:
        """Right after a tick and a commit: drop the decoded code of all but the latest jobs."""
        holders = [(history, job) for job, history in self._history.items() if history.source]
        holders.sort(key=lambda pair: pair[0].last)
        for history, job in holders[:-_MOST_KEPT_SOURCES]:
            if history.source in job.recording.sources:
                del job.recording.sources[history.source]
                history.source.close(job.writer)
            history.source = None

    def _start(self, job: LiveJob, *, is_saved_for: bool) -> None:
        history = self._history[job]
        if history.missed_code and history.source:
            job.recording.sources.pop(history.source, None)
            history.missed_code = False
        if history.source not in job.recording.sources:
            if history.source:  # its successor numbers its sites after those that are stored
                self._store.commit()
            history.source = SampleSource(self.code)
            job.recording.sources[history.source] = math.inf
        source = history.source
        history.bursts, history.last = history.bursts + 1, time.monotonic()
        self._is_on = True
        self._timers.enter(BURST_S, 0, self._stop, (job, source, source.samples, is_saved_for))
        try:
            with ExitStack() as stack:
                targets, cpus_used = self._targets(job, stack)
                hertz = BURST_SAMPLES / BURST_S / cpus_used
                source.watch(
                    targets,
                    [min(max(hertz, _SLOWEST_HZ), _FASTEST_HZ)],
                    keep_all=True,
                    ring_bytes=_RING_BYTES,
                )
        except FileNotFoundError:
            pass  # the job has just ended
        except OSError as error:
            job.writer.note(source.name, *why_no_samples(error))

    def _stop(self, job: LiveJob, source: SampleSource, before: int, is_saved_for: bool) -> None:
        self._is_on = False
        try:
            source.watch([])
        finally:
            taken = source.samples - before
            self._history[job].samples += taken
            if is_saved_for:
                self._saved -= taken
            else:  # a job that has just become busier gives more than was planned
                excess = max(0, taken - BURST_SAMPLES)
                self._next_round += excess / (self.config.sampling_per_second / 2)
            if problem := self.code.release():
                self._history[job].missed_code = True
                job.writer.note(source.name, "denied", f"what its own code waits on: {problem}")
        self.consider()

    def _targets(self, job: LiveJob, stack: ExitStack) -> tuple[list[Target], float]:
        """Where to sample, and how many CPUs' worth of the job's time is expected there."""
        assert job.cgroup and job.usage
        most, cpus_used = self.config.sampling_cpus, job.usage.user_cpus
        if job.cgroup.is_unified and len(job.cpus) <= most:
            return cgroup_targets(job.cgroup, job.cpus, stack), cpus_used
        threads = job.cgroup.threads()
        threads = random.sample(threads, min(len(threads), _MOST_LOOKED_AT))
        running = {tid: cpu for tid in threads if (cpu := running_on(tid)) is not None}
        anywhere = random.sample(job.cpus, min(len(job.cpus), most))
        cpus = list(dict.fromkeys([*running.values(), *anywhere]))[:most]
        cpus_used = min(cpus_used, len(cpus))
        if job.cgroup.is_unified:
            return cgroup_targets(job.cgroup, cpus, stack), cpus_used
        # Children inherit these events, and threads that sleep now may be the ones that work.
        tids = list(dict.fromkeys([*running, *threads]))[: 2 * most]
        return [Target(tid, cpu) for tid in tids for cpu in cpus], cpus_used
