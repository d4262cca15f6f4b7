"""What `counterd run` does once its options are checked: record, judge, tell, and end."""

import os
import shutil
import signal
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from counterd.base.errors import CounterdError
from counterd.collectors import processes
from counterd.recording.launch import NOT_FOUND, NOT_RUNNABLE, Launcher, end_as
from counterd.recording.output import claim
from counterd.recording.ranks import Rank
from counterd.recording.session import Options, Outcome, job_info, record_command, record_process
from counterd.store.writer import JobWriter, Store

if TYPE_CHECKING:
    from counterd.recording.gpu import Profiler


class Runs:
    """The runs that go into one file.

    Nothing that fails here, once the job has started, changes how we end.
    """

    def __init__(self, output: str | None, rank: Rank | None, *, force: bool, quiet: bool) -> None:
        self._asked, self._rank = Path(output) if output else None, rank
        self._store = _open_store(output, rank, force=force)
        self._speaks = rank is None or rank.rank == 0
        self._quiet = quiet or not self._speaks
        self._recorded: list[JobWriter] = []
        self._exit_code, self._warned = 0, False
        self._program: Sequence[str] = ()

    def attach(self, pid: int, name: str | None, options: Options) -> NoReturn:
        writer = self._store.add_job(job_info(processes.command_line(pid), "attach", name))
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: stop.set())
        greeting = f"recording process {pid} until it ends; Ctrl-C stops sooner"
        started = (lambda: None) if self._quiet else partial(warn, greeting)
        self._add(writer, record_process(pid, writer, options, stop=stop, started=started))
        self._end()

    def launch(
        self,
        program: Sequence[str],
        name: str | None,
        repeat: int,
        options: Options,
        profilers: Iterable["Profiler | None"],
    ) -> NoReturn:
        self._program = program
        launcher, input_start = Launcher(), None
        with suppress(OSError):
            input_start = os.lseek(0, 0, os.SEEK_CUR)
        for number, profiler in enumerate(profilers, 1):
            if number > 1 and input_start is not None:  # each run reads the same input
                os.lseek(0, input_start, os.SEEK_SET)
            writer = self._store.add_job(job_info(program, "run", name))
            if self._rank:
                self._rank.describe(writer)
            started = launcher.let_go_of_descriptors if number == repeat else lambda: None
            outcome = record_command(
                program, writer, options, launcher, profiler=profiler, started=started
            )
            self._add(writer, outcome)
            if outcome.was_signalled and outcome.exit_code:
                break
        self._end()

    def _add(self, writer: JobWriter, outcome: Outcome) -> None:
        self._exit_code = self._exit_code or outcome.exit_code or 0
        self._warned |= not outcome.stored
        self._recorded += [writer] * outcome.stored

    def _end(self) -> NoReturn:
        for step in (self._judge, self._store.close, self._tell_file):
            try:
                step()
            except Exception as error:
                if not self._warned:
                    warn(f"{error}. The job is not affected.")
                self._warned = True
        end_as(self._exit_code)

    def _judge(self) -> None:
        from counterd.recording.environment import add_usable_cache
        from counterd.report.judging import store_verdict
        from counterd.report.terminal import verdict_text
        from counterd.verdict.history import update_history

        for writer in self._recorded:
            if self._rank is None or self._rank.is_first_on_node:
                add_usable_cache(writer)
            if self._program:
                update_history(writer, self._program)
            is_shown = writer is self._recorded[-1] and not self._quiet
            verdict = store_verdict(writer, with_resemblance=is_shown)
            if is_shown:
                click.echo(f"\n{verdict_text(verdict)}", err=True)

    def _tell_file(self) -> None:
        is_as_asked = self._asked is not None and (self._rank or self._asked == self._store.path)
        tells = not self._quiet or (self._speaks and not is_as_asked)
        if self._store.path.name and tells and not self._warned:
            runs = f"all {len(self._recorded)} runs " * (len(self._recorded) > 1)
            merging = f"; `counterd classify {self._store.path.parent}` merges all ranks"
            warn(f"recorded {runs}in {self._store.path}{merging if self._rank else ''}")


def _open_store(output: str | None, rank: Rank | None, *, force: bool) -> Store:
    path = Path(output) if output else None
    if path and output and output.endswith("/"):
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            problem = f"cannot make the folder {path}: {error.strerror}; name another with -o"
            raise CounterdError(problem) from error
    if store := rank.claim(path) if rank else claim(path, overwrite=force):
        return store
    warn("the disk is full, so there will be no job file. The job is not affected.")
    return Store(Path())


def warn(message: str) -> None:
    with suppress(OSError):
        click.echo(f"counterd: {message}", err=True)


def check_runnable(program: str) -> None:
    """Before a file is made or replaced."""
    if shutil.which(program) is None:
        is_here = os.path.exists(program)  # noqa: PTH110  (a Path takes "" for ".")
        denied = is_here and "/" in program
        hint = f"; write ./{program} for the one in this folder" * (is_here and not denied)
        cause = "it is not executable" if denied else "command not found"
        warn(f"cannot run {program}: {cause}{hint}")
        raise SystemExit(NOT_RUNNABLE if denied else NOT_FOUND)


def gpu_profiler(depth: str, program: Sequence[str]) -> "Profiler | None":
    if depth not in ("trace", "counters"):
        return None
    from counterd.recording.gpu import KernelCounters, Tracer

    return Tracer(program) if depth == "trace" else KernelCounters(program)
