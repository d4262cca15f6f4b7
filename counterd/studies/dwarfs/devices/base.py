"""What a dwarf needs of a device."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.collectors.gpu import records
from counterd.collectors.gpu.records import Kernel, Launch

Array = NDArray[Any]
UPLOAD, DOWNLOAD, COPY = "[upload]", "[download]", "[copy]"


class Buffer(NamedTuple):
    handle: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Device(ABC):
    """Commands run in order. Each is timed by the device's own clock."""

    prelude: str  # makes the kernel files valid in this device's language

    def __init__(self, name: str, largest_group: int, group: int, carveout: int | None) -> None:
        if group > largest_group:
            raise ValueError(f"{name} takes work groups of at most {largest_group}")
        self.record, self.group, self.carveout = records.Device(name=name), group, carveout
        self._pending: list[tuple[Kernel, Any]] = []

    def build(self, source: str) -> None:
        self._build(f"#define GROUP {self.group}\n{self.prelude}\n{source}")

    def upload(self, array: Array) -> Buffer:
        buffer = self.empty(array.shape, array.dtype)
        self._copied(UPLOAD, self._write(buffer, np.ascontiguousarray(array)))
        return buffer

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        kind = np.dtype(dtype)
        return Buffer(self._allocate(int(np.prod(shape)) * kind.itemsize), shape, kind)

    def download(self, buffer: Buffer) -> Array:
        array = np.empty(buffer.shape, buffer.dtype)
        self._copied(DOWNLOAD, self._read(buffer, array))
        return array

    def copy(self, target: Buffer, source: Buffer) -> None:
        size = int(np.prod(source.shape)) * source.dtype.itemsize
        self._copied(COPY, self._copy(target, source, size))

    def launch(
        self, name: str, items: int, *arguments: Buffer | float, rows: int = 1, group: int = 0
    ) -> None:
        """Run at least `items` work-items in each row. Numbers are passed as int and float."""
        group = group or self.group
        grid = (-(-items // group), rows, 1)
        plain = [
            each.handle
            if isinstance(each, Buffer)
            else (np.int32 if isinstance(each, int) else np.float32)(each)
            for each in arguments
        ]
        kernel = Kernel(name, self.record, grid, (group, 1, 1), carveout_percent=self.carveout)
        self._pending.append((kernel, self._launch(name, grid[:2], group, plain)))

    def finish(self) -> list[Launch]:
        """Wait, and give all that ran since the last call."""
        self._wait()
        pending, self._pending = self._pending, []
        return [Launch(kernel, None, *self._times(event)) for kernel, event in pending]

    def _copied(self, name: str, event: Any) -> None:
        self._pending.append((Kernel(name, self.record, is_copy=True), event))

    @abstractmethod
    def _build(self, source: str) -> None: ...

    @abstractmethod
    def _allocate(self, size: int) -> Any: ...

    @abstractmethod
    def _write(self, buffer: Buffer, array: Array) -> Any: ...

    @abstractmethod
    def _read(self, buffer: Buffer, array: Array) -> Any: ...

    @abstractmethod
    def _copy(self, target: Buffer, source: Buffer, size: int) -> Any: ...

    @abstractmethod
    def _launch(
        self, name: str, groups: tuple[int, int], group: int, arguments: list[Any]
    ) -> Any: ...

    @abstractmethod
    def _wait(self) -> None: ...

    @abstractmethod
    def _times(self, event: Any) -> tuple[int, int]:
        """Start and duration in ns."""
