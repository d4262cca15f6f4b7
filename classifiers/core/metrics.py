"""Metrics, which are ratios of signals. Impossible values are refused here, with the reason."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from counterd.classifiers.core import evidence
from counterd.classifiers.core.evidence import MemoryKind, Refusal
from counterd.classifiers.core.signals import OFF_CORE, name_key

LEVEL_ONE = ("retiring", "frontend_bound", "bad_speculation", "backend_bound")
SHARE_SLOTS = {
    "retiring": "retiring_slots",
    "frontend_bound": "frontend_slots",
    "bad_speculation": "bad_speculation_slots",
    "backend_bound": "backend_slots",
    "smt_contention": "sibling_slots",
    "memory_bound": "memory_slots",
}
WHOLE_PIPELINE = (*LEVEL_ONE, "smt_contention")
SHARES = (
    *WHOLE_PIPELINE,
    *("memory_bound", "l2_bound", "l3_bound", "dram_bound"),
    *("mem_bandwidth", "mem_latency"),
)
BANDWIDTHS: dict[str, MemoryKind] = {"mcdram_gb_s": "MCDRAM", "dram_gb_s": "DRAM"}
LINE_BYTES = 64


class _Ratio(NamedTuple):
    above: str
    below: str
    factor: float
    most: float  # more is impossible


_RATIOS = {
    "l1_mpki": _Ratio("l1_misses", "instructions", 1000, 4000),
    "l2_mpki": _Ratio("l2_misses", "instructions", 1000, 4000),
    "l2_fills_pki": _Ratio("l2_fills", "instructions", 1000, 16000),
    "llc_mpki": _Ratio("llc_misses", "instructions", 1000, 4000),
    "llc_fills_pki": _Ratio("llc_fills", "instructions", 1000, 16000),
    "icache_mpki": _Ratio("icache_misses", "instructions", 1000, 2000),
    "dtlb_mpki": _Ratio("dtlb_misses", "instructions", 1000, 4000),
    "itlb_mpki": _Ratio("itlb_misses", "instructions", 1000, 2000),
    "branch_mpki": _Ratio("branch_misses", "instructions", 1000, 1000),
    "branch_miss_share": _Ratio("branch_misses", "branches", 1, 1),
    "branch_share": _Ratio("branches", "instructions", 1, 1.2),
    "load_share": _Ratio("loads", "instructions", 1, 16),
    "store_share": _Ratio("stores", "instructions", 1, 16),
    "stall_share": _Ratio("execution_stalls", "cycles", 1, 1.5),
    "frontend_stall_share": _Ratio("frontend_stalls", "cycles", 1, 1.1),
    "memory_stall_share": _Ratio("memory_stalls", "cycles", 1, 1.5),
    "dram_bound": _Ratio("llc_miss_stalls", "cycles", 1, 1.1),
    "gflops": _Ratio("flops", "seconds", 1e-9, 1e6),
    "double_gflops": _Ratio("double_flops", "seconds", 1e-9, 1e6),
    "single_gflops": _Ratio("single_flops", "seconds", 1e-9, 1e6),
    "fill_gb_s": _Ratio("llc_fills", "seconds", 64e-9, 1e4),
    "dram_gb_s": _Ratio("dram_bytes", "seconds", 1e-9, 1e4),
    "mcdram_gb_s": _Ratio("mcdram_bytes", "seconds", 1e-9, 1e3),
    "package_watts": _Ratio("package_joules", "seconds", 1, 1e4),
    "dram_watts": _Ratio("dram_joules", "seconds", 1, 1e4),
    "ghz": _Ratio("cycles", "cpu_seconds", 1e-9, 8),
}
# A tool's share of misses, the count that it is a share of, and the signal that the two give.
_MISS_SHARES = {
    f"{kind}_miss_rate": (f"{kind}_loads", f"{kind}_misses") for kind in ("llc", "dtlb", "itlb")
}
READY_RATES = ("double_gflops", "single_gflops", "dram_gb_s", "package_watts", "dram_watts")
# Any real program has some of these. A code that the PMU does not know opens and reads 0.
_NEVER_ZERO = ("branches", "branch_misses", "loads", "l1_misses", "l2_fills", "llc_fills")
_ENOUGH_FOR_ZERO = 1e8
_PEAKS = {"ipc": 12.0, "ghz": 6.5}
# Shares from different turns need not add up exactly. Lower levels come from subtractions, and
# stray further.
_SLACK, _LOWER_LEVEL_SLACK = 0.1, 0.3
_LEAST_TOTAL, _MOST_TOTAL = 0.4, 1.3
_INFLATED = 2  # times the cycles that fit in the time
_BUSY_CYCLES_PER_S = 0.5e9
_SYNONYMS = {
    "fe_bound": "frontend_bound",
    "front_end": "frontend_bound",
    "be_bound": "backend_bound",
    "back_end": "backend_bound",
    "bad_spec": "bad_speculation",
    "speculation": "bad_speculation",
    "be_bound_memory": "memory_bound",
    "backend_bound_memory": "memory_bound",
    "backend_bound_by_memory": "memory_bound",
    "ext_mem_bound": "dram_bound",
    "mem_bound": "memory_bound",
    "llcmpki": "llc_mpki",
    "l1mpki": "l1_mpki",
    "l2mpki": "l2_mpki",
    "dtlbmpki": "dtlb_mpki",
}


class Processor(NamedTuple):
    """`width`, the instructions decoded in a cycle, is None if the processor is not known."""

    width: int | None = None
    peaks: Mapping[str, float] = MappingProxyType({})
    guessed_cache_level: bool = False


class Measured(NamedTuple):
    metrics: dict[str, float]
    refused: list[Refusal]


def ready_metric(name: str) -> str | None:
    """The metric that a tool worked out already, as in `Backend_Bound.Memory_Bound` or `ipc`."""
    node = name.strip().rstrip("/").rpartition("/")[2].rpartition(".")[2]
    key = name_key(node).removeprefix("tma_")
    key = _SYNONYMS.get(key, key)
    known = key in (*SHARES, *READY_RATES, *_MISS_SHARES, "ipc") or (
        key.endswith("pki") and key in _RATIOS
    )
    return key if known else None


def compute_metrics(
    signals: Mapping[str, float], processor: Processor, ready: Mapping[str, float] | None = None
) -> Measured:
    """`signals` may hold `seconds` and `cpus` too. `ready` metrics fill in what they lack."""
    refused: list[Refusal] = []
    usable = _usable_signals(signals, processor, refused)
    metrics = dict(ready or {})
    for name, (accesses, misses) in _MISS_SHARES.items():
        if (share := metrics.pop(name, None)) is not None and accesses in usable:
            usable.setdefault(misses, share * usable[accesses])
    cycles, instructions = usable.get("cycles"), usable.get("instructions")
    if cycles and instructions:
        metrics["ipc"] = instructions / cycles
    for name, (above, below, factor, _) in _RATIOS.items():
        if above in usable and usable.get(below):
            metrics[name] = factor * usable[above] / usable[below]
    scalar, vector = usable.get("scalar_ops"), usable.get("vector_ops")
    if scalar is not None and vector is not None and scalar + vector:
        metrics["vector_share"] = vector / (scalar + vector)
    if "gflops" not in metrics and {"single_gflops", "double_gflops"} <= metrics.keys():
        metrics["gflops"] = metrics["single_gflops"] + metrics["double_gflops"]
    metrics |= _top_down(usable)
    _settle_shares(metrics, refused)
    for name, value in list(metrics.items()):
        most = _RATIOS[name].most if name in _RATIOS else _peak(processor, "ipc")
        if not 0 <= value <= most:
            refused.append(evidence.ImpossibleMetric(name, metrics.pop(name)))
    _split_backend(metrics)
    _add_socket_traffic(metrics, usable, processor, refused)
    return Measured(metrics, refused)


def _peak(processor: Processor, name: str) -> float:
    return processor.peaks.get(name, _PEAKS[name])


def _usable_signals(
    signals: Mapping[str, float], processor: Processor, refused: list[Refusal]
) -> dict[str, float]:
    usable = dict(signals)
    cycles, instructions = usable.get("cycles"), usable.get("instructions")
    if cycles is None or instructions is None or cycles + instructions <= 0:
        return usable
    if not 0 < instructions <= _peak(processor, "ipc") * cycles:
        refused.append(evidence.ImpossibleIpc(instructions, cycles))
        return {name: usable[name] for name in usable.keys() & {*OFF_CORE, "seconds"}}
    return usable


def dead_signals(signals: Mapping[str, float]) -> set[str]:
    """Of a whole job's signals, those that read 0 only because their counter did not work."""
    if signals.get("instructions", 0) < _ENOUGH_FOR_ZERO:
        return set()
    dead = {name for name in _NEVER_ZERO if signals.get(name) == 0}
    if 0 in (signals.get("retiring_slots"), signals.get("ops_speculated")):
        dead.add("slots")
    return dead


