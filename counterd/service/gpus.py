"""One monitor of the node's GPUs for all jobs. A node without any imports none of it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from counterd.collectors import gpu
from counterd.recording.loop import Source
from counterd.service.config import Config
from counterd.store.writer import JobWriter

if TYPE_CHECKING:
    from counterd.collectors.gpu.monitor import Monitor


class Gpus:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._monitor: Monitor | None = None
        self._is_paused = False

    def open(self, writer: JobWriter, owns: Callable[[int], bool]) -> Source | None:
        if not self.config.gpu or not gpu.present():
            return None
        from counterd.collectors.gpu.monitor import Monitor
        from counterd.recording.gpu import ActivitySource
        from counterd.store.gpu import GpuTables

        if self._monitor is None:
            self._monitor = Monitor(1.0, pm_sampling=self.config.gpu_pm_sampling)
            if self._is_paused:
                self._monitor.pause()
        return ActivitySource(self._monitor, GpuTables(writer), owns)

    def set_paused(self, paused: bool) -> None:
        if self._monitor and paused != self._is_paused:
            (self._monitor.pause if paused else self._monitor.resume)()
        self._is_paused = paused
