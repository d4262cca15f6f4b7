"""The label that hardware counters give, and which signals could still change it."""

import math
from collections.abc import Mapping

from counterd.classifiers.core import evidence
from counterd.classifiers.core.counter_evidence import main_figures
from counterd.classifiers.core.diagnosis import GUESS, INFERRED, LIKELY, MEASURED, Diagnosis
from counterd.classifiers.core.evidence import Evidence, Observation
from counterd.classifiers.core.labels import LABELS, Label
from counterd.classifiers.core.memory_level import memory_level
from counterd.classifiers.core.memory_model import USUAL_WIDTH, MemoryModel, shipped_model
from counterd.classifiers.core.metrics import Measured, Processor

Metrics = Mapping[str, float]

# The share of the pipeline from which each cause of stalls names the job. A cause's strength is
# its share over this.
_MEMORY, _FRONTEND, _BRANCH = 0.3, 0.3, 0.2
_NEGLIGIBLE_STALLS = _MEMORY / 2
_TIED = 0.9  # the second strength over the first
_NEAR_LIMIT, _NEAR_LIMITS_MARGIN = 0.75, 0.1  # two causes this strong make a slow job mixed
# Shares of the pipeline that do useful work.
_MOSTLY_RETIRING, _LITTLE_RETIRING, _RETIRING_OF_NO_MARGIN = 0.7, 0.4, 0.3
_USUAL_MEMORY_PART = 0.65  # of the back end's stalls
_MANY_L1_MISSES = 5.0  # in 1,000 instructions
_MISPREDICT_CYCLES, _ICACHE_MISS_CYCLES = 18, 6
_RESTART_PART = 0.5  # front-end stalls that follow mispredictions, over bad speculation
_IDLE_GHZ = 0.05  # cycles over the time on a CPU: no processor that works is as slow
_FEWEST_INSTRUCTIONS, _PLENTY_OF_INSTRUCTIONS = 3e6, 1e8

# Confidence, and the factors by which doubts lower it.
_AT_NO_MARGIN, _PER_MARGIN = 0.55, 0.8
_FROM_BRANCH_MISSES, _MOST_ADDED_BY_MODEL = 0.85, 0.25  # so the model is never confident
_UNKNOWN_WIDTH, _UNKNOWN_CACHE_LEVEL, _DOUBTFUL_COUNTS = 0.85, 0.9, 0.8

DECIDING = {label: row.deciding_signals for label, row in LABELS.items() if row.deciding_signals}
_SUSPECT = 0.7  # the strength from which a cause is the likely one


def classify_counters(
    measured: Measured,
    processor: Processor,
    instructions: float | None = None,
    model: MemoryModel | None = None,
) -> Diagnosis | None:
    """None if nothing was counted that bears on a label."""
    metrics, model = measured.metrics, model or shipped_model()
    figures = (*main_figures(metrics, processor), *measured.refused)
    if instructions is not None and instructions < _FEWEST_INSTRUCTIONS:
        too_few = evidence.TooFewInstructions(instructions)
        return Diagnosis("unknown", 0.0, "counters", (too_few, *figures))
    if not figures:
        return None
    if 0 < metrics.get("ghz", math.inf) < _IDLE_GHZ:
        return Diagnosis("idle", LIKELY, "counters", (Observation.HARDLY_ANY_CYCLES, *figures))
    label, margin = _choose(_strengths(metrics, processor, model), metrics, processor)
    if label == "unknown":
        reason = Observation.NO_CYCLES_OR_TOP_DOWN
        if "ipc" in metrics:
            reason = Observation.IPC_TELLS_NO_CAUSE
        if measured.refused:
            reason = Observation.TOO_MANY_IMPOSSIBLE_COUNTS
        return Diagnosis(label, 0.0, "counters", (reason, *figures))
    confidence, caveats = _weigh(label, metrics, processor, model)
    confidence = min(confidence, _AT_NO_MARGIN + _PER_MARGIN * margin)
    if processor.width is None and not metrics.keys() & {"backend_bound", "memory_bound"}:
        confidence = min(_UNKNOWN_WIDTH * confidence, INFERRED)
    if measured.refused or (instructions or _PLENTY_OF_INSTRUCTIONS) < _PLENTY_OF_INSTRUCTIONS:
        confidence *= _DOUBTFUL_COUNTS
    if label == "memory":
        label, why, is_inferred = memory_level(metrics, processor)
        if why is not None:
            caveats.append(why)
        if is_inferred:
            confidence = min(confidence, INFERRED)
    return Diagnosis(label, round(confidence, 2), "counters", (*figures, *caveats))


