"""Timing a program against its twins, and recording it as any job is recorded."""

import json
import os
import subprocess
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Self

from counterd.base.errors import CounterdError
from counterd.recording.options import Options
from counterd.recording.session import job_info, record_process
from counterd.store.facts import USABLE_CACHE
from counterd.store.files import JobFile
from counterd.studies.calibration.twins.bench import REAL, Program

Timings = Mapping[str, Sequence[float]]
_SAMPLE_HZ = 1999.0


class Bench:
    """`command` starts a process that calls `bench.serve`."""

    def __init__(self, command: Sequence[str], cpus: Collection[int] | None = None) -> None:
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        os.sched_setaffinity(self._process.pid, cpus or [max(os.sched_getaffinity(0))])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.communicate()

    def measure(
        self,
        name: str,
        path: Path,
        seconds: float,
        *,
        timed: bool = True,
        usable_cache: int | None = None,
    ) -> Timings:
        """Time the program and its twins, then record the program for `seconds` in `path`."""
        found: Timings = json.loads(self._ask(json.dumps([name, timed])))
        stop = threading.Event()
        timer = threading.Timer(seconds, stop.set)
        with JobFile.create(path, overwrite=True) as file:
            writer = file.add_job(job_info([name], "attach", name))
            options = Options(None, _SAMPLE_HZ)
            record_process(self._process.pid, writer, options, stop=stop, started=timer.start)
            if usable_cache:
                writer.set_fact(USABLE_CACHE, usable_cache)
        self._ask("")
        return found

    def _ask(self, order: str) -> str:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{order}\n")
            self._process.stdin.flush()
        if answer := self._process.stdout.readline():
            return str(answer)
        raise CounterdError(f"the process that runs the twins ended ({self._process.wait()})")


def share_lost(program: Program, timings: Timings, cause: str) -> float | None:
    """The share of the real program's CPU time that its twin saves. None if it is not known."""
    if cause not in timings:
        return None if cause in program.untested else 0.0
    ratios = [twin / real for twin, real in zip(timings[cause], timings[REAL], strict=True)]
    return max(0.0, 1 - median(ratios))
