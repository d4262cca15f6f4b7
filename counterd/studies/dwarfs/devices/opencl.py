"""Any OpenCL device, through pyopencl."""

import warnings
from typing import Any

import pyopencl as cl

from counterd.studies.dwarfs.devices.base import Array, Buffer, Device

_NO_PLATFORM = -1001


def listed() -> list[tuple[str, Any]]:
    """Each device after its address. A driver may list a device for which it cannot compile."""
    try:
        platforms = cl.get_platforms()
    except cl.LogicError as error:
        if error.code != _NO_PLATFORM:
            raise
        return []
    return [
        (f"{first}.{second}", device)
        for first, platform in enumerate(platforms)
        for second, device in enumerate(platform.get_devices())
    ]


def describe() -> list[tuple[str, str, str]]:
    """Address, name and kind."""
    return [
        (address, device.name.strip(), "cpu" if device.type & cl.device_type.CPU else "gpu")
        for address, device in listed()
    ]


class OpenClDevice(Device):
    prelude = "#define HELPER static inline\n#define RESTRICT restrict"

    def __init__(self, address: str, group: int, carveout: int | None = None) -> None:
        device = dict(listed())[address]
        super().__init__(device.name.strip(), device.max_work_group_size, group, carveout)
        self._context = cl.Context([device])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self._queue = cl.CommandQueue(self._context, properties=profiling)
        self._kernels: dict[str, Any] = {}
        self._typed: set[str] = set()

    def _build(self, source: str) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = cl.Program(self._context, source).build()
        self._kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
        self._typed.clear()

    def _allocate(self, size: int) -> Any:
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)

    def _write(self, buffer: Buffer, array: Array) -> Any:
        return cl.enqueue_copy(self._queue, buffer.handle, array)

    def _read(self, buffer: Buffer, array: Array) -> Any:
        return cl.enqueue_copy(self._queue, array, buffer.handle)

    def _copy(self, target: Buffer, source: Buffer, size: int) -> Any:
        return cl.enqueue_copy(self._queue, target.handle, source.handle, byte_count=size)

    def _launch(self, name: str, groups: tuple[int, int], group: int, arguments: list[Any]) -> Any:
        if name not in self._typed:  # with the types known, pyopencl launches several times faster
            self._typed.add(name)
            self._kernels[name].set_scalar_arg_dtypes(
                [getattr(x, "dtype", None) for x in arguments]
            )
        size = (groups[0] * group, groups[1])
        return self._kernels[name](self._queue, size, (group, 1), *arguments)

    def _wait(self) -> None:
        self._queue.finish()

    def _times(self, event: Any) -> tuple[int, int]:
        start = event.get_profiling_info(cl.profiling_info.START)
        return start, event.get_profiling_info(cl.profiling_info.END) - start


DEVICE = OpenClDevice