def _weigh(
    label: Label, metrics: Metrics, processor: Processor, model: MemoryModel
) -> tuple[float, list[Evidence]]:
    """The most confidence that this kind of evidence deserves, and what the reader should know."""
    if label == "branch":
        return MEASURED if "bad_speculation" in metrics else _FROM_BRANCH_MISSES, []
    if label == "frontend":
        is_measured = metrics.keys() & {"frontend_bound", "frontend_stall_share"}
        return MEASURED if is_measured else LIKELY, []
    room = model.room(metrics, processor.width) or 0.0
    if "memory_bound" in metrics or room < _NEGLIGIBLE_STALLS:
        return MEASURED, []
    share = model.share(metrics, processor.width)
    if share is None:
        return (INFERRED, []) if room < _MEMORY else (GUESS, [Observation.NO_CACHE_MISSES_COUNTED])
    most = GUESS + _MOST_ADDED_BY_MODEL * abs(2 * model.probability(share) - 1)
    caveats: list[Evidence] = [evidence.ModelledStalls(share)]
    if processor.guessed_cache_level:
        most *= _UNKNOWN_CACHE_LEVEL
        caveats.append(Observation.CACHE_LEVEL_GUESSED)
    return most, caveats


def _strengths(metrics: Metrics, processor: Processor, model: MemoryModel) -> dict[Label, float]:
    """Each cause of stalls that was measured, as a multiple of its threshold."""
    per_cycle = metrics.get("ipc", 0.0) / 1000
    strengths: dict[Label, float] = {}
    room = model.room(metrics, processor.width)
    if "memory_bound" in metrics:
        strengths["memory"] = metrics["memory_bound"] / _MEMORY
    elif (share := model.share(metrics, processor.width)) is not None:
        strengths["memory"] = share / model.threshold
    elif room is not None and metrics.keys() & {"backend_bound", "stall_share", "l1_mpki"}:
        # A job that hardly leaves L1 cannot be waiting for memory.
        usual = _USUAL_MEMORY_PART * min(
            metrics.get("l1_mpki", _MANY_L1_MISSES) / _MANY_L1_MISSES, 1.0
        )
        strengths["memory"] = usual * room / _MEMORY
    if "bad_speculation" in metrics:
        strengths["branch"] = metrics["bad_speculation"] / _BRANCH
    elif "branch_mpki" in metrics:
        strengths["branch"] = metrics["branch_mpki"] * per_cycle * _MISPREDICT_CYCLES / _BRANCH
    frontend = metrics.get("frontend_bound", metrics.get("frontend_stall_share"))
    if frontend is None and "icache_mpki" in metrics:
        frontend = metrics["icache_mpki"] * per_cycle * _ICACHE_MISS_CYCLES
    if frontend is not None:
        # After each wrong guess the front end starts again, which is the branch's fault.
        branch = strengths.get("branch", 0.0)
        restarts = _RESTART_PART * _BRANCH * branch if branch >= 1 else 0.0
        strengths["frontend"] = max(frontend - restarts, 0.0) / _FRONTEND
    return strengths


def _choose(
    strengths: dict[Label, float], metrics: Metrics, processor: Processor
) -> tuple[Label, float]:
    """The label, and by what margin it won."""
    ranked = sorted(strengths, key=strengths.__getitem__, reverse=True)
    first, second = [*map(strengths.__getitem__, ranked), 0.0, 0.0][:2]
    width = processor.width or USUAL_WIDTH
    retiring = metrics.get("retiring", metrics.get("ipc", 0.0) / width)
    if retiring >= _MOSTLY_RETIRING and (strengths or "retiring" in metrics):
        return "compute", retiring - _RETIRING_OF_NO_MARGIN
    if first >= 1:
        if second >= max(1.0, _TIED * first):
            return "mixed", 0.0
        return ranked[0], first - max(1.0, second)
    if "memory" not in strengths:
        return "unknown", 0.0
    if second > _NEAR_LIMIT and retiring < _LITTLE_RETIRING:
        return "mixed", _NEAR_LIMITS_MARGIN
    return "compute", 1 - first


def deciding_signals(metrics: Metrics, processor: Processor) -> tuple[str, ...]:
    """The signals that matter most now: those of the likely cause of stalls."""
    strengths = _strengths(metrics, processor, shipped_model())
    suspects = [label for label, strength in strengths.items() if strength > _SUSPECT]
    return DECIDING[max(suspects, key=strengths.__getitem__, default="compute")]
