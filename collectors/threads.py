"""What the threads of one process did since they were last read. Idle ones cost next to nothing."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from counterd.collectors import processes
from counterd.collectors.processes import Scheduling

_IDLE_READ_IN_TURN, _FEW = 24, 64
_ACTIVE_SHARE = 0.01  # of the busiest thread's time
_UNEXPLAINED_SHARE, _UNEXPLAINED_NS = 0.1, 5_000_000
_NOTHING = Scheduling(0, 0, 0)


class ThreadUsage(NamedTuple):
    pid: int
    tid: int
    run_ns: int
    wait_ns: int
    switches: int
    migrations: int | None
    is_new: bool


class Threads:
    """Those that ran last time are read, and a few others in turn.

    The rest are read only when the process has used CPU time that those do not explain.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._totals: dict[int, Scheduling] = {}
        self._migrations: dict[int, int] = {}
        self._active: list[int] = []
        self._turns = deque[int]()
        self.tids: list[int] = []
        self.looked_at: list[int] = []  # closely, in the last reading

    def read(self, count: int, cpu_ns: int) -> list[ThreadUsage]:
        """`count` threads live now, and the process has used `cpu_ns` since the last reading."""
        is_listed = count != len(self.tids) or 1 < count <= _IDLE_READ_IN_TURN
        if is_listed:
            self._list(count)
        in_turn = [self._turns[n] for n in range(min(len(self._turns), _IDLE_READ_IN_TURN))]
        self._turns.rotate(-len(in_turn))
        new = [tid for tid in self.tids if tid not in self._totals] if is_listed else []
        self.looked_at = list(dict.fromkeys([*self._active, *in_turn, *new[:_FEW]]))
        used = self._read(self.looked_at, closely=True)
        unexplained_ns = cpu_ns - sum(thread.run_ns for thread in used)
        if count > 1 and unexplained_ns > max(_UNEXPLAINED_SHARE * cpu_ns, _UNEXPLAINED_NS):
            if not is_listed:
                self._list(count)
            used += self._read(set(self.tids).difference(self.looked_at), closely=count <= _FEW)
        busiest_ns = max((thread.run_ns for thread in used), default=0)
        least_ns = _ACTIVE_SHARE * busiest_ns if len(used) > _IDLE_READ_IN_TURN else 0
        self._active = [thread.tid for thread in used if thread.run_ns >= least_ns]
        return used

    def since_reading(self, last: Scheduling) -> Scheduling:
        """Of the first thread, given its totals at its end."""
        return _growth(last, self._totals.get(self._pid))

    def _list(self, count: int) -> None:
        self.tids = [self._pid] if count == 1 else processes.threads(self._pid)
        living = set(self.tids)
        for tid in self._totals.keys() - living:
            del self._totals[tid]
            self._migrations.pop(tid, None)
        known = [tid for tid in self._turns if tid in living]
        self._turns = deque([*known, *living.difference(known)])

    def _read(self, tids: Iterable[int], *, closely: bool) -> list[ThreadUsage]:
        """Of those that have run. Only a close look gives migrations."""
        used = []
        for tid in tids:
            before, now = self._totals.get(tid), processes.scheduling(self._pid, tid)
            if now is None or now == before:
                continue
            if before and before.run_ns > now.run_ns:  # its number has passed to another thread
                before = None
            self._totals[tid] = now
            run_ns, wait_ns, switches = _growth(now, before)
            migrations = self._migrated(tid, switches) if closely else None
            used.append(
                ThreadUsage(self._pid, tid, run_ns, wait_ns, switches, migrations, before is None)
            )
        return used

    def _migrated(self, tid: int, switches: int) -> int | None:
        if not switches and tid in self._migrations:
            return 0
        if (total := processes.migrations(self._pid, tid)) is None:
            return None
        before, self._migrations[tid] = self._migrations.get(tid, 0), total
        return max(0, total - before)


def _growth(now: Scheduling, before: Scheduling | None) -> Scheduling:
    return Scheduling(
        *(max(0, new - old) for new, old in zip(now, before or _NOTHING, strict=True))
    )
