"""Where the accounting is known to lack CPU time, all that rests on it is in doubt."""

from dataclasses import replace

from counterd.classifiers.core.diagnosis import GUESS
from counterd.classifiers.core.evidence import Observation
from counterd.classifiers.core.labels import Label
from counterd.store.facts import CPU_TIME_IS_PARTIAL
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.statements import UsualFor
from counterd.verdict.step import Stage, Step

# task-clock also runs while a hypervisor has the CPU, so it may be somewhat ahead.
_CONTRADICTING_RATIO, _CONTRADICTING_S = 1.5, 0.2


def doubt_contradicted(measured: Measurements, judgement: Judgement) -> Judgement:
    time, counted_s = measured.whole.time, measured.counters.cpu_seconds or 0.0
    ready_s = time.user_cpu_s + time.system_cpu_s + time.cpu_wait
    is_contradicted = time.own and counted_s > _CONTRADICTING_RATIO * ready_s + _CONTRADICTING_S
    if not (is_contradicted or measured.job.has(CPU_TIME_IS_PARTIAL)):
        return judgement

    def doubted(label: Label, confidence: float) -> tuple[Label, float]:
        """What looks like sleep may be the missing work."""
        return ("unknown", 0.0) if label == "idle" else (label, min(confidence, GUESS))

    label, confidence = doubted(judgement.label, judgement.confidence)
    found = (doubted(phase.label, phase.confidence) for phase in judgement.phases)
    return replace(
        judgement,
        label=label,
        confidence=confidence,
        evidence=(
            Observation.CPU_TIME_MISSING,
            *(() if label == "unknown" else judgement.evidence),
        ),
        phases=tuple(
            phase._replace(label=own, confidence=sure)
            for phase, (own, sure) in zip(judgement.phases, found, strict=True)
        ),
        measure_next=(UsualFor(label),),
    )


STEP = Step(Stage.MEASURE, doubt_contradicted)
