"""The kernel books a wait for a CPU when it ends, which for a starved job takes whole ticks."""

from collections.abc import Callable

_MOST_CPU_SHARE, _STARVED_SHARE = 0.1, 0.8


class Starvation:
    """Books those waits in advance, so that they also count if the job ends first."""

    def __init__(self, is_ready: Callable[[], bool], has_ended: Callable[[], bool]) -> None:
        self.goes_on = False  # at the end of the last tick
        self._is_ready, self._has_ended = is_ready, has_ended
        self._advanced_us = self._unsure_us = 0

    def wait_us(self, wall_us: float, cpu_us: int, booked_us: int) -> int:
        """The tick's own waits, from those that the kernel booked in it."""
        wait_us = max(0, booked_us - self._advanced_us)
        hardly_ran = cpu_us < _MOST_CPU_SHARE * wall_us
        was_starved = self.goes_on and hardly_ran
        # One look could meet a job that sleeps a lot just as it wakes.
        is_ready = (was_starved or not cpu_us) and self._is_ready()
        self.goes_on = is_ready or (hardly_ran and wait_us > _STARVED_SHARE * wall_us)
        stopped_us = round(wall_us) - cpu_us - wait_us
        if not (was_starved and (is_ready or self._has_ended())):
            self._advanced_us, self._unsure_us = 0, max(0, stopped_us)
            return wait_us
        advance_us, self._unsure_us = max(0, stopped_us + self._unsure_us), 0
        self._advanced_us = max(0, self._advanced_us - booked_us) + advance_us
        return wait_us + advance_us
