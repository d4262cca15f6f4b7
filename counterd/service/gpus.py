"""One monitor of the node's GPUs for all jobs. A node without any imports none of it."""

from typing import TYPE_CHECKING

from counterd.base.daemon.config import Config

if TYPE_CHECKING:
    from counterd.collectors.gpu.monitor import Monitor

_PERIOD_S = 1.0


class Gpus:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._monitor: Monitor | None = None
        self._is_paused = False

    def monitor(self) -> "Monitor":
        from counterd.collectors.gpu.monitor import Monitor

        if self._monitor is None:
            self._monitor = Monitor(_PERIOD_S, pm_sampling=self.config.gpu_pm_sampling)
            if self._is_paused:
                self._monitor.pause()
        return self._monitor

    def set_paused(self, paused: bool) -> None:
        if self._monitor and paused != self._is_paused:
            (self._monitor.pause if paused else self._monitor.resume)()
        self._is_paused = paused
