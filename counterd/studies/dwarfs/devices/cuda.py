"""NVIDIA's cards without an OpenCL driver, through CuPy."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy

from counterd.studies.dwarfs.devices.base import Array, Buffer, Device

_runtime = cupy.cuda.runtime


def describe() -> list[tuple[str, str, str]]:
    """Address, name and kind."""
    return [
        (str(number), _runtime.getDeviceProperties(number)["name"].decode(), "gpu")
        for number in range(_runtime.getDeviceCount())
    ]


class CudaDevice(Device):
    prelude = Path(__file__).with_name("cuda_prelude.h").read_text(encoding="utf-8")

    def __init__(self, address: str, group: int, carveout: int | None = None) -> None:
        card = _runtime.getDeviceProperties(int(address))
        super().__init__(card["name"].decode(), card["maxThreadsPerBlock"], group, carveout)
        cupy.cuda.Device(int(address)).use()
        self._kernels: dict[str, Any] = {}
        self._origin = cupy.cuda.Event()
        self._origin.record()

    def _build(self, source: str) -> None:
        self._module, self._kernels = cupy.RawModule(code=source), {}
        self._module.compile()

    def _allocate(self, size: int) -> Any:
        return cupy.empty(size, "uint8")

    def _write(self, buffer: Buffer, array: Array) -> Any:
        return self._timed(buffer.handle.data.copy_from_host, array.ctypes.data, array.nbytes)

    def _read(self, buffer: Buffer, array: Array) -> Any:
        return self._timed(buffer.handle.data.copy_to_host, array.ctypes.data, array.nbytes)

    def _copy(self, target: Buffer, source: Buffer, size: int) -> Any:
        return self._timed(target.handle.data.copy_from_device, source.handle.data, size)

    def _launch(self, name: str, groups: tuple[int, int], group: int, arguments: list[Any]) -> Any:
        if name not in self._kernels:
            self._kernels[name] = self._module.get_function(name)
            if self.carveout is not None:
                self._kernels[name].preferred_shared_memory_carveout = self.carveout
        return self._timed(self._kernels[name], groups, (group,), tuple(arguments))

    def _wait(self) -> None:
        _runtime.deviceSynchronize()

    def _times(self, event: Any) -> tuple[int, int]:
        before, after = event
        milliseconds = cupy.cuda.get_elapsed_time
        return round(milliseconds(self._origin, before) * 1e6), round(
            milliseconds(before, after) * 1e6
        )

    def _timed(self, command: Callable[..., object], *arguments: object) -> tuple[Any, Any]:
        before, after = cupy.cuda.Event(), cupy.cuda.Event()
        before.record()
        command(*arguments)
        after.record()
        return before, after


DEVICE = CudaDevice
