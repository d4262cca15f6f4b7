"""A job's cgroup, version 1 or 2: who is in it, where it may run, and what it has used."""

import os
import resource
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from counterd.collectors import processes
from counterd.collectors.machine import parse_cpu_list
from counterd.collectors.mounts import Mount, mounts
from counterd.collectors.node import US_PER_JIFFY
from counterd.collectors.perf_event import Target


@cache
def _mounts() -> list[tuple[str, Mount]]:
    """Each with a controller that it serves. Version 2's has the empty name."""
    return [
        (name, mount)
        for mount in mounts()
        for name in {"cgroup2": [""], "cgroup": mount.options}.get(mount.kind, ())
    ]


@cache
def hierarchies() -> dict[str, Path]:
    """The first mount point of each controller."""
    found: dict[str, Path] = {}
    for name, mount in _mounts():
        found.setdefault(name, mount.point)
    return found


class Gauge:
    """A small kernel file that is read on every tick. It stays open while descriptors abound."""

    __slots__ = ("_fd", "_path")

    def __init__(self, path: str) -> None:
        self._path, self._fd = path, -1

    def read(self) -> bytes:
        """Empty when its cgroup or thread has gone."""
        try:
            if self._fd >= 0:
                return os.pread(self._fd, 1024, 0)
            self._fd = os.open(self._path, os.O_RDONLY)
            text = os.pread(self._fd, 1024, 0)
        except OSError:
            return b""
        if self._fd > resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4:
            self.close()
        return text

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1


class Cgroup:
    """On version 1 a job has the same path under each controller, and `folder` is any of them."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.root, self.place = locate(folder)
        self.is_unified = self.root == hierarchies().get("") or not Path(folder, "tasks").exists()

    def folders(self, controller: str) -> list[Path]:
        """Its folder for a controller, then those above it."""
        root = self.root if self.is_unified else hierarchies().get(controller)
        return _lineage(root, Path(self.place)) if root else []

    @contextmanager
    def targets(self, cpus: Iterable[int]) -> Iterator[list[Target]]:
        """For events on the cgroup, which need one for each CPU. Version 2 only."""
        fd = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield [Target(cpu=cpu, cgroup_fd=fd) for cpu in cpus]
        finally:
            os.close(fd)

    def is_populated(self) -> bool:
        if self.is_unified:
            return b"populated 1" in _read(f"{self.folder}/cgroup.events")
        return bool(self.pids())

    def pids(self) -> list[int]:
        return self._members("cgroup.procs")

    def threads(self) -> list[int]:
        return self._members("cgroup.threads" if self.is_unified else "tasks")

    def cpus(self) -> list[int] | None:
        """None: any."""
        name = "cpuset.cpus.effective" if self.is_unified else "cpuset.effective_cpus"
        for folder in self.folders("cpuset")[:-1]:
            if text := _read(f"{folder}/{name}").strip():
                return parse_cpu_list(text.decode())
        return None

    def _members(self, name: str) -> list[int]:
        lists = (_read(f"{folder}/{name}") for folder in _tree(self.folder))
        # A member in another pid namespace is listed as 0.
        return [pid for text in lists for pid in map(int, text.split()) if pid]


class CpuTime:
    def __init__(self, cgroup: Cgroup) -> None:
        self._is_unified = cgroup.is_unified
        folder = next(iter(cgroup.folders("cpuacct")), cgroup.folder)
        # Version 1's cpuacct.usage_sys is finer, but stays 0 on most kernels before 5.17.
        names = ["cpu.stat"] if cgroup.is_unified else ["cpuacct.usage", "cpuacct.stat"]
        self._gauges = [Gauge(f"{folder}/{name}") for name in names]

    def read(self) -> tuple[int, int] | None:
        """Microseconds in all, and in the kernel. None if the cgroup is gone or keeps no count."""
        if self._is_unified:
            words = self._gauges[0].read().split(None, 6)
            return (int(words[1]), int(words[5])) if words else None
        total, words = self._gauges[0].read(), self._gauges[1].read().split()
        return (int(total) // 1000, int(words[3]) * US_PER_JIFFY) if total and words else None

    def close(self) -> None:
        for gauge in self._gauges:
            gauge.close()


def stalled_us(pressure: Gauge, kind: str) -> int | None:
    """The total of a pressure file's `some` or `full` line; None if the kernel keeps none."""
    lines = pressure.read().splitlines()[kind == "full" :]
    return int(lines[0].rpartition(b"=")[2]) if lines else None


def cgroup_folders(pid: int, controller: str) -> list[Path]:
    """A process's folder for a controller, then those above it. None for one that is ending."""
    paths = {}
    for line in os.fsdecode(Path(f"/proc/{pid}/cgroup").read_bytes()).split("\n")[:-1]:
        _, names, path = line.split(":", 2)
        paths.update(dict.fromkeys(names.split(","), Path(path)))
    hierarchy = controller if controller in paths else ""
    if hierarchy and processes.is_ending(pid):  # version 1 then shows it in the root
        return []
    for name, mount in _mounts():
        # A container may see only its own part of the hierarchy.
        if name == hierarchy and name in paths and paths[name].is_relative_to(mount.root):
            return _lineage(mount.point, paths[name].relative_to(mount.root))
    return []


def _lineage(root: Path, place: Path) -> list[Path]:
    return [root / part for part in (place, *place.parents)]


def locate(folder: str) -> tuple[Path, str]:
    """The hierarchy that a folder is in, and its path there."""
    for _, mount in _mounts():
        if folder.startswith(f"{mount.point}/"):
            return mount.point, folder.removeprefix(f"{mount.point}/")
    return Path("/"), folder.lstrip("/")


def user_ids(status: bytes) -> list[int]:
    """Real, effective, saved and file system, from the text of /proc/PID/status."""
    # The kernel escapes line breaks in the name above, so this line cannot be forged.
    return list(map(int, status.partition(b"\nUid:")[2].split(None, 4)[:4]))


def running_on(tid: int) -> int | None:
    """The CPU of a thread that runs or is ready to."""
    fields = processes.read(f"/proc/{tid}/task/{tid}/stat").rpartition(b")")[2].split()
    return int(fields[36]) if fields and fields[0] == b"R" else None


def _tree(folder: str) -> Iterator[str]:
    queue = [folder]
    for current in queue:
        yield current
        with suppress(FileNotFoundError, PermissionError):
            if os.stat(current).st_nlink > 2:  # noqa: PTH116 (listing costs ten times as much)
                with os.scandir(current) as entries:
                    queue += [entry.path for entry in entries if entry.is_dir()]


def _read(path: str) -> bytes:
    try:
        return processes.read(path)
    except OSError:  # ENODEV while it is being removed, ENOTSUP for a threaded cgroup's processes
        return b""
