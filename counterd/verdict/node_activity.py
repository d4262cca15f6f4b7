"""Reads a job and its node side by side, as the rules on interference want them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from counterd.classifiers.core.contention import DiskUse, Loss, Span, disk_losses
from counterd.classifiers.core.same_work import Run, Work
from counterd.store.reader import Job
from counterd.verdict.counters import Counters

# The kernel reports busy time in steps of 10 ms, and a wait only when it is over.
_SHORTEST_SPAN_S = 0.4
_MOST_BLOCKS, _MOST_SPANS = 120, 5000
_TRIFLING_WAIT = 0.003
_LEAST_BUSY_SHARE = 0.1
_LARGE_DATA_KB = 1024
_CODE_PIECE_BITS = 12
_FIXED_EVENTS = ("branches", "loads", "stores", "flops", "l1_misses")

_SPANS = """
SELECT total(user_us + system_us) / 1e6, total(cpu_wait_us) / 1e6, total(disk_wait_us) / 1e6,
       total(read_bytes), total(write_bytes), total(switches), coalesce(max(memory_kb), 0),
       coalesce(max(active_threads), 1), min(cpus), total(busy_us) / 1e6, total(steal_us) / 1e6,
       total(elsewhere_us) / 1e6, total(recorder_us) / 1e6, total(throttled_us) / 1e6,
       min(tick), max(tick) + 1