def _top_down(signals: Mapping[str, float]) -> dict[str, float]:
    slots = signals.get("slots")
    if not slots:
        return {}
    shares = {
        share: signals[name] / slots for share, name in SHARE_SLOTS.items() if name in signals
    }
    if signals.get("ops_speculated") and {"issued_slots", "ops_retired"} <= signals.keys():
        useful = signals["ops_retired"] / signals["ops_speculated"]
        shares["retiring"] = useful * signals["issued_slots"] / slots
    return shares


def pipeline_shares(signals: Mapping[str, float]) -> dict[str, float]:
    """The top-down shares as they come, however impossible."""
    shares = _top_down(signals)
    return shares | _remainder(shares)


def _remainder(shares: Mapping[str, float]) -> dict[str, float]:
    missing = [name for name in LEVEL_ONE if name not in shares]
    total = sum(shares.get(name, 0.0) for name in WHOLE_PIPELINE)
    return {missing[0]: 1 - total} if len(missing) == 1 else {}


def _settle_shares(metrics: dict[str, float], refused: list[Refusal]) -> None:
    """Check the top-down shares, and give the last of level 1 what the others leave."""
    missing = [name for name in LEVEL_ONE if name not in metrics]
    total = sum(metrics.get(name, 0.0) for name in WHOLE_PIPELINE)
    wild = next((name for name in SHARES if name in metrics and _strays(name, metrics[name])), None)
    if wild or total > _MOST_TOTAL or (not missing and total < _LEAST_TOTAL):
        refused.append(evidence.ImpossibleShares(wild, metrics[wild] if wild else total))
        for name in SHARES:
            metrics.pop(name, None)
        return
    metrics |= _remainder(metrics)
    for name in metrics.keys() & SHARES:
        metrics[name] = min(max(metrics[name], 0.0), 1.0)


