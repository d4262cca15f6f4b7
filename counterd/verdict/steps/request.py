"""What the scheduler gave a job, beside what this record of it used."""

from dataclasses import replace

from counterd.store.allocation import ACCOUNTED, GPUS_WATCHED, allocation_of
from counterd.store.identity import IDENTITY
from counterd.store.reader import Job
from counterd.store.service import PART
from counterd.verdict import requests
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.step import Stage, Step
from counterd.verdict.use import saved_use

_MOST_UNWATCHED = 0.1


def add_request(measured: Measurements, judgement: Judgement) -> Judgement:
    job = measured.job
    if (allocation := allocation_of(job)) is None:
        return judgement
    outcome = requests.outcome_of(
        allocation.state, judgement.ended, judgement.exit_code, judgement.finished
    )
    if (accounted := job.fact(ACCOUNTED)) is not None:
        used = requests.accounted_use(allocation, accounted)
        return replace(
            judgement,
            request=requests.weighed(requests.Request(allocation, used, outcome, "sacct")),
            cpu_seconds=accounted.cpu_seconds,
            cpus_used=used.cpus,
            evidence=(),
            not_measured=(),
            measure_next=(),
        )
    allocation = allocation._replace(started_at=allocation.started_at or job.info.started_at)
    cpus_used, wait = judgement.cpus_used, judgement.time
    time_s = max(judgement.elapsed_s or 0.0, allocation.elapsed_s or 0.0)
    share = (judgement.elapsed_s or 0.0) / (time_s or 1)  # a node may join its job late
    gpus, touched_gpus = _gpus(job, judgement)
    if _unwatched_s(job, time_s) > _MOST_UNWATCHED * time_s:  # which is not idle time
        cpus_used = gpus = touched_gpus = None
    most_cpus = None
    if cpus_used is not None:
        held_back = 1 + (wait.cpu_wait or 0) / wait.running if wait.running else 1
        most_cpus = max(*saved_use(job).cpus, cpus_used * held_back)
    used = requests.Use(
        time_s,
        cpus_used and cpus_used * share,
        most_cpus,
        judgement.peak_memory,
        judgement.peak_memory,
        gpus and gpus / (time_s or 1),
        touched_gpus,
    )
    source: requests.Source = "daemon" if job.info.origin == "daemon" else "run"
    request, part = requests.Request(allocation, used, outcome, source), job.fact(PART)
    if (allocation.nodes or 1) == 1 and not (part and part.kind == "rank"):
        request = requests.weighed(request)
    cpus = allocation.share_of_node(judgement.cpus_allotted)
    return replace(judgement, request=request, cpus_allotted=cpus)


def _unwatched_s(job: Job, time_s: float) -> float:
    """Of the job's time, while no daemon ran."""
    if (identity := job.fact(IDENTITY)) is None:
        return 0.0
    before_s = time_s - (job.info.elapsed_s or 0.0) if identity.lacks_start else 0.0
    return before_s + sum(end - start for start, end in identity.gaps)


def _gpus(job: Job, judgement: Judgement) -> tuple[float | None, int | None]:
    """The seconds for which they were busy, and how many it touched."""
    devices = judgement.gpu.devices if judgement.gpu else []
    has_failed = any(note.source == "gpu" for note in job.notes)
    if not devices and (has_failed or not job.fact(GPUS_WATCHED)):
        return None, None
    if not all(device.is_the_jobs_own for device in devices):
        return None, len(devices)
    return sum(device.busy_s or 0.0 for device in devices), len(devices)


STEP = Step(Stage.EXPLAIN, add_request)
