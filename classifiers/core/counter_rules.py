"""The label that hardware counters give, and which signals could still change it."""

from collections.abc import Mapping

from counterd.classifiers.core.counter_evidence import describe
from counterd.classifiers.core.finding import Finding, Label
from counterd.classifiers.core.memory_model import USUAL_WIDTH, MemoryModel, shipped_model
from counterd.classifiers.core.metrics import Measured, Processor

Metrics = Mapping[str, float]

# The share of the pipeline from which each cause of stalls names the job.
_MEMORY, _FRONTEND, _BRANCH = 0.3, 0.3, 0.2
_TIED = 0.9
_USUAL_MEMORY_PART = 0.65  # of the back end's stalls
_MISPREDICT_CYCLES, _ICACHE_MISS_CYCLES = 18, 6
_FEWEST_INSTRUCTIONS, _PLENTY_OF_INSTRUCTIONS = 3e6, 1e8
# Lines from memory in 1,000 cycles of one core. Misses that wait for each other cannot pass the
# first; dependent loads with the most overlap that cores allow stay under the second.
_SERIAL_LINES, _STREAM_LINES = 6, 45
_NEGLIGIBLE_PKI = 0.3
_TOP_DOWN = (
    *("slots", "retiring_slots", "frontend_slots", "bad_speculation_slots", "backend_slots"),
    *("issued_slots", "ops_retired", "frontend_stalls"),
)


def classify_counters(
    measured: Measured,
    processor: Processor,
    instructions: float | None = None,
    model: MemoryModel | None = None,
) -> Finding | None:
    """None if nothing was counted that bears on a label."""
    metrics, model = measured.metrics, model or shipped_model()
    evidence = [*describe(metrics, processor), *measured.refused]
    if instructions is not None and instructions < _FEWEST_INSTRUCTIONS:
        reason = f"only {instructions:,.0f} instructions were counted, too few to judge"
        return Finding("unknown", 0.0, "counters", (reason, *evidence))
    if not evidence:
        return None
    label, margin = _choose(_strengths(metrics, processor, model), metrics, processor)
    if label == "unknown":
        reason = "a label needs cycles and instructions, or top-down shares, and has neither"
        if measured.refused:
            reason = "some counts are impossible, and the rest do not give a label"
        return Finding(label, 0.0, "counters", (reason, *evidence))
    confidence, caveats = _weigh(label, metrics, processor, model)
    confidence = min(confidence, 0.55 + 0.8 * margin)
    if processor.width is None and not metrics.keys() & {"backend_bound", "memory_bound"}:
        confidence = min(0.85 * confidence, 0.75)
    if measured.refused or (instructions or _PLENTY_OF_INSTRUCTIONS) < _PLENTY_OF_INSTRUCTIONS:
        confidence *= 0.8
    if label == "memory":
        label, why, sure = _memory_level(metrics, processor)
        caveats += [why] if why else []
        confidence = confidence if sure else min(confidence, 0.75)
    return Finding(label, round(confidence, 2), "counters", (*evidence, *caveats))


def _weigh(
    label: Label, metrics: Metrics, processor: Processor, model: MemoryModel
) -> tuple[float, list[str]]:
    """The most confidence that this kind of evidence deserves, and what the reader should know."""
    if label == "branch":
        return 0.95 if "bad_speculation" in metrics else 0.85, []
    if label == "frontend":
        return 0.95 if metrics.keys() & {"frontend_bound", "frontend_stall_share"} else 0.6, []
    room = model.room(metrics, processor.width) or 0.0
    if "memory_bound" in metrics or room < _MEMORY / 2:
        return 0.95, []
    share = model.share(metrics, processor.width)
    if share is None:
        caveat = "no cache misses were counted, so the part of the stalls due to memory is a guess"
        return (0.75, []) if room < _MEMORY else (0.5, [caveat])
    most = 0.5 + 0.33 * abs(2 * model.probability(share) - 1)
    caveats = [f"by the fitted model, about {share:.0%} of the pipeline waits for memory"]
    if processor.guessed_cache_level:
        most *= 0.9
        caveats.append("the processor is not known: cache-misses may be L2 or last-level misses")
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
    elif room is not None:
        # A job that hardly leaves L1 cannot be waiting for memory.
        usual = _USUAL_MEMORY_PART * min(metrics.get("l1_mpki", 5.0) / 5, 1.0)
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
        restarts = 0.5 * _BRANCH * strengths.get("branch", 0) * (strengths.get("branch", 0) >= 1)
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
    if "memory" not in strengths and first < 1 and retiring < 0.7:
        return "unknown", 0.0
    if first >= 1 and retiring < 0.7:
        if second >= max(1.0, _TIED * first):
            return "mixed", 0.0
        return ranked[0], first - max(1.0, second)
    if retiring >= 0.7:
        return "compute", retiring - 0.3
    if second > 0.75 and retiring < 0.4:
        return "mixed", 0.1
    return "compute", 1 - first