FROM node JOIN usage USING (job, tick) JOIN ticks USING (job, tick)
WHERE job = ?1 AND user_us IS NOT NULL GROUP BY end_us / ?2"""
_DISKS = """
SELECT min(tick), total(read_bytes), total(write_bytes), total(queue_us) / 1e6
FROM disks JOIN ticks USING (job, tick) WHERE job = ?1 GROUP BY end_us / ?2, disk"""
_SAMPLES = """
SELECT min(tick), site, sum(samples) FROM samples JOIN ticks USING (job, tick)
WHERE job = ?1 GROUP BY end_us / ?2, site"""
_HEAVY_SITES = (
    "SELECT site FROM samples WHERE job = ?1 GROUP BY site HAVING max(abs(reach_kb)) > ?2"
)
_PIECES = "SELECT site, (function << 32) + (place >> ?2 & 0xffffffff) FROM sites WHERE job = ?1"
_TRAFFIC = "SELECT total(moved_bytes), count(cpu_wait_us) FROM usage WHERE job = ?1"


class Surroundings:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._block_s = max(_SHORTEST_SPAN_S, (job.info.elapsed_s or 0.0) / _MOST_BLOCKS)
        # A file from another tool has no node; nor has one of an older format.
        has_node = bool(job.column_names("node"))
        self.coarse = list(self._spans(self._block_s)) if has_node else []

    @cached_property
    def waits(self) -> list[Span]:
        """Short spans, so that a wait is set against what others did at that very time."""
        spans, width_s = self.coarse, self._block_s
        waited_s = sum(span.cpu_wait_s + span.disk_wait_s + span.steal_s for span in spans)
        if width_s > _SHORTEST_SPAN_S and waited_s > _TRIFLING_WAIT * width_s * _MOST_BLOCKS:
            width_s = max(_SHORTEST_SPAN_S, width_s * _MOST_BLOCKS / _MOST_SPANS)
            spans = list(self._spans(width_s))
        if not any(span.disk_wait_s for span in spans):
            return spans
        disks = defaultdict(list)
        for tick, *use in self._job.query(_DISKS, _microseconds(width_s)):
            disks[self._slot(tick, width_s)].append(DiskUse(*use))
        return [span._replace(disks=disks[self._slot(span.first_tick, width_s)]) for span in spans]

    @cached_property
    def disk_losses(self) -> list[Loss]:
        return list(disk_losses(self.waits))

    @cached_property
    def knows_cpu_wait(self) -> bool:
        return bool(next(self._job.query(_TRAFFIC))[1])

    @cached_property
    def crowd(self) -> float:
        """How many CPUs other work kept busy, on average while the job ran."""
        cpu_s = sum(span.cpu_s for span in self.coarse)
        return sum(s.cpu_s * s.others_s / s.wall_s for s in self.coarse) / cpu_s if cpu_s else 0.0

    def blocks(self) -> list[Work]:
        return [
            self._work(span, span.others_s / span.wall_s, self._samples[slot])
            for span in self.coarse
            if span.cpu_s > _LEAST_BUSY_SHARE * span.wall_s
            for slot in [self._slot(span.first_tick, self._block_s)]
        ]

    def run(self) -> Run:
        spans = self.coarse
        totals: dict[str, Any] = {
            name: sum(getattr(span, name) for span in spans)
            for name in ("cpu_s", "cpu_wait_s", "disk_wait_s", "read_bytes", "write_bytes")
        }
        whole = Span(
            spans[0].start_s,
            spans[-1].end_s,
            memory_kb=max(span.memory_kb for span in spans),
            cpus=max(span.cpus for span in spans),
            stop_tick=spans[-1].stop_tick,
        )._replace(**totals)
        samples = Counter[int]()
        for counts in self._samples.values():
            samples.update(counts)
        return Run(
            self._work(whole, self.crowd, samples)._replace(code={}),
            next(self._job.query(_TRAFFIC))[0],
            whole.read_bytes + whole.write_bytes,
            whole.disk_wait_s,
            sum(loss.lost_s for loss in self.disk_losses) > 0.1 * whole.disk_wait_s,
        )

    def _spans(self, width_s: float) -> Iterator[Span]:
        ends, ranks = self._job.tick_ends, self._job.facts.get("local_ranks") or 1
        for row in self._job.query(_SPANS, _microseconds(width_s)):
            first, stop = row[-2:]
            start_s = ends[first - 1] if first else 0.0
            if ends[stop - 1] > start_s:
                yield Span._make((start_s, ends[stop - 1], *row, ranks, ()))

    def _slot(self, tick: int, width_s: float) -> int:
        return _microseconds(self._job.tick_ends[tick]) // _microseconds(width_s)

    def _work(self, span: Span, crowd: float, samples: Counter[int]) -> Work:
        signals = self._counters.signals(span.first_tick, span.stop_tick)
        instructions = signals.get("instructions")
        events = [name for name in _FIXED_EVENTS if name in signals]
        code = Counter[int]()
        for site, count in samples.items():
            code[self._pieces.get(site, -1)] += count
        return Work(
            span.start_s,
            span.end_s,
            span.cpu_s,
            crowd,
            threads=min(span.ready, span.cpus),
            memory_kb=span.memory_kb,
            instructions=instructions,
            misses=signals.get("llc_fills", signals.get("llc_misses")),
            mix={name: signals[name] / instructions for name in events} if instructions else {},
            samples=samples.total(),
            light=sum(count for site, count in samples.items() if site not in self._heavy),
            code=code,
        )

    @cached_property
    def _counters(self) -> Counters:
        return Counters(self._job)

    @cached_property
    def _samples(self) -> defaultdict[int, Counter[int]]:
        samples = defaultdict[int, Counter[int]](Counter)
        query = "SELECT 1 FROM sites WHERE job = ?1 AND kind IS NOT NULL LIMIT 1"
        if any(self._job.query(query)):  # Samples that were not decoded show no data.
            for tick, site, count in self._job.query(_SAMPLES, _microseconds(self._block_s)):
                samples[self._slot(tick, self._block_s)][site] = count
        return samples

    @cached_property
    def _heavy(self) -> set[int]:
        return {site for (site,) in self._job.query(_HEAVY_SITES, _LARGE_DATA_KB)}

    @cached_property
    def _pieces(self) -> dict[int, int]:
        return dict(self._job.query(_PIECES, _CODE_PIECE_BITS))


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)
