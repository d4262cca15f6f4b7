"""Learning at once that a process has ended, where its cgroup does not tell: on version 1."""

import os
import selectors
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from counterd.collectors import raw_calls


class Exits:
    """It watches one process for each cgroup."""

    def __init__(self, selector: selectors.BaseSelector) -> None:
        self._selector = selector
        self._descriptors: dict[str, int] = {}

    def watch(self, place: str, pid: int, ended: Callable[[], None]) -> None:
        if place not in self._descriptors:
            with suppress(OSError):  # it has just ended, or this is Linux before 5.3
                self._descriptors[place] = fd = raw_calls.call("pidfd_open", pid, 0)
                self._selector.register(fd, selectors.EVENT_READ, partial(self._tell, place, ended))

    def forget(self, place: str) -> None:
        if (fd := self._descriptors.pop(place, None)) is not None:
            self._selector.unregister(fd)
            os.close(fd)

    def _tell(self, place: str, ended: Callable[[], None]) -> None:
        self.forget(place)
        ended()
