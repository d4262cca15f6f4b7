"""Timer samples in short bursts, one job and a few CPUs at a time, under a cap for the node."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from sched import scheduler

from counterd.base.daemon.config import Config
from counterd.collectors.cgroup import running_on
from counterd.collectors.perf_event import Target
from counterd.recording.bursts import Burst, BurstPolicy
from counterd.recording.samples import SampleSource, why_no_samples
from counterd.service.code import JobCode
from counterd.service.job import LiveJob
from counterd.service.live import LiveStore
from counterd.service.waits import NodeLooks

BURST_S, BURST_SAMPLES = 0.25, 60
_SAVED_SHARE = 0.5
_SLOWEST_HZ, _FASTEST_HZ = 20, 500
_LEAST_USER_CPUS, _RING_BYTES = 0.02, 1 << 16
_MOST_THREADS_LOOKED_AT, _MOST_JOBS_WITH_CODE = 32, 8


class NodeSampler:
    def __init__(self, jobs: dict[str, LiveJob], store: LiveStore, timers: scheduler) -> None:
        self.is_enabled = False
        self._jobs, self._store, self._timers = jobs, store, timers
        self._policy = BurstPolicy[LiveJob](1.0, BURST_SAMPLES, _SAVED_SHARE)
        self._with_code: dict[SampleSource, None] = {}  # the latest last
        self._missed_code: set[SampleSource] = set()  # which cached code as unreadable
        self._looks = NodeLooks()
        self._next_look = 0.0
        self._is_on = False

    def configure(self, config: Config) -> None:
        self.config, self._code = config, JobCode(config)
        self._policy.cost_per_s = config.sampling_per_second
        self.is_enabled = config.sampling_mode != "off"

    def consider(self) -> None:
        """Look at a waiting job, and start a burst, if they are due."""
        if self._is_on or self._store.problem or not self.is_enabled:
            return
        now = time.monotonic()
        self._looks.consider(self._jobs.values(), self._code, now)
        burst = self._policy.next_burst(filter(_is_busy, self._jobs.values()), now)
        if burst and burst.due <= now:
            self._start(burst, now)
        elif burst and burst.is_saved_for and not now < self._next_look <= burst.due:
            self._next_look = burst.due
            self._timers.enterabs(burst.due, 0, self.consider)

    def trim(self) -> None:
        """Right after a tick: drop the decoded code of all but the latest jobs."""
        for source in list(self._with_code)[:-_MOST_JOBS_WITH_CODE]:
            source.forget_code()
            del self._with_code[source]
            self._missed_code.discard(source)

    def _start(self, burst: Burst[LiveJob], now: float) -> None:
        job, source = burst.job, burst.job.recording.find(SampleSource)
        assert source is not None
        if source in self._missed_code or source.reader is not self._code:
            source.forget_code()
            source.reader = self._code
            self._missed_code.discard(source)
        self._with_code[source] = self._with_code.pop(source, None)
        self._is_on, before = True, source.samples
        try:
            with self._targets(job) as (targets, cpus_used):
                hertz = min(max(BURST_SAMPLES / BURST_S / cpus_used, _SLOWEST_HZ), _FASTEST_HZ)
                source.watch(targets, [hertz], _RING_BYTES)
        except FileNotFoundError:
            pass  # the job has just ended
        except OSError as error:
            job.writer.note(source.name, *why_no_samples(error))
        finally:  # opening the events may take longer than the burst
            self._timers.enter(BURST_S, 0, self._stop, (burst, now, source, before))

    def _stop(
        self, burst: Burst[LiveJob], started_at: float, source: SampleSource, before: int
    ) -> None:
        self._is_on = False
        try:
            source.watch([])
        finally:
            burst.job.recording.read_soon()  # so that the samples go to their own tick
            taken = source.samples - before
            self._policy.settle(burst, started_at, taken, cost=taken)
            if problem := self._code.release():
                self._missed_code.add(source)
                text = f"what its own code waits on: {problem}"
                burst.job.writer.note(source.name, "denied", text)
        self.consider()

    @contextmanager
    def _targets(self, job: LiveJob) -> Iterator[tuple[list[Target], float]]:
        """Where to sample, and how many CPUs' worth of the job's time is expected there."""
        assert job.cgroup and job.usage
        most, cpus, tids = self.config.sampling_cpus, job.cpus, []
        cpus_used = job.usage.user_cpus
        if not job.cgroup.is_unified or len(cpus) > most:
            threads = job.cgroup.threads()
            threads = random.sample(threads, min(len(threads), _MOST_THREADS_LOOKED_AT))
            running = {tid: cpu for tid in threads if (cpu := running_on(tid)) is not None}
            anywhere = random.sample(cpus, min(len(cpus), most))
            cpus = list(dict.fromkeys([*running.values(), *anywhere]))[:most]
            cpus_used = min(cpus_used, len(cpus))
            # Children inherit these events, and threads that sleep now may be the ones that work.
            tids = list(dict.fromkeys([*running, *threads]))[: 2 * most]
        if job.cgroup.is_unified:
            with job.cgroup.targets(cpus) as targets:
                yield targets, cpus_used
        else:
            yield [Target(tid, cpu) for tid in tids for cpu in cpus], cpus_used


def _is_busy(job: LiveJob) -> bool:
    if job.usage is None or job.is_paused or job.usage.user_cpus <= _LEAST_USER_CPUS:
        return False
    return job.recording.find(SampleSource) is not None
