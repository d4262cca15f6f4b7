"""Recording one job: a command that we start, or a process that is running already."""

import gc
import os
import pwd
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from counterd.base.errors import CounterdError
from counterd.base.words import percent, plural
from counterd.collectors import gpu, limits, processes
from counterd.collectors.counters.names import Event
from counterd.collectors.perf_event import Target
from counterd.collectors.tree import ProcessTree
from counterd.recording.accounting import AccountingSource
from counterd.recording.counters import CounterSource
from counterd.recording.launch import HeldJob, Launcher, raise_file_limit
from counterd.recording.loop import Recording, Source, Warn, growing_interval, sample
from counterd.recording.node import ThreadsNodeSource
from counterd.recording.pacing import PacedSampleSource
from counterd.recording.samples import why_no_samples
from counterd.store.rows import JobInfo
from counterd.store.writer import JobWriter

if TYPE_CHECKING:
    from counterd.recording.gpu import Profiler

_SPARE_DESCRIPTORS = 10
_EXIT_CHECK_S = 0.05
_NOTABLE_NS = 100e6


class Options(NamedTuple):
    interval_s: float | None = None  # None: short at first, then a second
    sample_hz: float | None = None  # None: adaptive; 0: no timer samples
    events: Sequence[Event] = ()
    gpu: bool = True
    shared_events: bool = True  # of the whole socket; one rank on a node is enough
    warn: Warn = lambda _: None


class Outcome(NamedTuple):
    exit_code: int | None
    stored: bool
    was_signalled: bool = False


def job_info(command: Sequence[str], origin: str, name: str | None = None) -> JobInfo:
    user = str(os.getuid())
    with suppress(KeyError):
        user = pwd.getpwuid(os.getuid()).pw_name
    name = name or command[0].rpartition("/")[2]
    return JobInfo(name, origin, shlex.join(command), os.uname().nodename, user)


def record_command(
    command: Sequence[str],
    writer: JobWriter,
    options: Options,
    launcher: Launcher,
    *,
    profiler: "Profiler | None" = None,
    started: Callable[[], None] = lambda: None,
) -> Outcome:
    """Whatever goes wrong with measuring, the job runs to its end."""
    if profiler:
        job = HeldJob(launcher, profiler.command, profiler.environment)
    else:
        job = HeldJob(launcher, command, {})
    session = _Session(writer, options, ProcessTree(job.roots, job.reap), job.was_continued)
    with _spare_descriptors():
        session.open(job.pid, [job.pid], profiler, on_exec=True)
    our_size = sum(processes.resident_bytes(os.getpid()))
    session.start()
    job.release()
    stored = False
    try:
        started()
        session.run(job.pid, job.wait)
        session.recording.tick(job.ended_at or time.monotonic())
        session.add_last_words(our_size)
        stored = session.finish(exit_code=job.exit_code)
    except Exception as error:
        session.recording.fail("recording", error)
        with suppress(Exception):
            session.recording.close_sources()
    while job.exit_code is None:
        job.wait(None)
    job.close()
    return Outcome(job.exit_code, stored, job.was_signalled)


def record_process(
    pid: int,
    writer: JobWriter,
    options: Options,
    *,
    stop: threading.Event | None = None,
    started: Callable[[], None] = lambda: None,
) -> Outcome:
    """Follow a process, with its threads and children, until it ends or `stop` is set."""
    stop, first = stop or threading.Event(), check_attachable(pid)

    def is_alive() -> bool:
        now = _status_if_running(pid)
        return now is not None and now.started == first.started

    tree = ProcessTree(lambda: [pid] * is_alive(), ignored=os.getpid())
    session = _Session(writer, options, tree)
    tids = [tid for found, tids in processes.walk([pid]) if found != os.getpid() for tid in tids]
    raise_file_limit()
    with _spare_descriptors():
        session.open(pid, tids, None, on_exec=False)
    tree.read()  # what it used before we came is not part of the record
    session.start()
    started()
    session.run(pid, lambda seconds: not stop.wait(min(seconds, _EXIT_CHECK_S)) and is_alive())
    session.recording.tick(time.monotonic())
    return Outcome(None, session.finish())


def check_attachable(pid: int) -> processes.Status:
    if (status := _status_if_running(pid)) is None:
        raise CounterdError(f"no running process has the pid {pid}; `ps -u $USER` lists yours")
    return status


def _status_if_running(pid: int) -> processes.Status | None:
    status = processes.status(pid)
    # A process whose first thread has ended looks like a zombie too.
    return None if status and status.state == "Z" and len(processes.threads(pid)) < 2 else status


