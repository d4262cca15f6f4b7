"""Counter metrics in plain words."""

from collections.abc import Mapping

from counterd.base.words import percent
from counterd.classifiers.core.metrics import Processor

_SLOTS = {
    "retiring": "useful work",
    "backend_bound": "waiting for data or execution units",
    "frontend_bound": "waiting for instructions",
    "bad_speculation": "wasted on wrong guesses",
    "smt_contention": "taken by the core's other thread",
}
_PER_THOUSAND = {
    "l1_mpki": "L1 misses",
    "l2_mpki": "L2 misses",
    "llc_mpki": "loads that wait for memory",
    "llc_fills_pki": "lines from memory",
    "branch_mpki": "mispredicted branches",
    "icache_mpki": "instruction-cache misses",
}


def describe(metrics: Mapping[str, float], processor: Processor) -> list[str]:
    lines = []
    if shares := sorted(metrics.keys() & _SLOTS, key=lambda name: (-metrics[name], name)):
        parts = (f"{percent(metrics[name])} {_SLOTS[name]}" for name in shares)
        lines.append(f"the pipeline is {', '.join(parts)}")
    if "memory_bound" in metrics:
        line = f"{percent(metrics['memory_bound'])} of the pipeline waits for caches and memory"
        if "dram_bound" in metrics:
            line += f"; {percent(metrics['dram_bound'])} of cycles wait for DRAM"
        lines.append(line)
    if "ipc" in metrics:
        most = f", on cores that decode {processor.width}" if processor.width else ""
        lines.append(f"{metrics['ipc']:.2f} instructions a cycle{most}")
    names = _PER_THOUSAND if "l2_mpki" in metrics else _PER_THOUSAND | {"l2_fills_pki": "L2 misses"}
    if rates := [f"{_figure(metrics[m])} {words}" for m, words in names.items() if m in metrics]:
        lines.append(f"per 1,000 instructions: {', '.join(rates)}")
    for name, title in (("mcdram_gb_s", "MCDRAM"), ("dram_gb_s", "DRAM")):
        if name in metrics:
            peak = processor.peaks.get(name)
            of_peak = f", {percent(metrics[name] / peak)} of what it sustains" if peak else ""
            lines.append(f"{title} bandwidth {_figure(metrics[name])} GB/s{of_peak} (whole socket)")
    if gflops := metrics.get("gflops", metrics.get("double_gflops")):
        vector = metrics.get("vector_share")
        in_vectors = "" if vector is None else f", {percent(vector)} of the instructions on vectors"
        lines.append(f"{_figure(gflops)} GFLOP/s{in_vectors}")
    return lines


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value >= 0.01 else "under 0.01"
