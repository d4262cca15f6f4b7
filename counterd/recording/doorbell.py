"""Sleeping until a time has come, the job has ended, or a source has something to read."""

import select
from collections.abc import Collection


class Doorbell:
    def __init__(self) -> None:
        self._poll = select.poll()
        self._listeners: dict[object, Collection[int]] = {}
        self._by_descriptor: dict[int, object] = {}

    def listen(self, listener: object, descriptors: Collection[int]) -> None:
        """To these in place of its earlier ones, which must still be open or not yet reused."""
        earlier = self._listeners.get(listener, ())
        if earlier is not descriptors:
            for fd in earlier:
                self._forget(fd)
            for fd in descriptors:
                self._poll.register(fd, select.POLLIN)
                self._by_descriptor[fd] = listener
            self._listeners[listener] = descriptors

    def sleep(self, seconds: float) -> list[object]:
        """Returns the listeners that were rung for."""
        events = self._poll.poll(1000 * seconds)
        rung = [self._by_descriptor[fd] for fd, _ in events]
        for fd, event in events:
            if event != select.POLLIN:  # it has hung up, and would ring for ever
                self._forget(fd)
        return rung

    def _forget(self, fd: int) -> None:
        if self._by_descriptor.pop(fd, None) is not None:
            self._poll.unregister(fd)