@contextmanager
def _spare_descriptors() -> Iterator[None]:
    """Keep some from the sources, which take as many as they can get."""
    with ExitStack() as held:
        with suppress(OSError):
            for _ in range(_SPARE_DESCRIPTORS):
                held.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        yield


class _Session:
    def __init__(
        self,
        writer: JobWriter,
        options: Options,
        tree: ProcessTree,
        was_continued: Callable[[], bool] = bool,
    ) -> None:
        self.recording = Recording(writer, options.warn)
        self._writer, self._options, self._tree = writer, options, tree
        self._accounting = AccountingSource(tree, was_continued)

    def open(
        self, pid: int, tids: list[int], profiler: "Profiler | None", *, on_exec: bool
    ) -> None:
        add, options = self.recording.add, self._options
        add("accounting", lambda: self._accounting)
        add(
            "counters",
            lambda: CounterSource(
                [Target(tid) for tid in tids],
                on_exec=on_exec,
                events=options.events,
                shared=options.shared_events,
            ),
        )
        add("sampling", lambda: self._open_samples(tids, on_exec=on_exec))
        add("node", lambda: ThreadsNodeSource(pid, lambda: self._tree.busy_threads))
        if profiler or (options.gpu and gpu.present()):
            from counterd.recording.gpu import add_sources

            add_sources(self.recording, self._tree.__contains__, profiler)

    def start(self) -> None:
        self._writer.update(started_at=time.time())
        self.recording.start()

    def run(self, pid: int, wait: Callable[[float], bool]) -> None:
        gc.enable()
        self.recording.add("machine", lambda: self._describe(pid))

        def interval_s() -> float:
            age_s = time.monotonic() - self.recording.origin
            return self._options.interval_s or growing_interval(age_s)

        sample([self.recording], wait, interval_s)

    def add_last_words(self, our_size: int) -> None:
        """What the kernel tells only of a child that has been collected."""
        ended = self._tree.reaped
        # A child's peak starts at the size of the process it was forked from.
        peak = max((u.ru_maxrss * 1024 for u in ended), default=0)
        if peak > max(self._accounting.peak_memory, our_size):
            self._writer.update(peak_memory=peak)
        if ended:
            voluntary, forced = sum(u.ru_nvcsw for u in ended), sum(u.ru_nivcsw for u in ended)
            self._writer.set_fact("switches", {"voluntary": voluntary, "forced": forced})
        if left := len(self._tree):
            text = f"{plural(left, 'descendant')} outlived the command; later work is not counted"
            self._writer.note("accounting", "remark", text)

    def finish(self, **info: object) -> bool:
        self._note_unwatched_time()
        return self.recording.finish(None, **info)

    def _note_unwatched_time(self) -> None:
        """The kernel silently detaches every event from a process that gains rights."""
        counters = (s for s in self.recording.sources if isinstance(s, CounterSource))
        counted_ns, cpu_ns = next((s.counted_ns for s in counters), None), self._accounting.cpu_ns
        if counted_ns is None or cpu_ns - counted_ns < _NOTABLE_NS:
            return
        # Events also miss the end of every process, so a small gap proves nothing by itself.
        if (share := counted_ns / cpu_ns) < (0.9 if self._tree.met_closed_process else 0.2):
            text = (
                f"counts and samples of {percent(1 - share)} of its CPU time: the kernel allows "
                "none in a program that is set-uid or unreadable"
            )
            self._writer.note("counters", "denied", text)
            if share < 0.5:
                self._writer.set_fact("counted_share", share)

    def _describe(self, pid: int) -> None:
        from counterd.recording.environment import describe_machine  # once the job runs

        describe_machine(self._writer)
        with suppress(FileNotFoundError, ProcessLookupError):
            self._writer.update(
                cpus=limits.allotted_cpus(pid),
                memory_limit=limits.memory_limit(limits.cgroup_folders(pid, "memory")),
            )

    def _open_samples(self, tids: list[int], *, on_exec: bool) -> Source | None:
        hertz = self._options.sample_hz
        if hertz == 0:
            self._writer.note("sampling", "unsupported", "timer samples: they were switched off")
            return None
        source = PacedSampleSource(self._accounting)
        try:
            source.start(tids, hertz, on_exec=on_exec)
        except OSError as error:
            state, text = why_no_samples(error)
            if state == "denied" and not on_exec and not processes.traffic(tids[0]):
                text = "hot functions: attach as the process's owner or as root to sample it"
            self._writer.note(source.name, state, text)
            return None
        return source