def _memory_level(metrics: Metrics, processor: Processor) -> tuple[Label, str, bool]:
    """Which part of the memory system, why, and whether that was measured or only inferred."""
    for name, title in (("mcdram_gb_s", "MCDRAM"), ("dram_gb_s", "DRAM")):
        if metrics.get(name, 0.0) > 0.6 * processor.peaks.get(name, float("inf")):
            return "memory-bandwidth", f"{title} is near the most that it can deliver", True
    if _stays_in_cache(metrics):
        return "cache", "few of the loads that wait go beyond the last-level cache", True
    if "mem_bandwidth" in metrics or "mem_latency" in metrics:
        streaming = metrics.get("mem_bandwidth", 0.0) > metrics.get("mem_latency", 0.0)
        return "memory-bandwidth" if streaming else "memory-latency", "", True
    fills = metrics.get("llc_fills_pki", metrics.get("socket_lines_pki"))
    if fills is not None and metrics.get("llc_fills_pki") and "llc_mpki" in metrics:
        waited = min(metrics["llc_mpki"] / metrics["llc_fills_pki"], 1.0)
        why = f"loads waited for {waited:.0%} of the lines from memory; the rest were prefetched"
        if waited > 0.5:
            return "memory-latency", why, True
        if waited < 0.25 and fills * metrics.get("ipc", 0.0) > _SERIAL_LINES:
            return "memory-bandwidth", why, True
    if fills is None or "ipc" not in metrics or processor.guessed_cache_level:
        return "memory", "", True
    lines = fills * metrics["ipc"]
    why = f"a core moves {lines * 0.064:.2g} bytes a cycle from memory"
    if lines > _STREAM_LINES:
        return "memory-bandwidth", f"{why}, as only streaming does", False
    # Where the peak is known and far away, even many misses at once are a matter of latency.
    if lines < _SERIAL_LINES or metrics.keys() & processor.peaks.keys() - {"ipc", "ghz"}:
        return "memory-latency", f"{why}, too few to fill the bus", False
    return "memory", "", True


def _stays_in_cache(metrics: Metrics) -> bool:
    if "llc_fills_pki" in metrics:
        return metrics["llc_fills_pki"] < _NEGLIGIBLE_PKI
    if "llc_mpki" in metrics:  # few loads may wait while the prefetchers fill the bus
        return metrics["llc_mpki"] < _NEGLIGIBLE_PKI / 10
    # L1-bound is left out: it also holds full fill buffers, which streaming from memory causes.
    in_caches = metrics.get("l2_bound", 0.0) + metrics.get("l3_bound", 0.0)
    return in_caches > max(2 * metrics.get("dram_bound", 0.0), metrics.get("memory_bound", 1) / 2)


def relevance(metrics: Metrics, processor: Processor) -> dict[str, float]:
    """How much each signal matters now, where 1 is the least. It follows the stalls downwards."""
    model = shipped_model()
    strengths = _strengths(metrics, processor, model)
    weights = dict.fromkeys(_TOP_DOWN, 4.0)
    room = model.room(metrics, processor.width)
    if room is None or room > 0.6 * _MEMORY:
        weights |= dict.fromkeys(("memory_stalls", "execution_stalls", "llc_fills"), 4.0)
    if strengths.get("memory", 0.0) > 0.7:
        weights |= dict.fromkeys(("llc_misses", "llc_miss_stalls", "l2_misses", "l2_fills"), 4.0)
        weights |= dict.fromkeys(("l1_misses", "dtlb_misses"), 1.5)
    if strengths.get("branch", 0.0) > 0.7:
        weights["branch_misses"] = 3.0
    if strengths.get("frontend", 0.0) > 0.7:
        weights |= dict.fromkeys(("icache_misses", "itlb_misses"), 3.0)
    if max(strengths.values(), default=1.0) < 1:
        weights |= dict.fromkeys(("flops", "vector_ops"), 2.0)
    return weights
