"""What the sources know of the job that they measure: a tree of processes, or a cgroup."""

import importlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from graphlib import TopologicalSorter
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from counterd.collectors import limits
from counterd.collectors.cgroup import Cgroup, cgroup_folders
from counterd.collectors.node import Node
from counterd.collectors.perf_event import Target
from counterd.collectors.tree import ProcessTree
from counterd.recording.collected import Collected
from counterd.recording.loop import Recording
from counterd.recording.options import Options
from counterd.store.facts import Switches

if TYPE_CHECKING:
    from counterd.collectors.gpu.monitor import Monitor
    from counterd.recording.gpu import Profiler

_GPU_PERIOD_S = 0.5


class ProcessSubject(NamedTuple):
    """A command that we start, or a process that we follow, with all its descendants."""

    recording: Recording
    options: Options
    pid: int
    threads: list[int]  # as the recording begins
    tree: ProcessTree
    is_held: bool = False  # it has yet to exec its command, and events start when it does
    was_continued: Callable[[], bool] = lambda: False  # after a stop, since the last call
    gpu_profiler: "Profiler | None" = None
    final_switches: Callable[[], Switches | None] = lambda: None  # once it has been collected
    collected: Collected | None = None  # None for a process that we did not start

    def owns(self, pid: int) -> bool:
        return pid in self.tree

    def allotted_cpus(self) -> float:
        return limits.allotted_cpus(self.pid)

    def memory_limit(self) -> int:
        return limits.memory_limit(cgroup_folders(self.pid, "memory"))

    @contextmanager
    def counter_targets(self) -> Iterator[list[Target]]:
        yield [Target(tid) for tid in self.threads]

    def gpu_monitor(self) -> "Monitor":
        from counterd.collectors.gpu.monitor import Monitor

        return Monitor(_GPU_PERIOD_S)


class CgroupSubject:
    """A job that the daemon found. It shares `node` and the GPUs' monitor with the others."""

    is_held = False
    gpu_profiler = None

    def __init__(
        self,
        recording: Recording,
        options: Options,
        cgroup: Cgroup,
        cpus: list[int],
        cpus_in_use: Collection[int],
        cpu_time_at_start: tuple[int, int] | None,
        node: Node,
        gpu_monitor: Callable[[], "Monitor"],
    ) -> None:
        self.recording, self.options, self.cgroup = recording, options, cgroup
        self.cpus = cpus  # that the cgroup allows
        self.cpus_in_use = cpus_in_use  # fewer, where its threads are pinned
        self.cpu_time_at_start = cpu_time_at_start  # None: count from now
        self.node, self.gpu_monitor = node, gpu_monitor

    def owns(self, pid: int) -> bool:
        return pid in self.cgroup.pids()

    def allotted_cpus(self) -> float:
        return min([len(self.cpus), *limits.cpu_quotas(self.cgroup.folders("cpu"))])

    def memory_limit(self) -> int:
        return limits.memory_limit(self.cgroup.folders("memory"))

    @contextmanager
    def counter_targets(self) -> Iterator[list[Target]]:
        """Schedulers leave version 1's perf_event controller unused, so there: its threads."""
        if self.cgroup.is_unified:
            with self.cgroup.targets(self.cpus) as targets:
                yield targets
        else:
            yield [Target(tid) for tid in self.cgroup.threads()]


Subject = ProcessSubject | CgroupSubject


@cache
def source_modules() -> dict[str, ModuleType]:
    """The modules of `sources/` by name, in the order in which they are opened."""
    files = Path(__file__).with_name("sources").iterdir()
    names = sorted(path.stem for path in files if path.suffix == ".py" and path.stem != "__init__")
    modules = {name: importlib.import_module(f"{__package__}.sources.{name}") for name in names}
    after = {name: getattr(module, "AFTER", ()) for name, module in modules.items()}
    return {name: modules[name] for name in TopologicalSorter(after).static_order()}


def open_sources(job: Subject) -> None:
    for name, module in source_modules().items():
        job.recording.add(name, partial(module.open_source, job))
