"""Record a job and finish it: for the command, the studies, the worker and users.

The analysis is imported only once a job has ended, so that the job need not wait for it.
"""

import os
import shlex
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from counterd.base.errors import CounterdError
from counterd.collectors import processes
from counterd.recording import session
from counterd.recording.launch import check_recordable, check_runnable
from counterd.recording.options import GpuDepth, OptionError, checked_options
from counterd.recording.output import open_output
from counterd.recording.own_limits import has_memory_to_judge
from counterd.recording.ranks import own_rank
from counterd.recording.recorder import Recorder
from counterd.store.writer import JobWriter, Store

if TYPE_CHECKING:
    from counterd.recording.gpu import Profiler
    from counterd.report.verdict import Verdict

_Word = str | os.PathLike[str]


def record(
    command: str | Sequence[_Word],
    output: _Word | None = None,
    *,
    name: str | None = None,
    force: bool = False,
    repeat: int = 1,
    interval: float | None = None,
    sample_rate: float | None = None,
    events: str | None = None,
    gpu: GpuDepth = "auto",
    recorder: Recorder | None = None,
) -> "Verdict":
    """Run a command, record it in the job file `output`, and return its verdict.

    `command` is a list of words, or text that is split as a shell would; no shell runs it. The
    options are those of `counterd run`, and of several runs the last one's verdict is returned.
    A job that fails is no error: see the verdict's `exit_code`.

    `recorder` is for a process that does nothing else. Without it, one is started.
    """
    words = command_words(command)
    output = None if output is None else os.fspath(output)
    options = checked_options(interval, sample_rate, events, gpu)
    if not words or repeat < 1:
        raise OptionError("give a command, and run it at least once")
    check_runnable(words[0])
    check_recordable()
    if recorder is None:
        from counterd.recording.apart import call_apart

        again = partial(record, words, output, name=name, force=force, repeat=repeat, gpu=gpu)
        return call_apart(partial(again, interval=interval, sample_rate=sample_rate, events=events))

    recorder.rank = rank = own_rank()
    options = options._replace(shared_events=rank is None or rank.is_first_on_node)
    profiler = _gpu_profiler(gpu, words)  # it may refuse, and then no file is made
    same_input = _same_input(repeat)
    store = open_output(output, rank, recorder, force=force, command=words)
    launcher, stored = recorder.launcher, []
    for number in range(repeat):
        if number:
            profiler = _gpu_profiler(gpu, words)
        with ExitStack() as run:
            try:
                run.enter_context(same_input())
            except CounterdError as error:
                if not number:
                    raise
                recorder.fail(error)
                break
            writer = store.add_job(session.job_info(words, "run", name))
            if rank:
                rank.describe(writer)
            outcome = session.record_command(
                words,
                writer,
                options,
                launcher,
                recorder.warn,
                profiler=profiler,
                is_last=number == repeat - 1,
            )
        recorder.add(outcome)
        if outcome.stored:
            stored.append(writer)
        if outcome.was_signalled and outcome.exit_code:
            break
    return _finish_all(store, stored, recorder, words)


def follow(
    pid: int,
    output: str | None,
    recorder: Recorder,
    started: Callable[[], object],
    *,
    name: str | None,
    force: bool,
    interval: float | None,
    sample_rate: float | None,
    events: str | None,
    gpu: GpuDepth,
) -> "Verdict":
    """Record a running process until it ends, or until we are told to stop."""
    options = checked_options(interval, sample_rate, events, gpu)
    check_recordable()
    session.check_attachable(pid)
    command = processes.command_line(pid)
    store = open_output(output, None, recorder, force=force, command=command)
    writer, stop = store.add_job(session.job_info(command, "attach", name)), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    bell, ringer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(ringer)  # so that the record ends with the signal, not at the next check
    outcome = session.record_process(
        pid, writer, options, recorder.warn, stop=stop, stop_bell=bell, started=started
    )
    recorder.add(outcome)
    return _finish_all(store, [writer] if outcome.stored else [], recorder, ())


def finish(
    writer: JobWriter,
    command: Sequence[str] = (),
    *,
    probes_cache: bool = True,
    with_resemblance: bool = False,
) -> "Verdict":
    """Judge a job whose recording has ended, and keep the verdict in its file.

    With its `command`, it is compared with earlier runs, and joins them. `probes_cache` allows a
    probe of half a second, if the verdict depends on it.
    """
    from counterd.recording.environment import add_usable_cache
    from counterd.recording.naming import name_frames
    from counterd.report.judging import store_verdict
    from counterd.verdict.history import update_history

    if writer.info.origin != "daemon":  # which opens no path that a job chose
        name_frames(writer)
    if probes_cache:
        add_usable_cache(writer)
    if command:
        update_history(writer, command)
    return store_verdict(writer, with_resemblance=with_resemblance)


def _finish_all(
    store: Store, writers: list[JobWriter], recorder: Recorder, command: Sequence[str]
) -> "Verdict":
    """The file is closed even if judging fails, and a verdict is given even if closing does."""
    verdict, rank, has_room = None, recorder.rank, has_memory_to_judge()
    try:
        for writer in writers if has_room else ():
            verdict = finish(
                writer,
                command,
                probes_cache=rank is None or rank.is_first_on_node,
                with_resemblance=writer is writers[-1] and recorder.shows_verdict,
            )
    finally:
        try:
            store.close()
        except Exception as error:
            recorder.fail(error)
    recorder.path = store.path if store.path.name else None
    if writers and not has_room:
        recorder.warn(problem := _without_room(writers[-1], store))
        recorder.has_failed = True
        raise CounterdError(problem)
    if verdict is None:
        raise CounterdError("the job has run, but could not be recorded")
    from dataclasses import replace  # only now: the job need not wait for it

    return replace(verdict, path=str(store.path))


def _without_room(writer: JobWriter, store: Store) -> str:
    ended = "was killed for want of memory" if writer.info.ended == "out-of-memory" else "has ended"
    return (
        f"the job {ended}, and its memory limit leaves no room for a verdict (files in /dev/shm"
        f" count until they are removed). `counterd classify {shlex.quote(str(store.path))}`"
        " gives it."
    )


def command_words(command: str | Sequence[_Word]) -> list[str]:
    try:
        return shlex.split(command) if isinstance(command, str) else [os.fspath(w) for w in command]
    except ValueError as error:
        raise OptionError(f"cannot split the command ({error}); give a list of words") from error


def _same_input(runs: int) -> Callable[[], AbstractContextManager[None]]:
    if runs == 1:
        return nullcontext
    from counterd.recording.replay import RepeatedInput

    return RepeatedInput().for_one_run


def _gpu_profiler(depth: GpuDepth, command: Sequence[str]) -> "Profiler | None":
    if depth in ("auto", "off"):
        return None
    from counterd.recording.gpu import KernelCounters, Tracer

    return Tracer(command) if depth == "trace" else KernelCounters(command)
