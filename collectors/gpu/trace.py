"""Building the injection library, and reading the files that it writes."""

import hashlib
import os
import platform
import shutil
import struct
import subprocess
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

from counterd.collectors.gpu.libraries import cupti_folders
from counterd.collectors.gpu.records import Device, Kernel
from counterd.collectors.stacks.names import demangle

INJECTION_VARIABLE = "CUDA_INJECTION64_PATH"
MOST_LAUNCHES = 20_000_000
OTHER_SUBSCRIBER, NO_CUPTI = 39, -1

SOURCE = Path(__file__).with_name("injection.c")
_PATIENCE_FILES = 30
_LAUNCH = struct.Struct("=qqII")
_readable = lru_cache(maxsize=4096)(demangle)


class BuildError(ValueError):
    """The injection library cannot be built here."""


def find_compiler() -> str | None:
    names = [*os.environ.get("CC", "").split()[:1], "cc", "gcc", "clang"]
    return next(filter(None, map(shutil.which, names)), None)


def build_library(cache_folder: Path) -> Path:
    """Compile once for each source, processor and C library: nodes share home folders."""
    flags = ["-O2", "-shared", "-fPIC", "-pthread", f"-DMOST_LAUNCHES={MOST_LAUNCHES}"]
    identity = repr((SOURCE.read_bytes(), flags, platform.machine(), platform.libc_ver()))
    library = cache_folder / f"trace-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.so"
    if library.exists():
        return library
    if not (compiler := find_compiler()):
        raise BuildError("the first trace needs a C compiler; install gcc, or set CC")
    cache_folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder, prefix=".") as folder:
        draft = Path(folder, library.name)
        command = [compiler, *flags, str(SOURCE), "-o", str(draft), "-ldl"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            reason = (done.stderr.strip() or "no message").splitlines()[0]
            raise BuildError(f"{compiler} cannot build the trace library ({reason}); set CC")
        draft.replace(library)
    return library


def environment(library: Path, folder: Path) -> dict[str, str]:
    """What to add to a job's environment."""
    found = [str(min(each.glob("libcupti.so*"))) for each in cupti_folders()]
    by_name = ["libcupti.so.13", "libcupti.so.12", "libcupti.so.11.8"]
    return {
        INJECTION_VARIABLE: str(library),
        "COUNTERD_TRACE_DIR": str(folder),
        "COUNTERD_TRACE_CUPTI": ":".join([*by_name, *found]),
    }


class TraceReader:
    """Takes the files out of the folder as they appear."""

    def __init__(self, folder: Path, number_of: Callable[[Kernel], int], origin_ns: int) -> None:
        """Times count from `origin_ns` on the wall clock, which is CUPTI's."""
        self.folder, self._number_of, self._origin_ns = folder, number_of, origin_ns
        self.statuses: list[int] = []  # CUPTI's, for each process that started CUDA
        self.dropped = 0
        self._taken: Counter[str] = Counter()
        self._devices: dict[str, dict[int, Device]] = {}
        self._shapes: dict[str, dict[int, int]] = {}

    def batches(self, *, running: bool = False) -> Iterator[list[tuple[int, int, int, int]]]:
        """The kernel's number, the stream, the start and the duration of each new launch.

        CUPTI delivers buffers in any order, so a launch can come before its device's UUID.
        While the job is `running`, a process's first launches wait for that.
        """
        files = [
            (path, path.name.partition(".")[0], int(path.suffixes[0][1:]))
            for path in sorted(self.folder.glob("*.trace"))
        ]
        for path, process, number in files:
            if process not in self._devices and number <= _PATIENCE_FILES:
                self._note_devices(path, process)
        late = {process for _, process, number in files if number >= _PATIENCE_FILES}
        for path, process, number in files:
            waits = running and number > 0 and process not in {*self._devices, *late}
            # A listing can show a new file and miss the one before it, which it refers to.
            if number == self._taken[process] and not waits:
                self._taken[process] += 1
                yield self._take(path, process)

    def _note_devices(self, path: Path, process: str) -> None:
        text = path.read_bytes().partition(b"\0")[0].decode(errors="replace")
        for line in text.split("\n"):
            if line.startswith("device "):
                self._note_device(process, line.removeprefix("device "))

    def _note_device(self, process: str, description: str) -> None:
        number, raw, instance, name = description.split(" ", 3)
        self._devices.setdefault(process, {})[int(number)] = Device(
            f"GPU-{uuid.UUID(raw)}", None if instance == "-1" else int(instance), name
        )

    def _take(self, path: Path, process: str) -> list[tuple[int, int, int, int]]:
        text, _, launches = path.read_bytes().partition(b"\0")
        path.unlink()
        shapes = self._shapes.setdefault(process, {})
        for line in text.decode(errors="replace").split("\n"):
            kind, _, rest = line.partition(" ")
            if kind == "status":
                self.statuses.append(int(rest))
            elif kind == "dropped":
                self.dropped += int(rest)
            elif kind == "device":
                self._note_device(process, rest)
            elif kind == "shape":
                shape, _, description = rest.partition(" ")
                shapes[int(shape)] = self._number_of(self._kernel(process, description))
        origin = self._origin_ns
        return [
            (shapes[shape], stream, start - origin, duration)
            for start, duration, shape, stream in _LAUNCH.iter_unpack(launches)
        ]

    def _kernel(self, process: str, description: str) -> Kernel:
        *numbers, name = description.split(" ", 12)
        is_copy, number, gx, gy, gz, bx, by, bz, registers, shared, asked, given = map(int, numbers)
        device = self._devices.get(process, {}).get(number) or Device(number=number)
        if is_copy:
            return Kernel(name, device, is_copy=True)
        percent = asked if 0 <= asked <= 100 else None
        return Kernel(
            _readable(name), device, (gx, gy, gz), (bx, by, bz), registers, shared, percent, given
        )
