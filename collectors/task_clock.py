"""The CPU time of threads and their later descendants, whether or not anybody waits for them."""

from collections.abc import Iterable
from contextlib import suppress

from counterd.collectors.counters.groups import OpenGroup
from counterd.collectors.counters.names import Event, software_counter
from counterd.collectors.perf_event import Target

# It counts time in the kernel too, though it is opened for user mode, as anybody may.
_COUNTER = software_counter(Event("task-clock", "task-clock", "user"))


class TaskClock:
    """One inherited event. It adds a little to each of the job's forks and context switches."""

    def __init__(self, tids: Iterable[int], *, on_exec: bool = False) -> None:
        """Raises OSError where perf_event is forbidden."""
        self._events: list[OpenGroup] = []
        try:
            for tid in tids:
                with suppress(ProcessLookupError):
                    event = OpenGroup([_COUNTER], Target(tid), inherit=True, on_exec=on_exec)
                    self._events.append(event)
        except OSError:
            self.close()
            raise
        if not on_exec:
            for event in self._events:
                event.switch(True)

    def read_ns(self) -> int:
        """Since the last reading."""
        return sum(counts[-1] for event in self._events if (counts := event.read()))

    def close(self) -> None:
        while self._events:
            self._events.pop().close()
