"""The counter metrics that a reader needs in order to check a label."""

from collections.abc import Iterator, Mapping

from counterd.classifiers.core import evidence
from counterd.classifiers.core.metrics import BANDWIDTHS, WHOLE_PIPELINE, Processor, flop_rate

_MISS_RATES = ("l1_mpki", "l2_mpki", "llc_mpki", "llc_fills_pki", "branch_mpki", "icache_mpki")
_NOTABLE_TLB_MISSES = 1.0  # in 1,000 instructions


def main_figures(
    metrics: Mapping[str, float], processor: Processor
) -> Iterator[evidence.CounterEvidence]:
    if names := sorted(metrics.keys() & WHOLE_PIPELINE, key=lambda name: (-metrics[name], name)):
        yield evidence.PipelineShares({name: metrics[name] for name in names})
    if "memory_bound" in metrics:
        yield evidence.MemoryStalls(metrics["memory_bound"], metrics.get("dram_bound"))
    if "ipc" in metrics:
        yield evidence.InstructionRate(metrics["ipc"], processor.width)
    wanted: tuple[str, ...] = (
        _MISS_RATES if "l2_mpki" in metrics else (*_MISS_RATES, "l2_fills_pki")
    )
    if metrics.get("dtlb_mpki", 0.0) > _NOTABLE_TLB_MISSES:
        wanted += ("dtlb_mpki",)
    if rates := {name: metrics[name] for name in wanted if name in metrics}:
        yield evidence.MissRates(rates)
    for name, memory in BANDWIDTHS.items():
        if name in metrics:
            yield evidence.Bandwidth(memory, metrics[name], processor.peaks.get(name))
    if gflops := flop_rate(metrics):
        yield evidence.FlopRate(gflops, metrics.get("vector_share"))
