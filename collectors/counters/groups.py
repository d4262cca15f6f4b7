"""Groups of open events: switching them, and reading what they counted since the last time."""

import errno
import fcntl
import os
import struct
from collections.abc import Sequence
from operator import sub
from typing import NamedTuple, Self

from counterd.collectors import perf_event
from counterd.collectors.counters.names import Counter
from counterd.collectors.perf_event import Target

_EXCLUDE_USER = 1 << 4
_MODE_FLAGS = {
    "all": 0,
    "user": perf_event.EXCLUDE_KERNEL | perf_event.EXCLUDE_HV,
    "kernel": _EXCLUDE_USER | perf_event.EXCLUDE_HV,
}
_READ_TIMES, _READ_GROUP = 1 | 2, 8
_ALONE = struct.Struct("=3Q")
_OPEN_ATTEMPTS = 5


class Delta(NamedTuple):
    enabled_ns: int
    running_ns: int
    values: list[int]

    def scaled(self) -> list[float]:
        """Estimates for all of the enabled time; zeros if the group never ran."""
        factor = self.enabled_ns / self.running_ns if self.running_ns else 0.0
        return [value * factor for value in self.values]


class OpenGroup:
    """Events that the kernel schedules together, on one thread or CPU. It starts switched off."""

    def __init__(
        self,
        counters: Sequence[Counter],
        target: Target,
        *,
        inherit: bool = False,
        on_exec: bool = False,
    ) -> None:
        self._fds: list[int] = []
        self._inherit = inherit
        self._last: tuple[int, ...] = (0,) * (2 + len(counters))
        self._layout = struct.Struct(f"={3 + len(counters)}Q")
        for attempt in range(1, _OPEN_ATTEMPTS + 1):
            try:
                self._open(counters, target, on_exec)
                return
            except OSError as error:
                # A thread that forks between the leader and a member makes the member invalid.
                raced = inherit and self._fds and error.errno == errno.EINVAL
                self.close()
                if not raced or attempt == _OPEN_ATTEMPTS:
                    raise

    def _open(self, counters: Sequence[Counter], target: Target, on_exec: bool) -> None:
        leader_flags = perf_event.DISABLED | (perf_event.ENABLE_ON_EXEC if on_exec else 0)
        for counter in counters:
            flags = _MODE_FLAGS[counter.mode] | (0 if self._fds else leader_flags)
            attr = counter.attr._replace(
                flags=flags | (perf_event.INHERIT if self._inherit else 0),
                read_format=_READ_TIMES | (0 if self._inherit else _READ_GROUP),
            )
            self._fds.append(perf_event.open_event(attr, target, self._fds[0] if self._fds else -1))

    def switch(self, on: bool) -> None:
        """Members follow their leader, in inherited copies too."""
        fcntl.ioctl(self._fds[0], perf_event.IOC_ENABLE if on else perf_event.IOC_DISABLE, 0)

    def read(self) -> list[int] | None:
        """Enabled time, running time and values since the last read. None: the group is broken."""
        try:
            if self._inherit:
                # Reading an inherited group at once fails with ECHILD while children come and go.
                first, enabled, running = _ALONE.unpack(os.read(self._fds[0], _ALONE.size))
                # If the leader has not run, what members gained since belongs to the next read.
                others = self._last[3:] if running == self._last[1] else map(_value, self._fds[1:])
                now = (enabled, running, first, *others)
            else:
                now = self._layout.unpack(os.read(self._fds[0], self._layout.size))[1:]
        except struct.error:
            # A CPU that goes offline detaches the members; an event in error reads as empty.
            return None
        last, self._last = self._last, now
        return list(map(sub, now, last))

    def close(self) -> None:
        while self._fds:
            os.close(self._fds.pop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _value(fd: int) -> int:
    value: int = _ALONE.unpack(os.read(fd, _ALONE.size))[0]
    return value


class SummedGroup:
    """The same group on many threads, CPUs or memory controllers."""

    def __init__(self) -> None:
        self.parts: dict[tuple[int, int], OpenGroup] = {}
        self._unreported: list[list[int]] = []

    def switch(self, on: bool) -> None:
        for part in self.parts.values():
            part.switch(on)

    def drop(self, key: tuple[int, int]) -> None:
        """Close one part. What it counted last goes into the next read."""
        with self.parts.pop(key) as part:
            if last := part.read():
                self._unreported.append(last)

    def read(self) -> Delta | None:
        """None if it is open nowhere."""
        readings, self._unreported = self._unreported, []
        for key, part in list(self.parts.items()):
            if reading := part.read():
                readings.append(reading)
            else:
                self.parts.pop(key).close()
        if not readings:
            return None
        enabled, running, *values = map(sum, zip(*readings, strict=True))
        return Delta(enabled, running, values)

    def close(self) -> None:
        while self.parts:
            self.parts.popitem()[1].close()
