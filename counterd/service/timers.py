"""Timers that cannot keep the daemon from its other work."""

import time
from collections.abc import Callable
from sched import Event, scheduler
from typing import Any


class Timers(scheduler):
    """A round runs only what was due as it began.

    On a busy node each action may outlast the delay of the next. The standard `run` then never
    returns, and a job can come and go before its cgroup is noticed.
    """

    def __init__(self) -> None:
        self._round_began = time.monotonic()
        super().__init__(lambda: self._round_began, lambda _: None)

    def enter(
        self, delay: float, priority: Any, action: Callable[..., Any], *rest: Any, **named: Any
    ) -> Event:
        return self.enterabs(time.monotonic() + delay, priority, action, *rest, **named)

    def run_round(self) -> float:
        """Gives the seconds until the next is due."""
        self._round_began = time.monotonic()
        delay_s = self.run(blocking=False) or 0.0
        return max(0.0, self._round_began + delay_s - time.monotonic())
