"""Which part of the memory system limits a job that counters show to wait for data."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from counterd.classifiers.core import evidence
from counterd.classifiers.core.labels import Label
from counterd.classifiers.core.metrics import BANDWIDTHS, LINE_BYTES, Processor

_SATURATED = 0.6  # of the bandwidth that the memory sustains
_MOSTLY_DEMANDED, _MOSTLY_PREFETCHED = 0.5, 0.25  # of the lines from memory, those waited for
# Lines from memory in 1,000 cycles of one core. Misses that wait for each other cannot pass the
# first; dependent loads with the most overlap that cores allow stay under the second.
_SERIAL_LINES, _STREAM_LINES = 6, 45
# In 1,000 instructions. Few loads may wait while the prefetchers fill the bus.
_NEGLIGIBLE_FILLS, _NEGLIGIBLE_MISSES = 0.3, 0.03
_CACHE_STALLS_OVER_DRAM, _CACHE_PART_OF_STALLS = 2, 0.5


class Level(NamedTuple):
    label: Label
    why: evidence.Evidence | None = None
    is_inferred: bool = False


def memory_level(metrics: Mapping[str, float], processor: Processor) -> Level:
    for name, memory in BANDWIDTHS.items():
        if metrics.get(name, 0.0) > _SATURATED * processor.peaks.get(name, math.inf):
            return Level("memory-bandwidth", evidence.SaturatedMemory(memory))
    if _stays_in_cache(metrics):
        return Level("cache", evidence.Observation.STAYS_IN_CACHE)
    if "mem_bandwidth" in metrics or "mem_latency" in metrics:
        streaming = metrics.get("mem_bandwidth", 0.0) > metrics.get("mem_latency", 0.0)
        return Level("memory-bandwidth" if streaming else "memory-latency")
    fills = metrics.get("llc_fills_pki", metrics.get("socket_lines_pki"))
    if fills is None and not metrics.keys() & {"llc_mpki", "dram_bound"}:
        return Level("memory", evidence.Observation.LEVEL_NOT_COUNTED, is_inferred=True)
    if fills is not None and metrics.get("llc_fills_pki") and "llc_mpki" in metrics:
        waited = min(metrics["llc_mpki"] / fills, 1.0)
        if waited > _MOSTLY_DEMANDED:
            return Level("memory-latency", evidence.DemandMisses(waited))
        if waited < _MOSTLY_PREFETCHED and fills * metrics.get("ipc", 0.0) > _SERIAL_LINES:
            return Level("memory-bandwidth", evidence.DemandMisses(waited))
    if fills is None or "ipc" not in metrics or processor.guessed_cache_level:
        return Level("memory")
    lines = fills * metrics["ipc"]
    traffic = evidence.CoreTraffic(lines * LINE_BYTES / 1000, is_streaming=lines > _STREAM_LINES)
    if traffic.is_streaming:
        return Level("memory-bandwidth", traffic, is_inferred=True)
    # Where the peak is known and far away, even many misses at once are a matter of latency.
    if lines < _SERIAL_LINES or metrics.keys() & processor.peaks.keys() - {"ipc", "ghz"}:
        return Level("memory-latency", traffic, is_inferred=True)
    return Level("memory")


def _stays_in_cache(metrics: Mapping[str, float]) -> bool:
    if "llc_fills_pki" in metrics:
        return metrics["llc_fills_pki"] < _NEGLIGIBLE_FILLS
    if "llc_mpki" in metrics:
        return metrics["llc_mpki"] < _NEGLIGIBLE_MISSES
    # L1-bound is left out: it also holds full fill buffers, which streaming from memory causes.
    in_caches = metrics.get("l2_bound", 0.0) + metrics.get("l3_bound", 0.0)
    return in_caches > max(
        _CACHE_STALLS_OVER_DRAM * metrics.get("dram_bound", 0.0),
        _CACHE_PART_OF_STALLS * metrics.get("memory_bound", 1),
    )
