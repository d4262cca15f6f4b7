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
from counterd.base.words import plural
from counterd.collectors import processes
from counterd.collectors.tree import ProcessTree, TreeUsage
from counterd.recording.collected import Collected
from counterd.recording.launch import HeldJob, Launcher
from counterd.recording.loop import Recording, Warn, growing_interval, sample
from counterd.recording.options import Options
from counterd.recording.own_limits import has_cpu_time_left, lift_limits
from counterd.recording.samples import SampleSource
from counterd.recording.subjects import ProcessSubject, open_sources, source_modules
from counterd.store.facts import SWITCHES
from counterd.store.rows import JobInfo, ending_of
from counterd.store.writer import JobWriter

if TYPE_CHECKING:
    from counterd.recording.gpu import Profiler

_SPARE_DESCRIPTORS = 10
_EXIT_CHECK_S = 0.05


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
    warn: Warn,
    *,
    profiler: "Profiler | None",
    is_last: bool,
) -> Outcome:
    """Whatever goes wrong with measuring, the job runs to its end."""
    if profiler:
        job = HeldJob(launcher, profiler.command, profiler.environment)
    else:
        job = HeldJob(launcher, command, {})
    subject = ProcessSubject(
        Recording(writer, warn),
        options,
        job.pid,
        [job.pid],
        _OwnTree(job),
        is_held=True,
        was_continued=job.was_continued,
        gpu_profiler=profiler,
        final_switches=lambda: job.collected.switches,
        collected=job.collected,
    )
    session = _Session(subject)
    if sampling := session.recording.find(SampleSource):
        job.relay.was_of_job = sampling.saw_end_of
    job.await_gate()
    subject.tree.read()  # what the child has used so far is ours
    session.start()
    job.release()
    stored = False
    try:
        if is_last:
            launcher.let_go_of_descriptors()
        session.recording.doorbell.listen(job, job.end_bell)
        session.run(lambda s: job.wait(s, session.recording.sleep) and has_cpu_time_left())
        if job.wait(0):
            text = "what happened after counterd itself came near `ulimit -t`, but for the totals"
            writer.note("recording", "failed", text)
            session.recording.commit()
            while job.wait(None):
                pass
        job.collect()
        # Before the sources close, since they may know better how it ended.
        writer.update(exit_code=job.exit_code, ended=ending_of(job.exit_code))
        session.recording.tick(job.ended_at or time.monotonic())
        session.record_final_totals(job.collected)
        stored = session.finish()
    except Exception as error:
        session.recording.fail("recording", error)
        with suppress(Exception):
            session.recording.close_sources()
    while job.wait(None):
        pass
    job.close()
    return Outcome(job.exit_code, stored, job.relay.was_signalled)


def record_process(
    pid: int,
    writer: JobWriter,
    options: Options,
    warn: Warn = lambda _: None,
    *,
    stop: threading.Event | None = None,
    stop_bell: int | None = None,
    started: Callable[[], object] = lambda: None,
) -> Outcome:
    """Follow a process, with its threads and children, until it ends or `stop` is set.

    `stop_bell` is a descriptor that then becomes readable.
    """
    stop, first = stop or threading.Event(), check_attachable(pid)

    def is_alive() -> bool:
        now = _status_if_running(pid)
        return now is not None and now.started == first.started

    tree = ProcessTree(lambda: [pid] if is_alive() else [], ignored=os.getpid())
    tids = [tid for found, tids in processes.walk([pid]) if found != os.getpid() for tid in tids]
    lift_limits()
    session = _Session(ProcessSubject(Recording(writer, warn), options, pid, tids, tree))
    tree.read()  # what it used before we came is not part of the record
    if stop_bell is not None:
        session.recording.doorbell.listen(stop, [stop_bell])
    session.start()
    started()

    def wait(seconds: float) -> bool:
        session.recording.sleep(min(seconds, _EXIT_CHECK_S))
        return not stop.is_set() and is_alive()

    session.run(wait)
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


class _OwnTree(ProcessTree):
    """An orphan that was collected during a reading would be counted twice, or not at all."""

    def __init__(self, job: HeldJob) -> None:
        super().__init__(job.roots, job.collected.take)
        self._collecting = job.collecting

    def read(self) -> TreeUsage | None:
        with self._collecting:
            return super().read()


class _Session:
    def __init__(self, job: ProcessSubject) -> None:
        self._job, self.recording, self._writer = job, job.recording, job.recording.writer
        source_modules()  # importing takes descriptors too
        with _spare_descriptors():
            open_sources(job)

    def start(self) -> None:
        self._writer.update(started_at=time.time())
        self.recording.start()

    def run(self, wait: Callable[[float], bool]) -> None:
        gc.freeze()  # a full collection of what was imported would cost as much as 20 ticks
        gc.enable()
        budget, cpu_s = self.recording.budget, time.thread_time()

        def interval_s() -> float:
            """Whatever no other account has paid for is charged to the ticks."""
            nonlocal cpu_s
            before_s, cpu_s = cpu_s, time.thread_time() - budget.measured_s
            budget["ticks"].charge(cpu_s - before_s)
            usual_s = growing_interval(time.monotonic() - self.recording.origin)
            return self._job.options.interval_s or max(usual_s, budget["ticks"].debt_s)

        sample([self.recording], wait, interval_s)

    def record_final_totals(self, collected: Collected) -> None:
        """What the kernel tells only of a child that has been collected."""
        if collected.switches:
            self._writer.set_fact(SWITCHES, collected.switches)
        if left := len(self._job.tree):
            text = f"{plural(left, 'descendant')} outlived the command; later work is not counted"
            self._writer.note("accounting", "remark", text)

    def finish(self) -> bool:
        return self.recording.finish(None)
