"""Time lost to others in queues: for a CPU, for a disk, or to the hypervisor."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

Cause = Literal["cpu", "cache", "memory-bandwidth", "disk", "hypervisor"]

# A file system writes more than the job asks for: a journal record each time that it waits.
_WRITE_OVERHEAD, _JOURNAL_BYTES_PER_WAIT = 1.1, 32 << 10
_WRITEBACK_HALF_LIFE_S = 30
_LEAST_DISK_SHARE = 0.15
# A disk may be the job's if it saw these shares of the job's reads and of its wait.
_READS_SEEN, _WAIT_SEEN = 0.5, 0.25
# The bounds of a loss, as multiples of it.
_LOW, _LOW_FOR_DISK, _HIGH, _HIGH_FOR_STEAL = 0.9, 0.25, 1.05, 1.1


class DiskUse(NamedTuple):
    read_bytes: float
    write_bytes: float
    queue_s: float


class Span(NamedTuple):
    """A stretch of a job and of its node. Times are summed over threads or CPUs."""

    start_s: float
    end_s: float
    cpu_s: float = 0.0
    cpu_wait_s: float = 0.0
    disk_wait_s: float = 0.0
    read_bytes: float = 0.0
    write_bytes: float = 0.0
    switches: float = 0.0
    memory_kb: float = 0.0
    threads: int = 1  # the most that were active at once
    cpus: int = 1
    busy_s: float = 0.0  # of the job's CPUs, whoever ran
    steal_s: float = 0.0
    elsewhere_s: float = 0.0
    recorder_s: float = 0.0
    throttled_s: float = 0.0
    first_tick: int = 0
    stop_tick: int = 0
    ranks: int = 1  # on this node. The others are recorded apart, and taken to be as busy.
    disks: Sequence[DiskUse] = ()

    @property
    def wall_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def ready(self) -> float:
        """How many threads could run at once, while any could."""
        return max(1.0, (self.cpu_s + self.cpu_wait_s) / self.wall_s)

    @property
    def others_s(self) -> float:
        """CPU time of other work, anywhere on the node."""
        own_s = self.ranks * (self.cpu_s + self.recorder_s)
        return max(0.0, self.busy_s + self.elsewhere_s - own_s)


class Loss(NamedTuple):
    """Wall time that the job would not have needed alone."""

    cause: Cause
    start_s: float
    end_s: float
    lost_s: float
    low_s: float
    high_s: float

    def part(self, start_s: float, end_s: float, share: float) -> "Loss":
        amounts = share * self.lost_s, share * self.low_s, share * self.high_s
        return Loss(self.cause, start_s, end_s, *amounts)


def cpu_loss(span: Span) -> Loss:
    """Run-queue wait, less what the job would have caused itself, within what others took."""
    wanted_s, taken_s = span.cpu_s + span.cpu_wait_s, max(0.0, span.busy_s - span.cpu_s)
    # counterd is no neighbour, and its own time may have been on these CPUs.
    taken_s = min(max(0.0, taken_s - span.recorder_s), span.others_s)
    # In a period in which the quota ran out, a free CPU would not have helped.
    free_share = max(0.0, 1 - span.throttled_s / span.wall_s)

    def lost(threads: float) -> float:
        usable = min(threads, span.cpus)
        alone_s = span.cpu_s / usable
        return free_share * max(0.0, min(wanted_s / threads - alone_s, taken_s / usable))

    likely = min(lost(span.ready), span.wall_s)
    # Threads that wait for each other all lose what the slowest loses.
    in_step = min(likely * min(span.ready, span.cpus), (span.wall_s + likely) / 2)
    low = min(likely, lost(max(span.ready, span.threads)))
    return Loss("cpu", span.start_s, span.end_s, likely, _LOW * low, max(in_step, _HIGH * likely))


def hypervisor_loss(span: Span) -> Loss:
    """The job's part of the time stolen from its CPUs."""
    stolen_s = span.steal_s * span.cpu_s / max(span.busy_s, span.cpu_s, 1e-9)
    threads = min(max(1.0, (span.cpu_s + stolen_s) / span.wall_s), span.cpus)
    likely = stolen_s / threads
    high = min(_HIGH_FOR_STEAL * stolen_s, (span.wall_s + likely) / 2)
    return Loss("hypervisor", span.start_s, span.end_s, likely, _LOW * likely, max(high, likely))


def disk_losses(spans: Iterable[Span]) -> Iterator[Loss]:
    """The job's wait for a disk, times the others' share of that disk.

    Linux does not say which disk a process uses. Of the likely ones, the least contended counts.
    """
    unwritten, last_s = 0.0, 0.0
    for span in spans:
        # Buffered writes reach the disk later, and are still the job's own.
        unwritten *= 0.5 ** (max(0.0, span.start_s - last_s) / _WRITEBACK_HALF_LIFE_S)
        unwritten += _WRITE_OVERHEAD * span.write_bytes
        last_s = span.end_s
        own_writes = unwritten + _JOURNAL_BYTES_PER_WAIT * span.switches if unwritten else 0.0
        shares = [_others_share(disk, span, own_writes) for disk in likely_disks(span)]
        unwritten -= min(unwritten, max((disk.write_bytes for disk in span.disks), default=0))
        if shares and span.read_bytes + own_writes and min(shares)[0] >= _LEAST_DISK_SHARE:
            likely, most = (span.disk_wait_s * share for share in min(shares))
            yield Loss("disk", span.start_s, span.end_s, likely, _LOW_FOR_DISK * likely, most)


def likely_disks(span: Span) -> list[DiskUse]:
    """The node's disks that could explain the job's traffic and its wait."""
    return [
        disk
        for disk in span.disks
        if disk.read_bytes >= _READS_SEEN * span.read_bytes
        and disk.queue_s >= _WAIT_SEEN * span.disk_wait_s
    ]


def _others_share(disk: DiskUse, span: Span, own_writes: float) -> tuple[float, float]:
    """The likely share and the largest. Bytes overstate large requests, and queues deep ones."""
    total = disk.read_bytes + disk.write_bytes
    own = min(disk.read_bytes, span.ranks * span.read_bytes)
    own += min(disk.write_bytes, span.ranks * own_writes)
    by_bytes = 1 - own / total if total else 0.0
    by_queue = max(0.0, 1 - span.disk_wait_s / disk.queue_s) if disk.queue_s else 0.0
    return min(by_bytes, by_queue), max(by_bytes, by_queue)
