"""The node's own record, for the admin: the sockets' events, CPU use, disks and pressure."""

import math
import os
import time

from counterd.recording.loop import Recording
from counterd.recording.sources.counters import CounterSource
from counterd.recording.sources.node import NodeSource
from counterd.service.job import BOOT, Instruments
from counterd.store.identity import PAUSE, Pause
from counterd.store.rows import JobInfo
from counterd.store.writer import Store

_SHORTEST_TICK_S = 9.5


class _SlowRecording(Recording):
    def tick(self, now: float) -> None:
        if now - self.origin - self._last_end_s >= _SHORTEST_TICK_S:
            super().tick(now)


class NodeRecord:
    def __init__(self, store: Store, instruments: Instruments) -> None:
        host = os.uname().nodename
        self.writer = store.add_job(JobInfo(host, "node", host=host, started_at=time.time()))
        self.recording = _SlowRecording(self.writer, instruments.warn, commit_period_s=math.inf)
        self.counters = CounterSource([], events=instruments.options.events, shared=True)
        self.recording.add("counters", lambda: self.counters)
        self.recording.add("node", lambda: NodeSource(instruments.node, lambda: instruments.online))

    def pause_until(self, until: float) -> None:
        """Call it again when that time has come."""
        self.writer.set_fact(PAUSE, Pause(BOOT, until))
        (self.counters.pause if time.monotonic() < until else self.counters.resume)()
