"""Which devices can run the dwarfs."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple

from counterd.base.errors import CounterdError
from counterd.bootstrap import python_command
from counterd.studies.runner.launch import execute
from counterd.studies.runner.runs import Run

WORKER = python_command("counterd.studies.dwarfs.worker")
_PROBE_LIMIT_S = 120
_BACKENDS = {
    "opencl": ("pyopencl", "install an OpenCL driver, such as Debian's pocl-opencl-icd"),
    "cuda": ("cupy", "CuPy needs the driver (`counterd doctor`) and the CUDA 13 toolkit"),
}


class DwarfDevice(NamedTuple):
    address: str  # opencl:PLATFORM.DEVICE or cuda:DEVICE; the backend alone if it has no device
    name: str | None
    kind: str | None  # cpu or gpu
    problem: str | None = None

    @property
    def is_cuda(self) -> bool:
        return self.address.startswith("cuda")


def dwarf_devices() -> list[DwarfDevice]:
    """Every device, each tried by building a kernel, and why a backend has none."""
    return [device for backend in _BACKENDS for device in _probe(backend)]


def choose(wanted: Sequence[str], *, needs_cuda: bool) -> list[DwarfDevice]:
    """By address, backend, kind or part of the name. A card that both backends reach runs once."""
    found = dwarf_devices()
    usable = [each for each in found if not each.problem and (each.is_cuda or not needs_cuda)]
    if not usable:
        reasons = [f"{d.address}: {d.problem}" for d in found if d.is_cuda or not needs_cuda]
        need = "--carveout and --counters need a CUDA device" if needs_cuda else "no device works"
        raise CounterdError("; ".join([need, *reasons]))
    chosen: dict[DwarfDevice, None] = {}
    for word in map(str.lower, wanted or [""]):
        matches = [d for d in usable if word in (d.address, d.address.partition(":")[0], d.kind)]
        matches = matches or [d for d in usable if word in str(d.name).lower()]
        if not matches:
            choices = ", ".join(f"{device.address} ({device.name})" for device in usable)
            raise CounterdError(f"no working device matches {word!r}; choose from {choices}")
        in_opencl = {device.name for device in matches if not device.is_cuda}
        chosen.update(dict.fromkeys(d for d in matches if not (d.is_cuda and d.name in in_opencl)))
    return list(chosen)


def _probe(backend: str) -> list[DwarfDevice]:
    package, advice = _BACKENDS[backend]
    if not find_spec(package):
        return [
            DwarfDevice(backend, None, None, f"{package} is missing; install counterd[{backend}]")
        ]
    result = execute(Run([*WORKER, "probe", backend], timeout_s=_PROBE_LIMIT_S, record=False))
    lines = [line for line in result.stdout.splitlines() if line.startswith(f'["{backend}:')]
    devices = [DwarfDevice(*json.loads(line)) for line in lines]
    if not result.ok or not devices:
        problem = "there is no device" if result.ok else result.problem
        devices.append(DwarfDevice(backend, None, None, f"{problem}; {advice}"))
    return devices
