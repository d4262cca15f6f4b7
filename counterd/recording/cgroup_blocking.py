"""How long another user's job is blocked, and on what, as far as the daemon can tell.

Pressure counts only waits for pages. A call to an NFS server, and most of Lustre's and GPFS's
waits, show in nothing but the thread's state. So a job that is often stopped is looked at: seldom
while it merely sleeps, and often once it has been found blocked.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from counterd.collectors import blocking, nfs
from counterd.collectors.blocking import UNBLOCKED, State
from counterd.collectors.node import Node
from counterd.recording.blocked_time import BlockedTime, by_cause
from counterd.recording.pace import Pace
from counterd.store.writer import JobWriter

_SELDOM, _OFTEN = Pace(1 / 4, 1.0, 8.0), Pace(1 / 64, 1 / 8, 1.0)
_LOOKS_TO_CALM_DOWN = 16
_SHORTEST_COMPARISON_S = 0.1
_EXPLAINING_SHARE = 0.5  # of the blocked time
_NFS_CALLS_PER_S = 4  # of blocked time; an unused mount only renews its lease


class _NodeWork(NamedTuple):
    """Running totals."""

    at: float
    disks_busy_s: float
    nfs_calls: int
    nfs_bytes: int


class CgroupBlocking:
    def __init__(self, look: Callable[[], State], node: Node) -> None:
        self._look, self._node = look, node
        self._born = self._looked_at = time.monotonic()
        self._due = self._born + _OFTEN.shortest_s
        self._alert_for = 0  # looks
        self._looks = defaultdict[State, float](float)  # the seconds that they stand for
        self._earlier_looks: dict[State, float] = {}
        self._time = BlockedTime()
        self._since: _NodeWork | None = None  # when it was found blocked on something unknown
        self._unexplained_s = self._paging_s = 0.0  # since then

    def poll(self) -> float:
        """Look if it is time to. Returns the seconds until it is time again."""
        now = time.monotonic()
        if now >= self._due:
            state = self._look()
            self._looks[state] += min(now - self._looked_at, self._period_s(now))
            self._alert_for = self._alert_for - 1 if state in UNBLOCKED else _LOOKS_TO_CALM_DOWN
            if state == "unknown" and self._since is None:
                self._since = self._node_work()
            period_s = self._period_s(now)
            self._looked_at, self._due = now, now + period_s - now % period_s
        return self._due - now

    def blocked_us(self, stopped_us: int, paging_us: int, writer: JobWriter) -> int:
        """Of a reading's time with no thread ready. Pressure has shown `paging_us` of it."""
        looks, self._looks = self._looks, defaultdict(float)
        if looks.keys() - {"ready"}:
            self._earlier_looks = looks
        parts = by_cause(stopped_us / 1e6, self._earlier_looks)
        looked_s, paging_s = sum(parts.values()), paging_us / 1e6
        if not (looked_s or paging_s or self._since):
            return 0
        self._unexplained_s += parts.pop("unknown", 0.0)
        self._paging_s += paging_s if self._since else 0.0
        for cause, seconds in parts.items():
            self._time.seen_s[cause] += seconds
        self._time.seen_s["storage"] += max(0.0, paging_s - looked_s)
        self._explain()
        self._time.store(writer)
        return max(paging_us, round(looked_s * 1e6))

    def _period_s(self, now: float) -> float:
        return (_OFTEN if self._alert_for > 0 else _SELDOM).period_s(now - self._born)

    def _explain(self) -> None:
        """Put the unexplained time down to whatever the node was busy with meanwhile."""
        before = self._since
        if before is None or time.monotonic() - before.at < _SHORTEST_COMPARISON_S:
            return
        now = self._node_work()
        if self._unexplained_s:
            cause = self._likely_cause(before, now)
            times = self._time.seen_s if cause in ("storage", "unknown") else self._time.inferred_s
            times[cause] += self._unexplained_s
            if cause == "NFS":
                self._time.node_nfs_bytes += max(0, now.nfs_bytes - before.nfs_bytes)
        self._since = now if "unknown" in self._earlier_looks else None
        self._unexplained_s = self._paging_s = 0.0

    def _likely_cause(self, before: _NodeWork, now: _NodeWork) -> str:
        blocked_s = min(self._unexplained_s, now.at - before.at)
        uses_disks = now.disks_busy_s - before.disks_busy_s > _EXPLAINING_SHARE * blocked_s
        uses_nfs = now.nfs_calls - before.nfs_calls > _NFS_CALLS_PER_S * blocked_s
        has_gpfs = blocking.has_file_system("gpfs")  # which publishes no counts
        if uses_nfs and not uses_disks:
            return "NFS or GPFS" if has_gpfs else "NFS"
        if uses_disks or self._paging_s > _EXPLAINING_SHARE * self._unexplained_s:
            return "storage"
        return "GPFS" if has_gpfs else "unknown"

    def _node_work(self) -> _NodeWork:
        busy_us = sum(disk.queue_us for disk in self._node.totals().disks.values())
        return _NodeWork(time.monotonic(), busy_us / 1e6, nfs.calls(), nfs.transferred_bytes())
