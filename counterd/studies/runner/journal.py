"""An experiment's file. It is an ordinary job file: one job a run, with a `run` fact on each.

A run that was only timed is a job without series. A job and its fact arrive in one transaction,
so a run is either in the file or not, whenever the experiment is killed.
"""

import contextlib
import fcntl
import os
import shlex
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from counterd.base.errors import CounterdError
from counterd.collectors.mounts import is_local
from counterd.store.experiments import RUN, RUN_FILES, StoredRun
from counterd.store.files import JobFile
from counterd.store.format import StoreError, damaged
from counterd.store.reader import Job, read_jobs
from counterd.store.rows import Ending, JobInfo, ending_of
from counterd.store.writer import JobWriter, Store
from counterd.studies.runner import builds
from counterd.studies.runner.runs import Result, Run

T = TypeVar("T")

_ENDINGS: dict[str, Ending] = {"timeout": "timeout", "stopped": "cancelled"}
_COPYING_SHARE = 0.05  # of the time, at most, on a network file system


def recorded_time(path: Path) -> tuple[float, float] | None:
    """When the job of a finished recording started, and how long it took."""
    with contextlib.suppress(FileNotFoundError, StoreError):  # the recorder was killed
        for job in read_jobs(path):
            if job.info.finished and job.info.started_at and job.info.elapsed_s is not None:
                return job.info.started_at, job.info.elapsed_s
    return None


def read_results(path: str | os.PathLike[str]) -> list[Result]:
    """The runs of an experiment's file, in the order in which they were added."""
    return results_of(read_jobs(Path(path)))


def results_of(jobs: Iterable[Job]) -> list[Result]:
    """The results of those jobs that an experiment ran."""
    return [_result(job, stored) for job in jobs if (stored := job.fact(RUN))]


def has_failed(info: JobInfo) -> bool:
    """Whether it ended badly or was cut short. A scheduler's timeout may leave a status of 0."""
    return bool(info.exit_code) or not info.finished or info.ended not in (None, "exit")


def of_latest_builds(jobs: Iterable[Job], read: Callable[[Job], T]) -> tuple[list[T], int]:
    """What `read` makes of the jobs, less the runs that a later build's have replaced.

    Also gives the number of those.
    """
    kept, replaced = list[T](), 0
    for _, group in groupby(jobs, lambda job: job.path):
        results = results_of(of_file := list(group))
        old = {one.job for one in builds.outdated(results, builds.latest_stamps(results))}
        kept += [read(job) for job in of_file if job.id not in old]
        replaced += len(old)
    return kept, replaced


def _result(job: Job, stored: StoredRun) -> Result:
    info = job.info
    if info.started_at is None or info.elapsed_s is None:
        raise damaged(job.path, "a run has no time")
    run = Run(
        stored.command,
        info.name,
        stored.params,
        stored.repeat,
        cpus=stored.cpus,
        timeout_s=stored.timeout_s,
        record=stored.recorded,
    )
    return Result(
        run,
        stored.status,
        info.exit_code,
        info.started_at,
        info.elapsed_s,
        stored.stdout,
        stored.stderr,
        info.host or "",
        stored.values,
        job.id,
        files=job.fact(RUN_FILES),
    )


def _describe(writer: JobWriter, result: Result) -> None:
    run = result.run
    stored = StoredRun(
        command=list(map(str, run.command)),
        params=run.params,
        repeat=run.repeat,
        cpus=None if run.cpus is None else sorted(run.cpus),
        timeout_s=run.timeout_s,
        recorded=result.recording is not None,
        status=result.status,
        stdout=result.stdout,
        stderr=result.stderr,
        values=result.values,
    )
    ended = _ENDINGS.get(result.status) or writer.info.ended or ending_of(result.exit_code)
    writer.update(name=run.name, exit_code=result.exit_code, ended=ended)
    writer.set_fact(RUN, stored)
    if result.files is not None:
        writer.set_fact(RUN_FILES, result.files)


def recorded_job(result: Result) -> Job | None:
    """The recording of a result that is not yet in a file, to read metrics from."""
    writer = _recording(result)
    return writer.job() if writer else None


def _recording(result: Result) -> JobWriter | None:
    if result.recording is None:
        return None
    with tempfile.NamedTemporaryFile(prefix="counterd-", suffix=".db") as file:
        path = Path(file.name)
        path.write_bytes(result.recording)
        return Store(path).merge(read_jobs(path)[0])


class Journal:
    def __init__(self, path: Path) -> None:
        self.file = JobFile.extend(path)
        self._remote = None if is_local(path.resolve().parent) else path.resolve()
        self._next_copy = 0.0
        self._lock = path.open("r+b")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise CounterdError(
                f"another experiment is writing {path}; wait for it, or choose another file"
            ) from None
        except OSError:
            pass  # Lustre may be mounted without locks

    def add(self, result: Result) -> Result:
        if recording := _recording(result):
            _describe(recording, result)
            writer = self.file.merge(recording.job())
        else:
            info = JobInfo(
                result.run.name,
                "timing",
                shlex.join(result.run.command),
                result.host,
                started_at=result.started_at,
                elapsed_s=result.elapsed_s,
                finished=True,
            )
            writer = self.file.add_job(info)
            _describe(writer, result)
        self.file.commit()
        if self._remote and (start := time.monotonic()) >= self._next_copy:
            self.file.publish(self._remote)  # a kill would strand the live file on this node
            self._next_copy = start + (time.monotonic() - start) / _COPYING_SHARE
        return replace(result, job=writer.id, recording=None)

    def close(self) -> None:
        with self._lock:
            self.file.close()
