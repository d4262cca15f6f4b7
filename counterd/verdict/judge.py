"""From a stored job to its verdict."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from counterd.base.words import percent
from counterd.classifiers.core import limits
from counterd.classifiers.core.advice import ADVICE, MEASURE_NEXT
from counterd.classifiers.core.finding import Finding
from counterd.classifiers.core.tally import Tally
from counterd.collectors.samples.symbols import demangle
from counterd.store.reader import Job, damaged
from counterd.store.writer import JobWriter
from counterd.verdict.counters import Counters
from counterd.verdict.gpu import with_gpu
from counterd.verdict.interference import add_interference
from counterd.verdict.judgement import Hotspot, Phase, TimeShares, Verdict
from counterd.verdict.phases import Phases, Stretch
from counterd.verdict.profile import profile_of
from counterd.verdict.resemblance import add_resemblance
from counterd.verdict.timeline import Window, join, read_windows
from counterd.verdict.use import use_over_time

# Raise this when a change to the rules should reach the verdicts that files carry.
RULES_VERSION = 1


def judge(job: Job) -> Verdict:
    """The whole verdict, with the parts that depend on this user's references and history."""
    return add_resemblance(job, _judge_alone(job))


def stored_verdict(job: Job) -> dict[str, Any]:
    """The verdict as plain data, without what it resembles. Quick for a file that carries it."""
    stored = job.facts.get("verdict")
    if stored and stored.get("rules") == RULES_VERSION:
        return {**stored, "path": str(job.path)}
    return _judge_alone(job).to_dict()


def store_verdict(writer: JobWriter) -> Verdict:
    """Keep the verdict in the job's file, and return it. It does not say what the job resembles."""
    job = writer.job()
    verdict = _judge_alone(job)
    writer.set_fact("verdict", {**verdict.to_dict(), "path": None, "rules": RULES_VERSION})
    writer.set_fact("use", use_over_time(job))
    return verdict


def _judge_alone(job: Job) -> Verdict:
    try:
        windows = read_windows(job) or [Window(0, 0, 0.0, job.info.elapsed_s or 0.0)]
        whole = join(windows)
        verdict = add_interference(job, with_gpu(job, _own_verdict(job, windows, whole)))
        return replace(verdict, profile=profile_of(job, whole, verdict))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # SQLite has no checksums and enforces no types, so damage can surface anywhere.
        raise damaged(job.path, error) from error


def _own_verdict(job: Job, windows: list[Window], whole: Window) -> Verdict:
    info, counters = job.info, Counters(job)
    phases, time = Phases(job, windows, counters), whole.time
    wall_s = time.own + time.cpu_wait
    cpu_s = time.user_cpu_s + time.system_cpu_s if wall_s else counters.cpu_seconds
    finding = phases.overall() if wall_s else _without_accounting(job, counters)
    measured_s = wall_s or info.elapsed_s
    parts = time.user + time.system, time.cpu_wait, time.io, time.asleep
    verdict = Verdict(
        name=info.name,
        path=str(job.path),
        label=finding.label,
        confidence=round(finding.confidence, 2),
        basis=finding.basis,
        evidence=finding.evidence,
        elapsed_s=info.elapsed_s,
        exit_code=info.exit_code,
        finished=info.finished,
        time=TimeShares(*(part / wall_s for part in parts)) if wall_s else TimeShares(),
        cpu_seconds=cpu_s,
        cpus_used=cpu_s / measured_s if cpu_s is not None and measured_s else None,
        cpus_allotted=info.cpus,
        peak_memory=info.peak_memory,
        memory_limit=info.memory_limit,
        hotspots=_hotspots(whole.samples, 10),
        phases=tuple(_phases(phases.stretches, finding)) if info.elapsed_s else (),
        not_measured=tuple(dict.fromkeys([*counters.not_measured, *_not_measured(job)])),
        remarks=tuple(note.text for note in job.notes if note.state == "remark"),
        counts=counters.counts,
        metrics={name: metric.value for name, metric in counters.metrics.items()},
        metric_intervals=counters.metrics,
    )
    return replace(
        verdict,
        advice=(*ADVICE.get(verdict.label, ()), *_advice_on_resources(verdict)),
        measure_next=(MEASURE_NEXT[verdict.label],) if verdict.label in MEASURE_NEXT else (),
    )


def _without_accounting(job: Job, counters: Counters) -> Finding:
    """Other tools' files give counters, and at best the totals of CPU time."""
    counted, times = counters.finding(), job.facts.get("times", {})
    elapsed_s, cpu_s = job.info.elapsed_s, counters.cpu_seconds
    user_s, system_s = times.get("user_s", cpu_s), times.get("system_s", 0.0)
    if elapsed_s and user_s is not None and job.facts.get("scope") != "system":
        time = limits.split_time(elapsed_s, user_s, system_s, 0, 0, 0, 0)
        found = limits.judge(time, Tally(), counted, None, 0)
        # Such a file cannot tell sleep from waiting for a CPU.
        if time.asleep > 0.8 * time.own and found.label == "idle":
            busy = percent(1 - time.asleep / time.own)
            reason = f"it ran for {busy} of the time; the file does not say what it waited for"
            return found._replace(confidence=min(found.confidence, 0.6), evidence=(reason,))
        if found.label == "kernel" or (counted and found.basis == "counters"):
            return found
    reason = "the file holds no hardware counts that tell what limits a job"
    return counted or Finding(
        "unknown", 0.0, "accounting", (reason if counters.counts else "nothing was recorded",)
    )


def _phases(stretches: list[Stretch], overall: Finding) -> Iterator[Phase]:
    for window, finding in stretches:
        label, confidence, *_ = overall if len(stretches) == 1 else finding
        ticks = window.first_tick, window.stop_tick
        hot = _hotspots(window.samples, 3)
        yield Phase(window.start_s, window.end_s, label, round(confidence, 2), hot, ticks)


def _hotspots(samples: Tally, most: int) -> tuple[Hotspot, ...]:
    return tuple(
        Hotspot(name and demangle(name), library, time / samples.time["all"])
        for (library, name), time in samples.functions.most_common(most)
    )


def _not_measured(job: Job) -> Iterator[str]:
    yield from (note.text for note in job.notes if note.state != "remark")
    if not job.info.finished:
        yield "the end of the job: it is still running, or its recording was cut short"


def _advice_on_resources(verdict: Verdict) -> Iterator[str]:
    used, allotted = verdict.cpus_used, verdict.cpus_allotted
    if used is not None and allotted and allotted >= 4 and verdict.time.running:
        wanted = used * (1 + (verdict.time.cpu_wait or 0) / verdict.time.running)
        if wanted < allotted / 2 and verdict.label not in ("idle", "unknown"):
            yield f"it kept {used:.1f} of {allotted:g} CPUs busy: use more, or ask for fewer"
    if verdict.peak_memory and verdict.peak_memory > 0.9 * (verdict.memory_limit or float("inf")):
        yield "its memory came within a tenth of the limit: ask for more before it is killed"
