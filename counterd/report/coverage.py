"""The part of a job's page that says what was measured, and how well."""

from collections.abc import Iterator, Sequence

from counterd.base.words import plural
from counterd.report.page import Page
from counterd.report.pieces import add_table, share_bar
from counterd.report.verdict import Verdict
from counterd.verdict.detail import Detail

_PER_1000 = "per 1,000 instructions"
MEANINGS = {
    "ipc": "instructions a cycle",
    "ghz": "clock rate while running",
    "l1_mpki": f"L1 misses {_PER_1000}",
    "l2_mpki": f"L2 misses {_PER_1000}",
    "llc_mpki": f"last-level cache misses {_PER_1000}",
    "l2_fills_pki": f"lines brought into L2 {_PER_1000}",
    "llc_fills_pki": f"lines brought from memory {_PER_1000}",
    "socket_lines_pki": f"lines that the socket moved {_PER_1000}",
    "icache_mpki": f"instruction cache misses {_PER_1000}",
    "dtlb_mpki": f"data TLB misses {_PER_1000}",
    "itlb_mpki": f"instruction TLB misses {_PER_1000}",
    "branch_mpki": f"mispredicted branches {_PER_1000}",
    "branch_miss_share": "share of branches that were mispredicted",
    "branch_share": "branches per instruction",
    "load_share": "loads per instruction",
    "store_share": "stores per instruction",
    "vector_share": "share of floating-point instructions on vectors",
    "gflops": "floating-point operations, billions a second",
    "single_gflops": "single-precision operations, billions a second",
    "double_gflops": "double-precision operations, billions a second",
    "fill_gb_s": "GB/s brought into the last-level cache",
    "dram_gb_s": "GB/s to and from main memory",
    "mcdram_gb_s": "GB/s to and from MCDRAM",
    "package_watts": "power of the processor",
    "dram_watts": "power of main memory",
    "stall_share": "share of cycles in which nothing executed",
    "frontend_stall_share": "share of cycles stalled for instructions",
    "memory_stall_share": "share of cycles stalled for data",
    "retiring": "useful work",
    "frontend_bound": "waiting for instructions",
    "bad_speculation": "work thrown away",
    "backend_bound": "waiting for data or execution units",
    "smt_contention": "given to the core's other thread",
    "memory_bound": "waiting for caches or memory",
    "l2_bound": "waiting for L2",
    "l3_bound": "waiting for L3",
    "dram_bound": "waiting for main memory",
    "mem_bandwidth": "waiting for memory's bandwidth",
    "mem_latency": "waiting for memory's latency",
    "gpu_busy": "share of the time in which a kernel ran",
    "gpu_power_w": "power of the GPU",
    "gpu_sm_active": "share of multiprocessors at work",
    "gpu_occupancy": "share of warp slots in use",
    "gpu_compute": "use of the busiest compute unit",
    "gpu_memory": "use of the busiest memory unit",
    "gpu_dram": "use of the GPU's memory bandwidth",
    "gpu_l1": "use of L1's bandwidth",
    "gpu_l2": "use of L2's bandwidth",
    "gpu_l1_hits": "share of L1 accesses that hit",
    "gpu_l2_hits": "share of L2 accesses that hit",
    "gpu_issue": "use of the issue slots",
    "gpu_lanes": "share of a warp's threads at work",
    "gpu_tensor": "use of the tensor cores",
    "gpu_fp64": "use of the double-precision units",
    "gpu_fp32": "use of the single-precision units",
    "gpu_fp16": "use of the half-precision units",
    "gpu_integer_math": "use of the integer units",
}
_SOURCES = {
    "accounting": ("kernel accounting", "CPU time, waits, memory, storage"),
    "samples": ("timer samples", "hot functions, instruction mix, access patterns"),
    "stacks": ("stacks", "lines, waits, the flame graph"),
    "counters": ("hardware counters", "IPC, cache misses, top-down"),
    "node": ("the node", "neighbours"),
    "gpu": ("GPU activity", "busy time, power"),
}
_SHARED = ", other jobs included"
_MOST_EVENTS, _LEAST_WHOLE = 300, 999


def add_coverage(page: Page, verdict: Verdict, detail: Detail) -> None:
    if not (
        detail.covered
        or verdict.metrics
        or verdict.counts
        or verdict.not_measured
        or verdict.remarks
    ):
        return
    page.heading("What was measured")
    if detail.covered:
        page.table(["source", "gives", "has data for"], _sources(detail))
    metrics = list(_metrics(detail))
    add_table(
        page, ["metric", "meaning", "value", "90% interval", "counted"], metrics, len(metrics)
    )
    if any(metric.coverage < 1 for metric in detail.judgement.metric_intervals.values()):
        page.aside(
            "Events take turns on the hardware's counters. “Counted” is the share of the time that"
            " the rarest event of a metric had; the rest is estimated."
        )
    page.fields([("Not measured", verdict.not_measured), ("Note", verdict.remarks)])
    if rows := list(_events(detail)):
        events = Page("Events", f"{plural(len(rows), 'total')}, under the source's own names")
        header = ["event", "total", "unit", "counted", "state"]
        page.folded(add_table(events, header, rows[:_MOST_EVENTS], len(rows)))


def _sources(detail: Detail) -> Iterator[Sequence[object]]:
    covered, metrics = dict(detail.covered), detail.judgement.metric_intervals
    if metrics:
        covered["counters"] = max(metric.coverage for metric in metrics.values())
    for source, (name, gives) in _SOURCES.items():
        if source in covered or source != "gpu":
            count = f" ({detail.samples:,})" if source == "samples" and detail.samples else ""
            yield name + count, gives, share_bar(covered.get(source))


def _metrics(detail: Detail) -> Iterator[Sequence[object]]:
    kernels = detail.judgement.gpu.kernels if detail.judgement.gpu else ()
    for name, value in detail.judgement.metrics.items():
        meaning, interval = MEANINGS.get(name, ""), None
        # A profiler's metric covers the time of the kernels that have it.
        signal = name.removeprefix("gpu_")
        share = sum(k.share for k in kernels if signal in k.signals) or detail.covered.get("gpu")
        if metric := detail.judgement.metric_intervals.get(name):
            share = metric.coverage
            if metric.shared:
                meaning += _SHARED
            if metric.low is not None and metric.high is not None and metric.low != metric.high:
                interval = f"{_round(metric.low)} to {_round(metric.high)}"
        yield name, meaning, value and _round(value), interval, share_bar(share)


def _events(detail: Detail) -> Iterator[Sequence[object]]:
    counts = dict(detail.judgement.counts)
    for event in detail.events:
        state = event.state.replace("-", " ") + (_SHARED if event.shared else "")
        total = _number(counts.pop(event.name, None))
        yield event.name, total, event.unit or None, share_bar(event.coverage), state
    yield from ((name, _number(total), None, None, "profiled") for name, total in counts.items())


def _round(value: float) -> str:
    return f"{value:.3g}" if value < _LEAST_WHOLE else f"{value:,.0f}"


def _number(total: float | None) -> str | float | None:
    return f"{total:,}" if isinstance(total, int) else total
