"""The kernel forgets how long an ended thread waited for a CPU, so that is estimated."""

import math
from collections.abc import Sequence

_NOTABLE_SHARE, _STARVED_SHARE, _LEAST_LOOKS = 0.1, 0.8, 8


class EndedWaits:
    """Its times are in any one unit. `run` and `wait` are those of the threads that still live."""

    def __init__(self) -> None:
        self._wait_per_run, self._threads_ready = 0.0, 1.0
        self._waiting_share = 0.0  # of the last few ticks
        self.has_learnt = False

    def follow(self, wall: float, cpu: float, wait: float) -> None:
        """From every tick."""
        self._waiting_share = (self._waiting_share + max(0.0, min(wait, wall - cpu)) / wall) / 2

    def in_last_tick(self, wall: float, cpu: float, wait: float) -> float:
        """A starved job runs too little for its CPU time to tell how long it waited."""
        return max(wait, wall - cpu) if self._waiting_share > _STARVED_SHARE else wait

    def learn(self, wall: float, run: float, wait: float) -> None:
        """From a tick in which no thread ended."""
        self._wait_per_run, self._threads_ready = wait / run, max(1.0, (run + wait) / wall)
        self.has_learnt = True

    def estimate(
        self, wall: float, cpu: float, run: float, wait: float, states: Sequence[str]
    ) -> float:
        """As the job's threads waited before, or as often as it was ready in `states`."""
        known = cpu + wait
        as_before = min((cpu - run) * self._wait_per_run, wall * self._threads_ready - known)
        is_crowded = wait > max(run, _NOTABLE_SHARE * (wall - known))
        ready = 0.0
        if len(states) >= (1 if is_crowded else _LEAST_LOOKS):
            ready = states.count("ready") / len(states)
            if not is_crowded:  # chance must not invent a neighbour
                ready -= 2 * math.sqrt(ready * (1 - ready) / len(states))
        return max(0.0, as_before, ready * wall - known)

    def fade(self) -> None:
        """What held for threads long gone need not hold now."""
        self._wait_per_run /= 2
