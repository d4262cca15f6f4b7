"""Writing and reading the GPU tables. schema/gpu.sql explains each column."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from counterd.collectors.gpu.records import Device, Kernel, Launch, Profile
from counterd.store.reader import Job
from counterd.store.writer import JobWriter, storable

_Size = tuple[int | None, int | None, int | None]


class DeviceRow(NamedTuple):
    device: int
    uuid: str | None
    instance: int | None
    name: str | None
    number: int | None


class KernelRow(NamedTuple):
    kernel: int
    name: str
    device: int
    is_copy: bool
    grid_x: int | None
    grid_y: int | None
    grid_z: int | None
    block_x: int | None
    block_y: int | None
    block_z: int | None
    registers: int | None
    shared_bytes: int | None
    carveout_percent: int | None
    carveout_bytes: int | None


class SampleRow(NamedTuple):
    tick: int
    device: int
    span_us: int
    shared: bool
    memory_bytes: int | None = None
    busy: float | None = None
    power_w: float | None = None
    sm_active: float | None = None
    occupancy: float | None = None
    dram: float | None = None
    issue: float | None = None
    tensor: float | None = None
    fp64: float | None = None
    fp32: float | None = None
    fp16: float | None = None
    integer_math: float | None = None


class StoredProfile(NamedTuple):
    kernel: int
    launches: float  # how many it stands for
    metrics: dict[tuple[str, str], float]  # by name and unit


class GpuTables:
    """Numbers one job's devices, kernels and launches as it meets them."""

    def __init__(self, writer: JobWriter) -> None:
        self.writer = writer
        self.launch_count = 0
        self._devices: dict[object, int] = {}
        self._kernels: dict[Kernel, int] = {}
        if writer.id is not None:  # the daemon resumes jobs
            for row in writer.job().rows("gpu_devices", DeviceRow):
                device = Device(row.uuid, row.instance, row.name, row.number)
                self._devices[_identity(device)] = row.device

    def device(self, device: Device) -> int:
        key = _identity(device)
        if key not in self._devices:
            self._devices[key] = len(self._devices)
            self.writer.append("gpu_devices", [DeviceRow(self._devices[key], *device)])
        return self._devices[key]

    def kernel(self, kernel: Kernel) -> int:
        if kernel not in self._kernels:
            self._kernels[kernel] = len(self._kernels)
            grid: _Size = kernel.grid or (None, None, None)
            block: _Size = kernel.block or (None, None, None)
            row = KernelRow(
                self._kernels[kernel],
                storable(kernel.name),
                self.device(kernel.device),
                kernel.is_copy,
                *grid,
                *block,
                kernel.registers,
                kernel.shared_bytes,
                kernel.carveout_percent,
                kernel.carveout_bytes,
            )
            self.writer.append("gpu_kernels", [row])
        return self._kernels[kernel]

    def add_launches(self, launches: Iterable[Launch]) -> None:
        self.add_numbered_launches([(self.kernel(kernel), *rest) for kernel, *rest in launches])

    def add_numbered_launches(self, launches: Sequence[Sequence[int | None]]) -> None:
        """Each is the number that `kernel` gave, then stream, start_ns and duration_ns."""
        rows = ((number, *row) for number, row in enumerate(launches, self.launch_count))
        columns = ("launch", "kernel", "stream", "start_ns", "duration_ns")
        self.writer.insert("gpu_launches", columns, rows)
        self.launch_count += len(launches)

    def add_profiles(self, profiles: Sequence[Profile]) -> None:
        rows = [(n, self.kernel(each.kernel), each.launches) for n, each in enumerate(profiles)]
        self.writer.insert("gpu_profiles", ("profile", "kernel", "launches"), rows)
        metrics = (
            (number, *key, value)
            for number, profile in enumerate(profiles)
            for key, value in profile.metrics.items()
        )
        self.writer.insert("gpu_metrics", ("profile", "name", "unit", "value"), metrics)


def read_profiles(job: Job) -> list[StoredProfile]:
    query = "SELECT profile, kernel, launches FROM gpu_profiles WHERE job = ?1"
    profiles = {
        profile: StoredProfile(kernel, launches, {})
        for profile, kernel, launches in job.query(query)
    }
    query = "SELECT profile, name, unit, value FROM gpu_metrics WHERE job = ?1"
    keys: dict[tuple[str, str], tuple[str, str]] = {}  # one copy of each name, for all profiles
    for profile, name, unit, value in job.query(query):
        key = name, unit
        profiles[profile].metrics[keys.setdefault(key, key)] = value
    return list(profiles.values())


def _identity(device: Device) -> object:
    return (device.uuid, device.instance) if device.uuid else device
