"""Name the file system that a job waited for, and doubt `io` where the cause was not seen."""

from collections import Counter
from dataclasses import replace

from counterd.classifiers.core.diagnosis import GUESS, INFERRED
from counterd.classifiers.core.evidence import FileSystemWaits, Observation
from counterd.store.blocked import BLOCKED, Blocked
from counterd.store.queries.usage import moved_bytes
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.parts import Wait
from counterd.verdict.step import Stage, Step

_WORTH_TELLING = 0.2  # of the job's own time, and of its blocked time
_MAJORITY = 0.5


def explain_blocked_time(measured: Measurements, judgement: Judgement) -> Judgement:
    blocked, time = measured.job.fact(BLOCKED), measured.whole.time
    if blocked is None or time.io - time.streaming <= _WORTH_TELLING * time.own:
        return judgement
    seconds = Counter(blocked.seen_s) + Counter(blocked.inferred_s)
    total_s = sum(seconds.values())
    reasons: list[FileSystemWaits | Observation] = [
        _waits_for(kind, blocked, measured)
        for kind, each_s in seconds.most_common()
        if kind not in ("storage", "unknown") and each_s > _WORTH_TELLING * total_s
    ]
    most = 1.0
    if seconds["unknown"] > _MAJORITY * total_s:
        most = GUESS
        reasons.append(Observation.BLOCKED_ON_UNKNOWN)
    elif seconds["unknown"] + sum(blocked.inferred_s.values()) > _MAJORITY * total_s:
        most = INFERRED
    return replace(
        judgement,
        confidence=min(judgement.confidence, most if judgement.label == "io" else 1.0),
        waits=_only_wait(seconds, (time.io - time.streaming) / time.own),
        evidence=(*judgement.evidence, *reasons),
        phases=tuple(
            phase._replace(confidence=min(phase.confidence, most)) if phase.label == "io" else phase
            for phase in judgement.phases
        ),
    )


def _only_wait(seconds: Counter[str], share: float) -> tuple[Wait, ...]:
    """For a job whose waits nobody could look into."""
    total_s = sum(seconds.values())
    return tuple(
        Wait("file", None, share * each_s / total_s, None if kind == "storage" else kind)
        for kind, each_s in seconds.most_common()
        if kind != "unknown" and each_s > _WORTH_TELLING * total_s
    )


def _waits_for(kind: str, blocked: Blocked, measured: Measurements) -> FileSystemWaits:
    is_inferred = blocked.inferred_s.get(kind, 0.0) > blocked.seen_s.get(kind, 0.0)
    if kind == "NFS":  # its own bytes, where they are known, are those of storage
        return FileSystemWaits(kind, is_inferred, node_bytes=blocked.node_nfs_bytes)
    # These two need not count what they transfer as traffic with storage.
    return FileSystemWaits(kind, is_inferred, moved_bytes=moved_bytes(measured.job))


STEP = Step(Stage.MEASURE, explain_blocked_time)
