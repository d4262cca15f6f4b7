"""The first judgement of a job, from accounting, timer samples and its CPUs' counters."""

from collections.abc import Iterator
from typing import get_args

from counterd.classifiers.core import limits
from counterd.classifiers.core.contention import Cause
from counterd.classifiers.core.diagnosis import GUESS, Diagnosis
from counterd.classifiers.core.evidence import Observation, TooFewSamples, TooShort, UnexplainedWait
from counterd.classifiers.core.sampling import LEAST_SAMPLES
from counterd.classifiers.core.tally import Tally
from counterd.collectors.stacks.names import readable
from counterd.store.facts import SCOPE, SOURCE, SWITCHES, TIMES
from counterd.store.queries.usage import has_cpu_wait
from counterd.store.reader import Job
from counterd.store.stacks import UNTIMED
from counterd.verdict.counters import Counters
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.parts import Hotspot, Phase, TimeShares, unknown_slowdown
from counterd.verdict.phases import Phases, Stretch
from counterd.verdict.statements import Experiment, Gap, NextStep, Unmeasured, UsualFor

MOST_HOTSPOTS, _MOST_IN_PHASE = 10, 3
_HARDLY_RUNS, _LONG_ENOUGH_S = 0.02, 1.0
_OWN_DELAYS_S = 0.08  # on a busy node, in starting the job and in seeing it end
_ERROR_OF_WAITS = 0.25  # the kernel books a wait for a CPU late, and forgets a thread's last one
_FOR_IMPORTS = {
    Observation.IPC_TELLS_NO_CAUSE: Experiment.MORE_EVENTS,
    Observation.ONLY_TIMES: Experiment.RECORD_IT,
    Observation.ONLY_STACKS: Experiment.RECORD_IT,
}


def judge_host(measured: Measurements) -> Judgement:
    job, counters, whole = measured.job, measured.counters, measured.whole
    info, time = job.info, whole.time
    phases = Phases(job, measured.windows, counters)
    wall_s = time.own + time.cpu_wait
    cpu_s = time.user_cpu_s + time.system_cpu_s if wall_s else counters.cpu_seconds
    if not (wall_s or counters.counts) and (times := job.fact(TIMES)):
        cpu_s = sum(times)
    diagnosis = phases.overall() if wall_s else _without_accounting(job, counters)
    if wall_s and diagnosis.label == "idle":
        diagnosis = _doubt_of_sleep(job, time) or diagnosis
    measured_s = wall_s or info.elapsed_s
    parts = time.user + time.system, time.cpu_wait, time.io, time.asleep
    return Judgement(
        name=info.name,
        path=str(job.path),
        label=diagnosis.label,
        confidence=round(diagnosis.confidence, 2),
        basis=diagnosis.basis,
        evidence=diagnosis.evidence,
        elapsed_s=info.elapsed_s,
        exit_code=info.exit_code,
        ended=info.ended,
        finished=info.finished,
        time=TimeShares(*(part / wall_s for part in parts)) if wall_s else TimeShares(),
        cpu_seconds=cpu_s,
        cpus_used=cpu_s / measured_s if cpu_s is not None and measured_s else None,
        cpus_allotted=info.cpus,
        peak_memory=info.peak_memory,
        memory_limit=info.memory_limit,
        hotspots=_hotspots(whole.samples, MOST_HOTSPOTS),
        phases=tuple(_phases(phases.stretches, diagnosis)) if info.elapsed_s else (),
        not_measured=(*counters.gaps(), *_gaps(job)),
        measure_next=(_next_step(diagnosis, time),),
        remarks=tuple(note for note in job.notes if note.state == "remark"),
        counts=counters.counts,
        metrics={name: metric.value for name, metric in counters.metrics.items()},
        metric_intervals=counters.metrics,
        interference=unknown_slowdown(list(get_args(Cause))),
        spinning_share=limits.waiting_share(time, whole.samples) if whole.samples.samples else None,
    )


def _next_step(diagnosis: Diagnosis, time: limits.Time) -> NextStep:
    lacking = [step for seen, step in _FOR_IMPORTS.items() if seen in diagnosis.evidence]
    if lacking and not time.own + time.cpu_wait:
        return lacking[0]
    is_scant = any(isinstance(each, TooFewSamples) and each.samples for each in diagnosis.evidence)
    if is_scant and time.user_cpu_s > _LONG_ENOUGH_S:  # so it was the budget that kept them few
        return Experiment.MORE_SAMPLES
    return UsualFor(diagnosis.label)


def _without_accounting(job: Job, counters: Counters) -> Diagnosis:
    """Other tools' files give counters, and at best the totals of CPU time."""
    counted, elapsed_s = counters.diagnosis(), job.info.elapsed_s
    user_s, system_s = job.fact(TIMES) or (counters.cpu_seconds, 0.0)
    found = None
    if elapsed_s and user_s is not None and job.fact(SCOPE) != "system":
        found = limits.judge_totals(elapsed_s, user_s, system_s, counted)
        if found and found.label == "idle" and user_s + system_s > _HARDLY_RUNS * elapsed_s:
            # A job that is mostly taken off its CPU, and seldom leaves it, waits for one.
            voluntary, forced = job.fact(SWITCHES) or (0, 0)
            found = None if forced > voluntary else found.at_most(GUESS)
    reason = Observation.NO_TELLING_COUNTS if counters.counts else Observation.NOTHING_RECORDED
    if job.has(SOURCE) and not counters.counts:
        reason = Observation.ONLY_STACKS if job.has(UNTIMED) else Observation.ONLY_TIMES
    return found or counted or Diagnosis("unknown", 0.0, "accounting", (reason,))


def _phases(stretches: list[Stretch], overall: Diagnosis) -> Iterator[Phase]:
    for window, own in stretches:
        found = overall if len(stretches) == 1 else own
        yield Phase(
            window.start_s,
            window.end_s,
            found.label,
            round(found.confidence, 2),
            _hotspots(window.samples, _MOST_IN_PHASE),
            ticks=(window.first_tick, window.stop_tick),
        )


def _doubt_of_sleep(job: Job, time: limits.Time) -> Diagnosis | None:
    """Sleep is what the other times leave over, so it also holds waits that were not measured."""
    running = (time.user + time.system) / time.own
    if running > _HARDLY_RUNS and not has_cpu_wait(job):
        return Diagnosis("unknown", 0.0, "accounting", (UnexplainedWait(running),))
    if time.asleep < _OWN_DELAYS_S:
        return Diagnosis("unknown", 0.0, "accounting", (TooShort(time.own),))
    if time.asleep < _ERROR_OF_WAITS * time.cpu_wait:
        return Diagnosis("unknown", 0.0, "accounting", (Observation.STARVED,))
    return None


def _hotspots(samples: Tally, most: int) -> tuple[Hotspot, ...]:
    if samples.samples < LEAST_SAMPLES:
        return ()
    return tuple(
        Hotspot(name and readable(name), library, time / samples.time["all"])
        for (library, name), time in samples.functions.most_common(most)
    )


def _gaps(job: Job) -> Iterator[Gap]:
    yield from (note for note in job.notes if note.state != "remark")
    if not job.info.finished:
        yield Unmeasured.END_OF_JOB
