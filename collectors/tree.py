"""What a whole process tree has used since it was last read.

A child's totals pass to its parent when that waits for it, so the sum over the living holds every
child, however short its life. Only run-queue waits die with a thread. A process that has not run
since the last reading costs one system call.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from resource import struct_rusage
from typing import NamedTuple

from counterd.collectors import blocking, processes
from counterd.collectors.processes import Scheduling, Status
from counterd.collectors.threads import Threads, ThreadUsage

_BLOCK_BYTES = 512
_BUSY_NS, _BUSY_SHARE = 1_000_000, 0.1  # of the busiest thread's time
_LOST_NS = 50_000_000  # well above the 10 ms steps in which children's times are shown
_MOST_STATES = 32


class Totals(NamedTuple):
    cpu_ns: int = 0
    system_ns: int = 0
    minor_faults: int = 0
    major_faults: int = 0
    read_bytes: int = 0
    write_bytes: int = 0
    moved_bytes: int = 0
    io_calls: int = 0


class TreeUsage(NamedTuple):
    used: Totals
    threads: list[ThreadUsage]  # the living ones that ran
    thread_count: int
    traffic_known: bool
    is_stopped: bool = False  # all of it, by SIGSTOP or Ctrl-Z
    may_lose_children: bool = False  # some process has the kernel drop its ended children
    has_lost_children: bool = False  # CPU time that was seen has vanished with them
    ended_threads: Sequence[Scheduling] = ()  # the first of each process that we have collected


class Ended(NamedTuple):
    """A process of the tree that was our own child, and that we have collected."""

    pid: int
    usage: struct_rusage
    traffic: processes.Traffic | None  # None if it could no longer be read
    scheduling: Scheduling | None  # of its first thread


class _Process:
    __slots__ = ("own_cpu_ns", "shows_traffic", "status", "threads", "totals")

    def __init__(self, status: Status, threads: Threads) -> None:
        self.status, self.threads = status, threads
        self.totals, self.own_cpu_ns, self.shows_traffic = Totals(), 0, False


class ProcessTree:
    """`roots` lists the tree's tops, and `ended` what we have collected since the last call.

    With `is_flat`, the roots are all the processes, and their threads are not read.
    """

    def __init__(
        self,
        roots: Callable[[], Iterable[int]],
        ended: Callable[[], Iterable[Ended]] = tuple,
        ignored: int | None = None,
        *,
        is_flat: bool = False,
    ) -> None:
        self._roots, self._ended, self._ignored, self._is_flat = roots, ended, ignored, is_flat
        self._processes: dict[int, _Process] = {}  # parents before their children
        self._sum = self._debt = Totals()
        self._recent: dict[int, int] = {}  # the threads that ran last, with their processes
        self.busy_threads: list[int] = []  # the busiest first
        self.met_closed_process = False  # one that we may not look into, as when it is set-uid

    def __contains__(self, pid: int) -> bool:
        return pid in self._processes

    def __iter__(self) -> Iterator[int]:
        return iter(self._processes)

    def __len__(self) -> int:
        return len(self._processes)

    def statuses(self) -> dict[int, Status]:
        """As of the last reading, parents first."""
        return {pid: process.status for pid, process in self._processes.items()}

    def threads(self) -> list[int]:
        """As of the last reading: those that ran first."""
        every = (tid for process in self._processes.values() for tid in process.threads.tids)
        return list(dict.fromkeys([*self.busy_threads, *self._recent, *every]))

    def read(self) -> TreeUsage | None:
        """None when nothing of the tree is left to read."""
        earlier, self._processes = self._processes, {}
        collected = [(each, earlier.get(each.pid)) for each in self._ended()]
        ended = [_final_totals(*each) for each in collected]
        roots = dict.fromkeys(self._roots())
        # A process whose parent has ended is no longer below a root, so the known ones stay.
        queue = [pid for pid in earlier if pid in roots or not self._is_flat] + list(roots)
        threads: list[ThreadUsage] = []
        own_ns, recent = 0, dict[int, int]()
        for pid in queue:
            if pid in self._processes or pid == self._ignored:
                continue
            process = earlier.get(pid)
            if process and processes.cpu_ns(pid) == process.own_cpu_ns:
                self._processes[pid] = process
                continue
            if (status := processes.status(pid)) is None:
                continue
            if process is None or process.status.started != status.started:
                process = _Process(status, Threads(pid))
            grown_ns = max(0, status.own_cpu_ns - process.own_cpu_ns)
            own_ns += grown_ns
            if not self._is_flat:
                threads += (ran := process.threads.read(status.threads, grown_ns))
                recent |= {thread.tid: pid for thread in ran}
                queue += processes.children(pid, process.threads.looked_at)
            self._update(pid, process, status)
            self._processes[pid] = process
        if not self._processes and not ended:
            return None
        self._recent = recent or self._recent
        least_ns = max([_BUSY_NS, *(_BUSY_SHARE * thread.run_ns for thread in threads)])
        busy = sorted((t for t in threads if t.run_ns > least_ns), key=lambda t: -t.run_ns)
        self.busy_threads = [thread.tid for thread in busy]
        usage = self._usage(ended, threads, own_ns, bool(earlier.keys() - self._processes.keys()))
        last = [
            known.threads.since_reading(each.scheduling) if known else each.scheduling
            for each, known in collected
            if each.scheduling
        ]
        return usage._replace(ended_threads=last)

    def new_children(self) -> Iterator[int]:
        """Since the last reading. Of many threads, only those looked at then are asked."""
        for pid, each in self._processes.items():
            has_few = each.status.threads <= _MOST_STATES
            tids = processes.threads(pid) if has_few else each.threads.looked_at
            yield from (child for child in processes.children(pid, tids) if child not in self)

    def state(self) -> blocking.State:
        """What the tree is doing at this moment."""
        return blocking.look(self.threads_to_look_at(), may_trace=True)

    def threads_to_look_at(self) -> list[tuple[int, int]]:
        """Each as (pid, tid). Children come first: one that ends meanwhile has woken its parent.

        Of a large tree, only the threads that ran last are looked at, with their processes' first
        threads and their new children.
        """
        recent = list(self._recent.items())[:_MOST_STATES]
        queue = list(dict.fromkeys([*((pid, pid) for _, pid in recent), *recent]))
        if sum(process.status.threads for process in self._processes.values()) <= _MOST_STATES:
            queue = [
                (tid, pid) for pid, each in self._processes.items() for tid in each.threads.tids
            ]
        queue += [(pid, pid) for pid in self._roots() if pid not in self._processes]
        seen = {pid for _, pid in queue}
        for tid, pid in queue:
            for child in processes.children(pid, [tid]):
                if (
                    child not in seen
                    and child not in self._processes
                    and len(queue) < 2 * _MOST_STATES
                ):
                    seen.add(child)
                    queue += [(each, child) for each in processes.threads(child)[:_MOST_STATES]]
        return [(pid, tid) for tid, pid in reversed(queue) if pid != self._ignored]

    def _update(self, pid: int, process: _Process, status: Status) -> None:
        # Once its first thread has ended, a process shows these only through the others.
        living = (processes.threads(pid) or [pid])[-1] if status.state == "Z" else pid
        traffic = processes.traffic(living)
        process.totals = Totals(
            status.cpu_ns,
            status.system_ns,
            status.minor_faults,
            status.major_faults,
            *(traffic or _traffic_of(process.totals)),
        )
        process.status, process.own_cpu_ns = status, status.own_cpu_ns
        process.shows_traffic = bool(traffic)
        if traffic is None:  # one that has just ended hides it too, but holds no memory
            self.met_closed_process |= processes.resident_bytes(living)[0] > 0

    def _usage(
        self, ended: list[Totals], threads: list[ThreadUsage], own_ns: int, some_went: bool
    ) -> TreeUsage:
        """A process that has just gone is a debt, which its parent's totals normally repay.

        When they have not by the next reading, nobody waited for it, and the debt is dropped.
        """
        living = self._processes.values()
        before, self._sum = (
            _sum([self._debt, self._sum]),
            _sum([Totals(), *(p.totals for p in living)]),
        )
        owed = [new - old for new, old in zip(_sum([self._sum, *ended]), before, strict=True)]
        growth = Totals(*map(max, owed, Totals(cpu_ns=own_ns)))
        debt = Totals(*(paid - due for paid, due in zip(growth, owed, strict=True)))
        drops_children = any(process.status.ignores_children for process in living)
        is_unpaid = min(debt.cpu_ns, self._debt.cpu_ns) > _LOST_NS or (drops_children and some_went)
        self._debt = debt if some_went else Totals()
        return TreeUsage(
            growth,
            threads,
            sum(process.status.threads for process in living),
            bool(ended) or any(process.shows_traffic for process in living),
            {process.status.state for process in living} - {"Z"} == {"T"},
            drops_children,
            is_unpaid,
        )


def _sum(totals: list[Totals]) -> Totals:
    return Totals(*map(sum, zip(*totals, strict=True)))


def _traffic_of(totals: Totals) -> tuple[int, int, int, int]:
    return totals.read_bytes, totals.write_bytes, totals.moved_bytes, totals.io_calls


def _final_totals(ended: Ended, known: _Process | None) -> Totals:
    usage = ended.usage
    return Totals(
        round((usage.ru_utime + usage.ru_stime) * 1e9),
        round(usage.ru_stime * 1e9),
        usage.ru_minflt,
        usage.ru_majflt,
        usage.ru_inblock * _BLOCK_BYTES,
        usage.ru_oublock * _BLOCK_BYTES,
        *(ended.traffic or _traffic_of(known.totals if known else Totals()))[2:],
    )