def _strays(name: str, share: float) -> bool:
    slack = _SLACK if name in WHOLE_PIPELINE else _LOWER_LEVEL_SLACK
    return share < -slack or share > 1 + slack


def _split_backend(metrics: dict[str, float]) -> None:
    if "memory_bound" in metrics or "memory_stall_share" not in metrics:
        return
    backend, waiting = metrics.get("backend_bound"), metrics["memory_stall_share"]
    if backend is not None and metrics.get("stall_share"):
        metrics["memory_bound"] = backend * min(waiting / metrics["stall_share"], 1.0)
    else:
        metrics["memory_bound"] = min(waiting, 1.0 if backend is None else backend)


def _add_socket_traffic(
    metrics: dict[str, float], signals: Mapping[str, float], cpu: Processor, refused: list[Refusal]
) -> None:
    """Lines moved by the whole socket for each 1,000 instructions of a job that kept it busy."""
    seconds, cycles = signals.get("seconds"), signals.get("cycles")
    if not seconds or not cycles or "ipc" not in metrics:
        return
    possible = signals.get("cpus", float("inf")) * seconds * _peak(cpu, "ghz") * 1e9
    if cycles > _INFLATED * possible:
        # likwid-perfctr can give each thread the count of all. Their ratios still hold.
        refused.append(evidence.InflatedTotals(cycles / possible))
        cycles = possible
    traffic = max(metrics.get("dram_gb_s", 0.0), metrics.get("mcdram_gb_s", 0.0)) * 1e9
    if traffic and cycles > _BUSY_CYCLES_PER_S * seconds:
        metrics["socket_lines_pki"] = (
            1000 * traffic / LINE_BYTES * seconds / (cycles * metrics["ipc"])
        )


def flop_rate(metrics: Mapping[str, float | None]) -> float | None:
    """In GFLOP/s: of both precisions, or else of the one that was counted."""
    return metrics.get("gflops") or metrics.get("double_gflops") or metrics.get("single_gflops")
