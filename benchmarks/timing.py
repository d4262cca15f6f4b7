"""Timing a command or a call, with pyperf."""

import functools
import itertools
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import pyperf

_ONCE = ["--loops=1", "--values=1", "--warmups=0", "--quiet"]
_NAMES = map(str, itertools.count())


class Cost(NamedTuple):
    seconds: float  # the median of the runs
    megabytes: float  # the peak of its largest process
    output: bytes  # of the last run


def time_command(command, runs=1, **options):
    """`options` are those of subprocess.run, such as `cwd` and `env`."""
    with tempfile.TemporaryDirectory() as folder:
        # Through a script, since pyperf discards what a command prints, and refuses newlines.
        script, output = Path(folder, "command.sh"), Path(folder, "output")
        script.write_text(
            f"exec {shlex.join(map(os.fspath, command))} > {shlex.quote(str(output))}"
        )
        timed = _in_new_processes("command", ["sh", script], runs, **options)
        peaks = [run.get_metadata()["command_max_rss"] for run in timed.get_runs()]
        return Cost(timed.median(), statistics.median(peaks) / 1e6, output.read_bytes())


def time_statement(statement, setup, runs=1):
    """The median seconds of a statement, each run in a new process after `setup`."""
    return _in_new_processes("timeit", ["--setup", setup, statement], runs).median()


def time_call(function, *arguments, **options):
    """The seconds of one call, in this process."""
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        call = functools.partial(function, *arguments, **options)
        return _runner().bench_func(next(_NAMES), call).median()


def _in_new_processes(action, arguments, runs, **options):
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        settings = [*_ONCE, f"--processes={runs}", "--copy-env", f"--output={result}"]
        command = [sys.executable, "-m", "pyperf", action, *settings, *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
        return pyperf.Benchmark.load(str(result))


@functools.cache
def _runner():
    """pyperf allows one in a process. As a worker, it starts no other process."""
    runner = pyperf.Runner()
    runner.parse_args([*_ONCE, "--worker"])
    return runner
