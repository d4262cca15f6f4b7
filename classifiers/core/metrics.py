"""Metrics, which are ratios of signals. Impossible values are refused here, with the reason."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from counterd.classifiers.core.signals import OFF_CORE, name_key

LEVEL_ONE = ("retiring", "frontend_bound", "bad_speculation", "backend_bound")
_LEVEL_ONE_SLOTS = ("retiring_slots", "frontend_slots", "bad_speculation_slots", "backend_slots")
SHARES = (
    *LEVEL_ONE,
    *("smt_contention", "memory_bound", "l2_bound", "l3_bound", "dram_bound"),
    *("mem_bandwidth", "mem_latency"),
)

# metric: numerator, denominator, factor, and the most that it can be
_RATIOS = {
    "l1_mpki": ("l1_misses", "instructions", 1000, 4000),
    "l2_mpki": ("l2_misses", "instructions", 1000, 4000),
    "l2_fills_pki": ("l2_fills", "instructions", 1000, 16000),
    "llc_mpki": ("llc_misses", "instructions", 1000, 4000),
    "llc_fills_pki": ("llc_fills", "instructions", 1000, 16000),
    "icache_mpki": ("icache_misses", "instructions", 1000, 2000),
    "dtlb_mpki": ("dtlb_misses", "instructions", 1000, 4000),
    "itlb_mpki": ("itlb_misses", "instructions", 1000, 2000),
    "branch_mpki": ("branch_misses", "instructions", 1000, 1000),
    "branch_miss_share": ("branch_misses", "branches", 1, 1),
    "branch_share": ("branches", "instructions", 1, 1.2),
    "load_share": ("loads", "instructions", 1, 16),
    "store_share": ("stores", "instructions", 1, 16),
    "stall_share": ("execution_stalls", "cycles", 1, 1.5),
    "frontend_stall_share": ("frontend_stalls", "cycles", 1, 1.1),
    "memory_stall_share": ("memory_stalls", "cycles", 1, 1.5),
    "dram_bound": ("llc_miss_stalls", "cycles", 1, 1.1),
    "gflops": ("flops", "seconds", 1e-9, 1e6),
    "double_gflops": ("double_flops", "seconds", 1e-9, 1e6),
    "fill_gb_s": ("llc_fills", "seconds", 64e-9, 1e4),
    "dram_gb_s": ("dram_bytes", "seconds", 1e-9, 1e4),
    "mcdram_gb_s": ("mcdram_bytes", "seconds", 1e-9, 1e3),
    "package_watts": ("package_joules", "seconds", 1, 1e4),
    "dram_watts": ("dram_joules", "seconds", 1, 1e4),
    "ghz": ("cycles", "cpu_seconds", 1e-9, 8),
}
# Any real program has some of these. A code that the PMU does not know opens and reads 0.
_NEVER_ZERO = ("branches", "branch_misses", "loads", "l1_misses", "l2_fills", "llc_fills")
_ENOUGH_FOR_ZERO = 1e8
_PEAKS = {"ipc": 12.0, "ghz": 6.5}
_SLACK = 0.1  # shares from different turns need not add up exactly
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
    refused: list[str]


def ready_metric(name: str) -> str | None:
    """The metric that a tool worked out already, as in `Backend_Bound.Memory_Bound` or `ipc`."""
    node = name.strip().rstrip("/").rpartition("/")[2].rpartition(".")[2]
    key = name_key(node).removeprefix("tma_")
    key = _SYNONYMS.get(key, key)
    known = key in SHARES or key == "ipc" or (key.endswith("pki") and key in _RATIOS)
    return key if known else None


def compute_metrics(
    signals: Mapping[str, float], processor: Processor, ready: Mapping[str, float] | None = None
) -> Measured:
    """`signals` may hold `seconds` and `cpus` too. `ready` metrics fill in what they lack."""
    refused: list[str] = []
    usable = _usable_signals(signals, processor, refused)
    metrics = dict(ready or {})
    cycles, instructions = usable.get("cycles"), usable.get("instructions")
    if cycles and instructions:
        metrics["ipc"] = instructions / cycles
    for name, (above, below, factor, _) in _RATIOS.items():
        if above in usable and usable.get(below):
            metrics[name] = factor * usable[above] / usable[below]
    scalar, vector = usable.get("scalar_ops"), usable.get("vector_ops")
    if scalar is not None and vector is not None and scalar + vector:
        metrics["vector_share"] = vector / (scalar + vector)
    metrics |= _top_down(usable)
    _settle_shares(metrics, refused)
    for name, value in list(metrics.items()):
        most = _RATIOS[name][3] if name in _RATIOS else _peak(processor, "ipc")
        if not 0 <= value <= most:
            refused.append(f"{name} is {metrics.pop(name):.3g}, which is impossible")
    _split_backend(metrics)
    _add_socket_traffic(metrics, usable, processor, refused)
    return Measured(metrics, refused)


def _peak(processor: Processor, name: str) -> float:
    return processor.peaks.get(name, _PEAKS[name])


def _usable_signals(
    signals: Mapping[str, float], processor: Processor, refused: list[str]
) -> dict[str, float]:
    usable = dict(signals)
    cycles, instructions = usable.get("cycles"), usable.get("instructions")
    both = cycles is not None and instructions is not None and cycles + instructions > 0
    if both and not 0 < (instructions or 0) <= _peak(processor, "ipc") * (cycles or 0):
        refused.append(f"{instructions:.3g} instructions in {cycles:.3g} cycles are impossible")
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
    names = dict(zip(LEVEL_ONE, _LEVEL_ONE_SLOTS, strict=True))
    names |= {"smt_contention": "sibling_slots", "memory_bound": "memory_slots"}
    shares = {share: signals[name] / slots for share, name in names.items() if name in signals}
    if signals.get("ops_speculated") and {"issued_slots", "ops_retired"} <= signals.keys():
        useful = signals["ops_retired"] / signals["ops_speculated"]
        shares["retiring"] = useful * signals["issued_slots"] / slots
    return shares


def _settle_shares(metrics: dict[str, float], refused: list[str]) -> None:
    """Check the top-down shares, and give the last of level 1 what the others leave."""
    whole = [*LEVEL_ONE, "smt_contention"]
    missing = [name for name in LEVEL_ONE if name not in metrics]
    total = sum(metrics.get(name, 0.0) for name in whole)
    # Lower levels come from subtractions, and stray further.
    wild = [
        name
        for name in SHARES
        if abs(metrics.get(name, 0) - 0.5) > 0.5 + _SLACK * (1 if name in whole else 3)
    ]
    if wild or total > 1 + 3 * _SLACK or (not missing and total < 0.5 - _SLACK):
        what = f"{wild[0]} is {metrics[wild[0]]:.0%}" if wild else f"they add up to {total:.0%}"
        refused.append(f"the top-down shares are impossible: {what}")
        for name in SHARES:
            metrics.pop(name, None)
        return
    if len(missing) == 1:
        metrics[missing[0]] = 1 - total
    for name in metrics.keys() & SHARES:
        metrics[name] = min(max(metrics[name], 0.0), 1.0)


def _split_backend(metrics: dict[str, float]) -> None:
    if "memory_bound" in metrics or "memory_stall_share" not in metrics:
        return
    backend, waiting = metrics.get("backend_bound"), metrics["memory_stall_share"]
    if backend is not None and metrics.get("stall_share"):
        metrics["memory_bound"] = backend * min(waiting / metrics["stall_share"], 1.0)
    else:
        metrics["memory_bound"] = min(waiting, 1.0 if backend is None else backend)


def _add_socket_traffic(
    metrics: dict[str, float], signals: Mapping[str, float], cpu: Processor, refused: list[str]
) -> None:
    """Lines moved by the whole socket for each 1,000 instructions of a job that kept it busy."""
    seconds, cycles = signals.get("seconds"), signals.get("cycles")
    if not seconds or not cycles or "ipc" not in metrics:
        return
    possible = signals.get("cpus", float("inf")) * seconds * _peak(cpu, "ghz") * 1e9
    if cycles > 2 * possible:
        # likwid-perfctr can give each thread the count of all. Their ratios still hold.
        refused.append(
            f"the cores' totals are {cycles / possible:.0f} times what fits in the time, "
            "so only their ratios are used"
        )
        cycles = possible
    traffic = max(metrics.get("dram_gb_s", 0.0), metrics.get("mcdram_gb_s", 0.0)) * 1e9
    if traffic and cycles > 0.5e9 * seconds:
        metrics["socket_lines_pki"] = 1000 * traffic / 64 * seconds / (cycles * metrics["ipc"])
