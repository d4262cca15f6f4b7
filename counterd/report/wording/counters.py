"""Evidence from hardware counters, in sentences."""

from typing import assert_never

from counterd.base.words import percent
from counterd.classifiers.core import evidence as e

_SLOTS = {
    "retiring": "useful work",
    "backend_bound": "waiting for data or execution units",
    "frontend_bound": "waiting for instructions",
    "bad_speculation": "wasted on wrong guesses",
    "smt_contention": "taken by the core's other thread",
}
_MISSES = {
    "l1_mpki": "L1 misses",
    "l2_mpki": "L2 misses",
    "l2_fills_pki": "L2 misses",
    "llc_mpki": "loads that wait for memory",
    "llc_fills_pki": "lines from memory",
    "branch_mpki": "mispredicted branches",
    "icache_mpki": "instruction-cache misses",
    "dtlb_mpki": "TLB misses",
}
_LEAST_WHOLE, _LEAST_SHOWN = 10, 0.01


def counter_sentence(fact: e.CounterEvidence) -> str:
    match fact:
        case e.TooFewInstructions(instructions):
            return f"only {instructions:,.0f} instructions were counted, too few to judge"
        case e.PipelineShares(shares):
            parts = (f"{percent(share)} {_SLOTS[name]}" for name, share in shares.items())
            return f"the pipeline is {', '.join(parts)}"
        case e.MemoryStalls(share, dram):
            for_dram = "" if dram is None else f"; {percent(dram)} of cycles wait for DRAM"
            return f"{percent(share)} of the pipeline waits for caches and memory{for_dram}"
        case e.InstructionRate(ipc, width):
            most = f", on cores that decode {width}" if width else ""
            return f"{ipc:.2f} instructions a cycle{most}"
        case e.MissRates(rates):
            parts = (f"{_figure(rate)} {_MISSES[name]}" for name, rate in rates.items())
            return f"per 1,000 instructions: {', '.join(parts)}"
        case e.Bandwidth(memory, gb_s, peak):
            of_peak = f", {percent(gb_s / peak)} of what it sustains" if peak else ""
            return f"{memory} bandwidth {_figure(gb_s)} GB/s{of_peak} (whole socket)"
        case e.FlopRate(gflops, vector):
            text = f"{_figure(gflops)} GFLOP/s"
            if vector is not None:
                text += f", {percent(vector)} of the instructions on vectors"
            return text
        case e.ModelledStalls(share):
            return f"by the fitted model, about {share:.0%} of the pipeline waits for memory"
        case e.SaturatedMemory(memory):
            return f"{memory} is near the most that it can deliver"
        case e.DemandMisses(share):
            return (
                f"loads waited for {share:.0%} of the lines from memory; the rest were prefetched"
            )
        case e.CoreTraffic(amount, is_streaming):
            meaning = "as only streaming does" if is_streaming else "too few to fill the bus"
            return f"a core moves {amount:.2g} bytes a cycle from memory, {meaning}"
    assert_never(fact)


def refusal_sentence(fact: e.Refusal) -> str:
    match fact:
        case e.ImpossibleMetric(metric, value):
            return f"{metric} is {value:.3g}, which is impossible"
        case e.ImpossibleIpc(instructions, cycles):
            return f"{instructions:.3g} instructions in {cycles:.3g} cycles are impossible"
        case e.ImpossibleShares(name, share):
            what = f"{name} is" if name else "they add up to"
            return f"the top-down shares are impossible: {what} {share:.0%}"
        case e.InflatedTotals(times):
            return (
                f"the cores' totals are {times:.0f} times what fits in the time,"
                " so only their ratios are used"
            )
        case e.ImpossibleEvents(events):
            return f"impossible counts of {', '.join(events)} were left out"
    assert_never(fact)


def _figure(value: float) -> str:
    if value >= _LEAST_WHOLE:
        return f"{value:,.0f}"
    return f"{value:.2g}" if value >= _LEAST_SHOWN else f"under {_LEAST_SHOWN}"
