"""The three depths at which a job's GPUs are recorded: activity, a trace, and ncu's counters."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.base.paths import NoHomeError, cache_folder
from counterd.collectors import gpu
from counterd.collectors.gpu import ncu, trace
from counterd.collectors.gpu.libraries import find_ncu
from counterd.collectors.gpu.monitor import DeviceSample, Monitor, Problem
from counterd.recording.loop import Source, Tick
from counterd.store.facts import GPU_REPLAYED, GPU_TRACE_HAS_GAPS
from counterd.store.gpu import GpuTables, SampleRow
from counterd.store.rows import NoteState
from counterd.store.writer import JobWriter

_HOST_PID_NAMESPACE = 0xEFFFFFFC  # PROC_PID_INIT_INO in the kernel's proc_ns.h
_TRACE_TIME_PER_TICK_S = 0.25
_TRACE_ADVICE = {
    trace.OTHER_SUBSCRIBER: "another CUPTI client, such as torch.profiler or nsys, was there first",
    trace.NO_CUPTI: "CUPTI was not found; set CUDA_HOME, or install nvidia-cuda-cupti",
}


class ActivitySource(Source):
    """What the monitor sees on the devices on which the job has a process."""

    name = "gpu"

    def __init__(self, monitor: Monitor, tables: GpuTables, owns: Callable[[int], bool]) -> None:
        self._monitor, self._tables, self._owns = monitor, tables, owns
        self._read_until = time.monotonic()
        self._noted: set[Problem] = set()
        self.latest: list[SampleRow] = []  # of the last tick
        self._ours: set[int] = set()
        self._in_container = Path("/proc/self/ns/pid").stat().st_ino != _HOST_PID_NAMESPACE
        monitor.join()

    def poll(self) -> float:
        self._monitor.update()
        return 2.0

    def read(self, tick: Tick, writer: JobWriter) -> None:
        self._monitor.update()
        for problem in set(self._monitor.problems) - self._noted:
            self._noted.add(problem)
            writer.note(self.name, *problem)
        seen: dict[int, list[tuple[float, DeviceSample]]] = {}
        start = self._read_until
        for sample in reversed(self._monitor.samples):
            if sample.at <= start:
                break
            self._read_until = max(self._read_until, sample.at)
            for device in sample.devices:
                if self._is_used(device, writer):
                    span_s = min(sample.span_s, sample.at - start)
                    seen.setdefault(self._tables.device(device.device), []).append((span_s, device))
        if self._read_until > start:
            self.latest = [self._row(tick, *pair) for pair in seen.items()]
            writer.append("gpu_samples", self.latest)
        # A process that has just ended is no longer in the job, but may be in the next sample.
        if seen:
            self._ours &= {pid for got in seen.values() for _, one in got for pid in one.processes}

    def close(self, writer: JobWriter) -> None:
        self._monitor.leave()

    def _is_used(self, device: DeviceSample, writer: JobWriter) -> bool:
        self._ours.update(p for p in device.processes if p not in self._ours and self._owns(p))
        if not self._ours.isdisjoint(device.processes):
            return True
        if self._in_container and any(map(_is_foreign, device.processes)):
            text = "whose work the GPU did: NVML names processes that this container cannot see"
            writer.note(self.name, "unsupported", text)
            return True
        return False

    def _row(self, tick: Tick, number: int, samples: list[tuple[float, DeviceSample]]) -> SampleRow:
        series: dict[str, list[tuple[float, float]]] = {}
        for span_s, sample in samples:
            for name, value in sample.values.items():
                series.setdefault(name, []).append((max(span_s, 1e-6), value))
        means = {
            name: round(sum(span * value for span, value in pairs) / sum(s for s, _ in pairs), 4)
            for name, pairs in series.items()
        }
        memory = [
            sum(used for pid, used in sample.processes.items() if used and pid in self._ours)
            for _, sample in samples
        ]
        return SampleRow(
            tick.number,
            number,
            span_us=round(sum(span_s for span_s, _ in samples) * 1e6),
            shared=any(not self._ours.issuperset(sample.processes) for _, sample in samples),
            memory_bytes=max(memory) or None,
            **means,
        )


def _is_foreign(pid: int) -> bool:
    """NVML gives the host's pids. Pid 1 can stand for a whole sandbox, so it tells nothing."""
    return pid == 1 or not Path(f"/proc/{pid}").exists()


