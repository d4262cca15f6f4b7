"""What a whole process tree has used since it was last read.

A child's totals pass to its parent when that waits for it, so the sum over the living holds every
child, however short its life. Only run-queue waits die with a thread.
"""

from collections.abc import Callable, Iterable, Iterator
from resource import struct_rusage
from typing import NamedTuple

from counterd.collectors import processes
from counterd.collectors.processes import Scheduling, Traffic

_BLOCK_BYTES = 512
_BUSY_NS = 1_000_000


class Totals(NamedTuple):
    cpu_ns: int = 0
    system_ns: int = 0
    minor_faults: int = 0
    major_faults: int = 0
    read_bytes: int = 0
    write_bytes: int = 0
    moved_bytes: int = 0


class TreeUsage(NamedTuple):
    used: Totals
    threads: list[Scheduling]  # what each living thread did; empty on a kernel without SCHED_INFO
    thread_count: int
    memory_bytes: int
    traffic_known: bool
    is_stopped: bool = False  # all of it, by SIGSTOP or Ctrl-Z


class _Process(NamedTuple):
    started: int
    own_cpu_ns: int
    totals: Totals


class ProcessTree:
    """`roots` lists the tree's tops. `reap` collects an ended one that is our own child."""

    def __init__(
        self,
        roots: Callable[[], Iterable[int]],
        reap: Callable[[int], struct_rusage | None] = lambda _: None,
        ignored: int | None = None,
    ) -> None:
        self._roots, self._reap, self._ignored = roots, reap, ignored
        self.busy_threads: list[int] = []
        self._processes: dict[int, _Process] = {}
        self._threads: dict[int, Scheduling] = {}
        self._debt = Totals()
        self.reaped: list[struct_rusage] = []
        self.met_closed_process = False  # one that we may not look into, as when it is set-uid

    def __contains__(self, pid: int) -> bool:
        return pid in self._processes

    def __iter__(self) -> Iterator[int]:
        return iter(self._processes)

    def __len__(self) -> int:
        return len(self._processes)

    def read(self) -> TreeUsage | None:
        """None when nothing of the tree is left to read."""
        earlier, earlier_threads = self._processes, self._threads
        self._processes, self._threads = {}, {}
        ended: list[Totals] = []
        own_growth = thread_count = private = shared = 0
        traffic_known, states = False, set[str]()
        for pid, tids in self.walk(earlier):
            status, before = processes.status(pid), earlier.get(pid)
            if status is None:
                continue
            if before is None or before.started != status.started:
                before = _Process(status.started, 0, Totals())
            own_growth += max(0, status.own_cpu_ns - before.own_cpu_ns)
            self._threads |= {tid: row for tid in tids if (row := processes.scheduling(pid, tid))}
            # Once its first thread has ended, a process shows these only through the others.
            living = tids[-1] if status.state == "Z" else pid
            traffic = processes.traffic(living)
            totals = Totals(*status[4:], *(traffic or Traffic(*before.totals[4:])))
            if status.state == "Z" and (usage := self._reap(pid)):
                self.reaped.append(usage)
                ended.append(_final_totals(usage, totals.moved_bytes))
                traffic_known = True
                continue
            self._processes[pid] = _Process(status.started, status.own_cpu_ns, totals)
            traffic_known |= traffic is not None
            thread_count += len(tids)
            states.add(status.state)
            anonymous, files = processes.resident_bytes(living)
            self.met_closed_process |= traffic is None and anonymous > 0
            private, shared = private + anonymous, max(shared, files)
        if not self._processes and not ended:
            return None
        threads = {tid: _since(earlier_threads.get(tid), row) for tid, row in self._threads.items()}
        least_ns = max([_BUSY_NS, *(thread.run_ns / 10 for thread in threads.values())])
        self.busy_threads = [tid for tid, thread in threads.items() if thread.run_ns > least_ns]
        return TreeUsage(
            self._growth(earlier, ended, own_growth),
            list(threads.values()),
            thread_count,
            private + shared,
            traffic_known,
            states - {"Z"} == {"T"},
        )

    def state(self) -> str:
        """R if any thread can run, else D if any is blocked on a device, else S."""
        state = "S"
        # Children first: one that ends meanwhile has woken its parent.
        for pid, tids in reversed(list(self.walk(self._processes))):
            for tid in tids:
                found = processes.thread_state(pid, tid)
                if found == "R":
                    return found
                state = "D" if found == "D" else state
        return state

    def walk(self, known: dict[int, _Process]) -> Iterable[tuple[int, list[int]]]:
        seen = set[int]()
        for pid, tids in processes.walk(self._roots()):
            seen.add(pid)
            if pid != self._ignored:
                yield pid, tids
        # A process whose parent has ended is no longer below a root.
        orphans = [
            pid
            for pid in known.keys() - seen
            if (status := processes.status(pid)) and status.started == known[pid].started
        ]
        yield from ((pid, tids) for pid, tids in processes.walk(orphans) if pid not in seen)

    def _growth(self, earlier: dict[int, _Process], ended: list[Totals], own_ns: int) -> Totals:
        """A process that has just gone is a debt, which its parent's totals normally repay.

        When they have not by the next reading, nobody waited for it, and the debt is dropped.
        """
        now = _sum([*ended, *(process.totals for process in self._processes.values())])
        before = _sum([self._debt, *(process.totals for process in earlier.values())])
        owed = [new - old for new, old in zip(now, before, strict=True)]
        growth = Totals(*map(max, owed, Totals(cpu_ns=own_ns)))
        some_went = earlier.keys() - self._processes.keys()
        self._debt = Totals(*(g - o for g, o in zip(growth, owed, strict=True) if some_went))
        return growth


def _sum(totals: list[Totals]) -> Totals:
    return Totals(*map(sum, zip(*totals, strict=True)))


def _since(before: Scheduling | None, now: Scheduling) -> Scheduling:
    if before is None or before.run_ns > now.run_ns:
        return now
    return Scheduling(*(max(0, new - old) for new, old in zip(now, before, strict=True)))


def _final_totals(usage: struct_rusage, moved_bytes: int) -> Totals:
    return Totals(
        round((usage.ru_utime + usage.ru_stime) * 1e9),
        round(usage.ru_stime * 1e9),
        usage.ru_minflt,
        usage.ru_majflt,
        usage.ru_inblock * _BLOCK_BYTES,
        usage.ru_oublock * _BLOCK_BYTES,
        moved_bytes,
    )
