"""Groups of open events: switching them, and reading what they counted since the last time."""

import errno
import fcntl
import os
import struct
import sys
from array import array
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

from counterd.collectors import perf_event
from counterd.collectors.counters.names import Counter
from counterd.collectors.perf_event import Target

_PINNED, _EXCLUDE_USER = 1 << 2, 1 << 4
_MODE_FLAGS = {
    "all": 0,
    "user": perf_event.EXCLUDE_KERNEL | perf_event.EXCLUDE_HV,
    "kernel": _EXCLUDE_USER | perf_event.EXCLUDE_HV,
}
_READ_TIMES, _READ_GROUP = 1 | 2, 8
_ALONE = struct.Struct("=3Q")
_RUNNING = slice(16, 24)  # in the kernel's reading of a group
_OPEN_ATTEMPTS = 5
_IS_BIG_ENDIAN = sys.byteorder == "big"

# Counts as the 64-bit words of one integer, the first word lowest. Python adds two of these in one
# step, where it would take a step for each item of a list.
Packed = int
WORD_BITS = 64
TIMES = 2  # the words before a group's values: its enabled and its running time


class Delta(NamedTuple):
    enabled_ns: int
    running_ns: int
    values: list[int]

    def scaled(self) -> list[float]:
        """Estimates for all of the enabled time; zeros if the group never ran."""
        factor = self.enabled_ns / self.running_ns if self.running_ns else 0.0
        return [value * factor for value in self.values]


def unpack(packed: Packed, words: int) -> list[int]:
    """A count that stepped back comes out negative."""
    signs, layout = _layout(words)
    # With its sign bit added, no word borrows from the next.
    text = (((packed + signs) ^ signs) % (1 << WORD_BITS * words)).to_bytes(layout.size, "little")
    return list(layout.unpack(text))


@cache
def _layout(words: int) -> tuple[Packed, struct.Struct]:
    return sum(1 << WORD_BITS * (n + 1) - 1 for n in range(words)), struct.Struct(f"<{words}q")


def _little_endian(text: bytes) -> bytes:
    words = array("Q", text)
    words.byteswap()
    return words.tobytes()


class OpenGroup:
    """Events that the kernel schedules together, on one thread or CPU. It starts switched off.

    A pinned group stays out of the kernel's rotation. If it ever finds no counters, its time stands
    still until it is switched on again.
    """

    __slots__ = (
        "_events",
        "_fds",
        "_inherit",
        "_last",
        "_last_text",
        "_leader",
        "_pinned",
        "_size",
    )

    def __init__(
        self,
        counters: Sequence[Counter],
        target: Target,
        *,
        inherit: bool = False,
        on_exec: bool = False,
        pinned: bool = False,
    ) -> None:
        self._fds: list[int] = []
        self._inherit, self._pinned = inherit, pinned
        self._events, self._size = len(counters), 8 * (3 + len(counters))
        self._last_text = b"?"  # no reading equals it
        self._last: Packed = 0
        for attempt in range(1, _OPEN_ATTEMPTS + 1):
            try:
                self._open(counters, target, on_exec)
                self._leader = self._fds[0]
                return
            except OSError as error:
                # A thread that forks between the leader and a member makes the member invalid.
                raced = inherit and self._fds and error.errno == errno.EINVAL
                self.close()
                if not raced or attempt == _OPEN_ATTEMPTS:
                    raise

    def _open(self, counters: Sequence[Counter], target: Target, on_exec: bool) -> None:
        leader_flags = perf_event.DISABLED | (perf_event.ENABLE_ON_EXEC if on_exec else 0)
        leader_flags |= _PINNED if self._pinned else 0
        for counter in counters:
            flags = _MODE_FLAGS[counter.mode] | (0 if self._fds else leader_flags)
            attr = counter.attr._replace(
                flags=flags | (perf_event.INHERIT if self._inherit else 0),
                read_format=_READ_TIMES | (0 if self._inherit else _READ_GROUP),
            )
            self._fds.append(perf_event.open_event(attr, target, self._fds[0] if self._fds else -1))

    def switch(self, on: bool) -> None:
        """Members follow their leader, in inherited copies too."""
        fcntl.ioctl(self._leader, perf_event.IOC_ENABLE if on else perf_event.IOC_DISABLE, 0)

    def read(self) -> list[int] | None:
        """Enabled time, running time and values since the last read. None: the group is broken."""
        packed = self.read_packed()
        return None if packed is None else unpack(packed, TIMES + self._events)

    def read_packed(self) -> Packed | None:
        text = self._read_singly() if self._inherit else os.read(self._leader, self._size)
        if text == self._last_text or (self._pinned and not text):
            return 0
        if len(text) != self._size:
            # A CPU that goes offline detaches the members.
            return None
        last, self._last_text = self._last, text
        words = text[8:]  # after the number of events
        self._last = int.from_bytes(_little_endian(words) if _IS_BIG_ENDIAN else words, "little")
        return self._last - last

    def _read_singly(self) -> bytes:
        """Reading an inherited group at once fails with ECHILD while children come and go."""
        if not (leader := os.read(self._leader, _ALONE.size)):
            return b""
        first, enabled, running = _ALONE.unpack(leader)
        text = struct.pack("=4Q", self._events, enabled, running, first)
        if text[_RUNNING] == self._last_text[_RUNNING]:
            # The leader has not run, so what members gained since belongs to the next read.
            return text + self._last_text[len(text) :]
        return text + b"".join(os.read(fd, _ALONE.size)[:8] for fd in self._fds[1:])

    def close(self) -> None:
        self._leader = -1
        while self._fds:
            os.close(self._fds.pop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
