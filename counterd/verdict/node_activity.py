"""Reads a job and its node side by side, as the rules on interference want them."""

from collections import Counter, defaultdict
from functools import cached_property

from counterd.classifiers.core.contention import Loss, Span, disk_losses
from counterd.classifiers.core.same_work import Run, Work
from counterd.store.queries import node, samples, usage
from counterd.store.reader import Job
from counterd.store.service import LOCAL_RANKS
from counterd.verdict.counters import Counters

# The kernel reports busy time in steps of 10 ms, and a wait only when it is over.
_SHORTEST_SPAN_S = 0.4
_MOST_BLOCKS, _MOST_SPANS = 120, 5000
_TRIFLING_WAIT = 0.003
_LEAST_BUSY_SHARE = 0.1
_CROWDED_DISK = 0.1  # of its wait for disks, the part lost to others
_LARGE_DATA_KB = 1024
_CODE_PIECE_BITS = 12
_FIXED_EVENTS = ("branches", "loads", "stores", "flops", "l1_misses")


class NodeActivity:
    """`spans` is empty for a file that holds nothing of the node, such as another tool's."""

    def __init__(self, job: Job, counters: Counters) -> None:
        self._job, self._counters = job, counters
        self._block_s = max(_SHORTEST_SPAN_S, (job.info.elapsed_s or 0.0) / _MOST_BLOCKS)
        self.spans = self._spans(self._block_s)
        self.wall_s = sum(span.wall_s for span in self.spans)

    @cached_property
    def short_spans(self) -> list[Span]:
        """Finer ones, so that a wait is set against what others did at that very time."""
        spans, width_s = self.spans, self._block_s
        waited_s = sum(span.cpu_wait_s + span.disk_wait_s + span.steal_s for span in spans)
        if width_s > _SHORTEST_SPAN_S and waited_s > _TRIFLING_WAIT * width_s * _MOST_BLOCKS:
            width_s = max(_SHORTEST_SPAN_S, width_s * _MOST_BLOCKS / _MOST_SPANS)
            spans = self._spans(width_s)
        if not any(span.disk_wait_s for span in spans):
            return spans
        disks = defaultdict(list)
        for tick, use in node.disk_spans(self._job, _microseconds(width_s)):
            disks[self._slot(tick, width_s)].append(use)
        return [span._replace(disks=disks[self._slot(span.first_tick, width_s)]) for span in spans]

    @cached_property
    def disk_losses(self) -> list[Loss]:
        return list(disk_losses(self.short_spans))

    @cached_property
    def knows_cpu_wait(self) -> bool:
        return usage.has_cpu_wait(self._job)

    @cached_property
    def crowd(self) -> float:
        """How many CPUs other work kept busy, on average while the job ran."""
        cpu_s = sum(span.cpu_s for span in self.spans)
        return sum(s.cpu_s * s.others_s / s.wall_s for s in self.spans) / cpu_s if cpu_s else 0.0

    def blocks(self) -> list[Work]:
        busy = [span for span in self.spans if span.cpu_s > _LEAST_BUSY_SHARE * span.wall_s]
        return [self._work(s, s.others_s / s.wall_s, self._samples_in(s)) for s in busy]

    def run(self) -> Run:
        spans = self.spans
        whole = Span(
            spans[0].start_s,
            spans[-1].end_s,
            cpu_s=sum(span.cpu_s for span in spans),
            cpu_wait_s=sum(span.cpu_wait_s for span in spans),
            disk_wait_s=sum(span.disk_wait_s for span in spans),
            memory_kb=max(span.memory_kb for span in spans),
            cpus=max(span.cpus for span in spans),
            stop_tick=spans[-1].stop_tick,
        )
        by_site = Counter[int]()
        for counts in self._samples.values():
            by_site.update(counts)
        lost_s = sum(loss.lost_s for loss in self.disk_losses)
        return Run(
            self._work(whole, self.crowd, by_site)._replace(code={}),
            moved_bytes=usage.moved_bytes(self._job),
            disk_bytes=sum(span.read_bytes + span.write_bytes for span in spans),
            disk_wait_s=whole.disk_wait_s,
            disk_crowded=lost_s > _CROWDED_DISK * whole.disk_wait_s,
        )

    def _spans(self, width_s: float) -> list[Span]:
        ranks = self._job.fact(LOCAL_RANKS) or 1
        return list(node.spans(self._job, _microseconds(width_s), ranks))

    def _samples_in(self, span: Span) -> Counter[int]:
        return self._samples[self._slot(span.first_tick, self._block_s)]

    def _slot(self, tick: int, width_s: float) -> int:
        return _microseconds(self._job.tick_ends[tick]) // _microseconds(width_s)

    def _work(self, span: Span, crowd: float, by_site: Counter[int]) -> Work:
        signals = self._counters.signals(span.first_tick, span.stop_tick)
        instructions = signals.get("instructions")
        events = [name for name in _FIXED_EVENTS if name in signals]
        code = Counter[int]()
        for site, count in by_site.items():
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
            samples=by_site.total(),
            light=sum(count for site, count in by_site.items() if site not in self._heavy),
            code=code,
        )

    @cached_property
    def _samples(self) -> defaultdict[int, Counter[int]]:
        by_slot = defaultdict[int, Counter[int]](Counter)
        if samples.is_decoded(self._job):  # or else they do not show which data the code touches
            for row in samples.sites_by_span(self._job, _microseconds(self._block_s)):
                by_slot[self._slot(row.first_tick, self._block_s)][row.site] = row.samples
        return by_slot

    @cached_property
    def _heavy(self) -> set[int]:
        return samples.sites_reaching_beyond(self._job, _LARGE_DATA_KB)

    @cached_property
    def _pieces(self) -> dict[int, int]:
        return samples.code_pieces(self._job, _CODE_PIECE_BITS)


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)