class Profiler(Source):
    """A depth that changes how the job is started. It is made before anything else is."""

    def __init__(self, command: Sequence[str]) -> None:
        self.command = list(command)
        self.environment: dict[str, str] = {}  # to add to the job's
        self._spool = tempfile.TemporaryDirectory(prefix="counterd-", ignore_cleanup_errors=True)
        self.folder = Path(self._spool.name)

    def open(self, writer: JobWriter) -> Source:
        """Call it just before the job starts."""
        self.tables = GpuTables(writer)
        return self

    def read(self, tick: Tick, writer: JobWriter) -> None:
        pass


class Tracer(Profiler):
    name = "gpu-trace"

    def __init__(self, command: Sequence[str]) -> None:
        super().__init__(command)
        self._rival = os.environ.get(trace.INJECTION_VARIABLE)
        if not self._rival:
            try:
                library = trace.build_library(cache_folder())
            except (trace.BuildError, NoHomeError) as error:
                raise CounterdError(f"--gpu trace: {error}") from error
            self.environment = trace.environment(library, self.folder)

    def open(self, writer: JobWriter) -> Source:
        super().open(writer)
        self._reader = trace.TraceReader(self.folder, self.tables.kernel, time.time_ns())
        return self

    def read(self, tick: Tick, writer: JobWriter) -> None:
        self._store(writer, time.monotonic() + _TRACE_TIME_PER_TICK_S)

    def close(self, writer: JobWriter) -> None:
        try:
            self._store(writer, float("inf"))
        finally:
            self._spool.cleanup()
        missing = "GPU launches"
        for status in set(self._reader.statuses) - {0}:
            reason = _TRACE_ADVICE.get(status, f"CUPTI failed with error {status} (cupti_result.h)")
            state: NoteState = "busy" if status == trace.OTHER_SUBSCRIBER else "failed"
            writer.note(self.name, state, f"{missing}: {reason}")
        if self._rival:
            writer.note(self.name, "busy", f"{missing}: another tool is injected ({self._rival})")
        elif not self._reader.statuses:
            reason = "no process of the job started CUDA" if gpu.present() else "there is no GPU"
            writer.note(self.name, "unsupported", f"{missing}: {reason}")
        if self._reader.dropped > self.tables.launch_count / 100:  # the rest would look idle
            writer.set_fact(GPU_TRACE_HAS_GAPS, True)
        if self._reader.dropped:
            text = (
                f"{self._reader.dropped:,} {missing} or copies that CUPTI dropped or did not time"
            )
            writer.note(self.name, "invalid", text)

    def _store(self, writer: JobWriter, deadline: float) -> None:
        for launches in self._reader.batches(running=deadline < float("inf")):
            if launches:
                self.tables.add_numbered_launches(launches)
            if self.tables.launch_count >= trace.MOST_LAUNCHES:
                text = f"GPU launches after the first {self.tables.launch_count:,}"
                writer.note(self.name, "invalid", text)
                writer.set_fact(GPU_TRACE_HAS_GAPS, True)
                self._spool.cleanup()
                return
            if time.monotonic() > deadline:
                return


class KernelCounters(Profiler):
    name = "gpu-counters"

    def __init__(self, command: Sequence[str]) -> None:
        # Without these, ncu would not start the job at all.
        if not gpu.present():
            raise CounterdError(
                "--gpu counters: there is no NVIDIA GPU here; see `counterd doctor`"
            )
        if not (program := find_ncu()):
            raise CounterdError("--gpu counters needs Nsight Compute; put `ncu` on PATH")
        if not shutil.which(command[0]):
            raise CounterdError(f"{command[0]}: there is no such program")
        super().__init__(command)
        self._ncu = program
        self.command = ncu.wrap(program, command, self.folder)

    def close(self, writer: JobWriter) -> None:
        with self._spool:
            report = ncu.collect(self._ncu, self.folder)
        writer.set_fact(GPU_REPLAYED, True)
        self.tables.add_profiles(report.profiles)
        for problem in report.problems:
            state: NoteState = "remark" if report.profiles else "failed"
            denied = "ERR_NVGPUCTRPERM" in problem
            writer.note(self.name, "denied" if denied else state, f"GPU counters: {problem}")
