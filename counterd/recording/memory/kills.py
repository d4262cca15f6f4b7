"""Whether a kill for want of memory was the job's, in a cgroup that others are in too.

The kernel counts its victims, but does not name them to a user. It picks the largest process, so
the victim is the job's if the job lost a process at that time which can have been the largest.
"""

import math
import time
from pathlib import Path

from counterd.collectors import limits, processes
from counterd.collectors.cgroup import Cgroup
from counterd.collectors.memory import node
from counterd.collectors.memory.cgroup import kill_counter, room_in, tightest_limit

_DYING_S = 1.0  # a victim is counted before it dies, and gives up its memory after that
_MOST_OF_THE_ROOM = 0.8


class SharedKills:
    """`folders` are the job's memory cgroup and those above it; without any, the node's count."""

    def __init__(self, folders: list[Path], node_kills: int) -> None:
        self.folders, self.is_proven = folders, False
        self._counter = kill_counter(folders[0]) if folders else None
        self._count = self._read()
        self._killed_at = self._lost_at = -math.inf
        self._lost_bytes = self._least_victim = 0
        self._room_of_unseen = math.inf
        if self._count and node.kills() > node_kills and folders:
            self._count -= 1  # it may have come since the job began

    def check(self, ended_bytes: int | None) -> None:
        """`ended_bytes`: what the job's processes held that have ended since the last check."""
        now = time.monotonic()
        if ended_bytes is not None:
            is_same_loss = now - self._lost_at < _DYING_S
            self._lost_bytes = max(ended_bytes, self._lost_bytes if is_same_loss else 0)
            self._lost_at = now
        if (count := self._read()) > self._count:
            self._count, self._killed_at = count, now
        if not self.is_proven and now - min(self._killed_at, self._lost_at) < _DYING_S:
            room = self._measure_room()
            if room >= self._least_victim:  # or else the victim has yet to give up its memory
                # Another's process that left this room would have been the larger one.
                self.is_proven = self._lost_bytes > room / 2
                self._room_of_unseen = min(self._room_of_unseen, room)

    def conclude(self, largest_bytes: int, ended_at: float, *, died_of_sigkill: bool) -> None:
        """With the size of the job's largest process, which is known once it is collected."""
        if ended_at - self._killed_at < _DYING_S:
            if (room := self._measure_room()) >= self._least_victim:  # the victim was never seen
                self._room_of_unseen = min(self._room_of_unseen, room)
            self.is_proven |= died_of_sigkill and largest_bytes >= self._least_victim
        self.is_proven |= largest_bytes > _MOST_OF_THE_ROOM * self._room_of_unseen

    def close(self) -> None:
        if self._counter:
            self._counter.close()

    def _read(self) -> int:
        if self._counter is None:
            return node.kills()
        return node.figure(self._counter.read(), b"oom_kill") or 0

    def _measure_room(self) -> int:
        """What is free under the tightest limit. Also finds the least size of a victim."""
        limit, room = limits.memory_limit([]), node.available_bytes()
        loads = processes.read("/proc/loadavg").split()
        members = int(loads[3].partition(b"/")[2])
        if tightest := tightest_limit(self.folders):
            folder, limit = tightest
            room, members = min(room, room_in(folder)), len(Cgroup(str(folder)).pids())
        self._least_victim = limit // (2 * (members + 1))
        return room
