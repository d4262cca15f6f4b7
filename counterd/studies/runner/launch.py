"""Start runs, pinned and timed, and end them with everything that they started."""

import contextlib
import os
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Self

import psutil

from counterd.base.errors import CounterdError
from counterd.bootstrap import python_command
from counterd.store.experiments import Status
from counterd.studies.runner import builds, reaper
from counterd.studies.runner.cpu_use import CpuUse, Meter
from counterd.studies.runner.journal import recorded_time
from counterd.studies.runner.region import GATE_VARIABLE, Region
from counterd.studies.runner.runs import Result, Run

OUTPUT_LIMIT = 4 << 20  # bytes kept of the end of each stream
GRACE_S = 5.0  # between SIGTERM and SIGKILL, in which a recorder closes its file


class Launch:
    """A run in progress. Use it in a `with` block, which ends whatever is left of it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._ending: Status | None = None
        self._result: Result | None = None
        self._ended = threading.Event()
        _check_program(run)
        self._stamps = builds.stamps_of(run)
        self._first_wait_s = 0.0
        reaper.start()
        with contextlib.ExitStack() as files:
            # Files, not pipes: a talkative job never waits for us.
            self._stdout = files.enter_context(tempfile.TemporaryFile())
            self._stderr = files.enter_context(tempfile.TemporaryFile())
            command, env, passed = list(run.command), dict(run.env), []
            self._job_file = self._region = None
            if run.record:
                folder = files.enter_context(tempfile.TemporaryDirectory(prefix="counterd-"))
                self._job_file = Path(folder, "job.db")
                if run.gated:
                    self._region = Region(run, self._job_file)
                    files.callback(self._region.close)
                    passed = [self._region.far_end.fileno()]
                    env[GATE_VARIABLE] = str(passed[0])
                else:
                    command = [*_recorder(run, self._job_file), "--", *command]
            self._meter = Meter(run.cpus or os.sched_getaffinity(0))
            with _pinned(run.cpus):
                self._started_at, self._start = time.time(), time.perf_counter()
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=self._stdout,
                    stderr=self._stderr,
                    env={**os.environ, **env} if env else None,
                    pass_fds=passed,
                    cwd=run.cwd,
                    start_new_session=True,
                )
            self._files = files.pop_all()
        self.pid = self._process.pid
        reaper.watch(self.pid)
        threading.Thread(target=self._await_end, daemon=True).start()
        if self._region:
            self._region.follow(self.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    def output(self) -> str:
        """What it has printed so far, such as a neighbour's word that it is ready."""
        return _tail(self._stdout) if self._result is None else self._result.stdout

    def wait(self) -> Result:
        """Wait until it ends or its time is up."""
        limit = self.run.timeout_s
        left = None if limit is None else max(0.0, self._start + limit - time.perf_counter())
        self._ended.wait(left)
        return self._finish("timeout")

    def stop(self) -> Result:
        """End it now, if it has not ended: SIGTERM, then SIGKILL."""
        return self._finish("stopped")

    def _await_end(self) -> None:
        # WNOWAIT leaves a zombie, so that nobody else gets the session's id before we sweep it.
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        self._elapsed_s = time.perf_counter() - self._start
        self._first_wait_s = _cpu_wait_s(self.pid)
        self._meter.stop()
        self._ended.set()

    def _finish(self, if_running: Status) -> Result:
        if self._result is None:
            if self.running:
                self._ending = if_running
                self._terminate()
            reaper.signal_session(self.pid, signal.SIGKILL)
            self._ended.wait()
            reaper.forget(self.pid)
            with self._files:
                children = resource.getrusage(resource.RUSAGE_CHILDREN)
                exit_code = self._process.wait()
                use = self._meter.read(children)
                if self._region:
                    self._region.finish()
                self._result = self._collect(exit_code, use)
        return self._result

    def _terminate(self) -> None:
        descendants = psutil.Process(self.pid).children(recursive=True)  # some leave the session
        reaper.signal_session(self.pid, signal.SIGTERM)
        self._ended.wait(GRACE_S)
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _collect(self, exit_code: int, use: CpuUse) -> Result:
        started_at, elapsed_s, recording = self._started_at, self._elapsed_s, None
        ending = self._ending
        if self._job_file and (recorded := recorded_time(self._job_file)):
            (started_at, elapsed_s), recording = recorded, self._job_file.read_bytes()
            if ending == "timeout" and exit_code == 0 and elapsed_s < (self.run.timeout_s or 0):
                ending = None  # only the recorder was late
        if self._ending:  # the time of the children that were killed would pass for others'
            use = use._replace(others_s=0.0)
        # Its first thread may be a shell that only sleeps, and a brief run is below the ticks.
        wait_s = max(self._first_wait_s, use.lost_s(elapsed_s, len(self._meter.cpus)))
        return Result(
            self.run,
            ending or ("ok" if exit_code == 0 else "failed"),
            exit_code,
            started_at,
            elapsed_s,
            _tail(self._stdout),
            _tail(self._stderr),
            socket.gethostname(),
            recording=recording,
            files=builds.stamps_after(self.run, self._stamps),
            cpu_wait_s=None if self.run.record else wait_s,
            cpu_use=use,
        )


def execute(run: Run) -> Result:
    """Run it to its end, and store nothing."""
    with Launch(run) as launch:
        return launch.wait()


def together(runs: Sequence[Run]) -> list[Result]:
    """Start all at once, and wait for each."""
    with contextlib.ExitStack() as stack:
        launches = [stack.enter_context(Launch(run)) for run in runs]
        for launch in sorted(launches, key=lambda one: one.run.timeout_s or float("inf")):
            launch.wait()
        return [launch.wait() for launch in launches]


def _cpu_wait_s(pid: int) -> float:
    try:
        _running_ns, waiting_ns, _slices = Path(f"/proc/{pid}/schedstat").read_text().split()
    except OSError:  # a kernel without CONFIG_SCHED_INFO
        return 0.0
    return int(waiting_ns) / 1e9


def _recorder(run: Run, job_file: Path) -> list[str]:
    given: dict[str, object] = {
        "--interval": run.interval_s,
        "--sample-rate": run.sample_hz,
        "--output": job_file,
    }
    given["--name"] = run.name
    options = [f"{name}={value}" for name, value in given.items() if value is not None]
    return python_command("counterd", "run", "--quiet", *options, *run.record_options)


def _check_program(run: Run) -> None:
    if not run.command:
        raise CounterdError("there is no command to run; put one after --")
    program = run.command[0]
    place = Path(run.cwd or ".", program).absolute() if "/" in program else program
    if not shutil.which(place, path=run.env.get("PATH")):
        raise CounterdError(f"cannot run {program}: no such program, or it is not executable")


@contextlib.contextmanager
def _pinned(cpus: Collection[int] | None) -> Iterator[None]:
    """Pin this thread for a moment, so that a child is pinned from its first instruction."""
    if cpus is None:
        yield
        return
    allowed = os.sched_getaffinity(0)
    if not cpus or not set(cpus) <= allowed:
        raise CounterdError(f"cannot pin to CPUs {sorted(cpus)}; choose among {sorted(allowed)}")
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _tail(file: IO[bytes]) -> str:
    size = os.fstat(file.fileno()).st_size
    kept = min(size, OUTPUT_LIMIT)
    return os.pread(file.fileno(), kept, size - kept).decode(errors="replace")
