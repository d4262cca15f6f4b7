"""Calling a function that needs a `Recorder` in a process of its own.

The caller's process may have children, threads and signal handlers, which recording would disturb.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import TypeVar

from counterd.base.errors import CounterdError, internal_error
from counterd.bootstrap import python_command
from counterd.recording.recorder import PythonOptionNames, Recorder

Result = TypeVar("Result")

_GRACE_S = 0.25  # for a job that had the same Ctrl-C to end by itself


def call_apart(function: Callable[..., Result]) -> Result:
    """`function(recorder=...)`, which must pickle. Its warnings become Python's."""
    with tempfile.TemporaryFile() as letter:
        pickle.dump(function, letter)
        letter.seek(0)
        command = python_command(__name__, str(letter.fileno()))
        with subprocess.Popen(command, pass_fds=[letter.fileno()]) as process:
            try:
                process.wait()
            finally:
                _end(process)
        if process.returncode:
            raise CounterdError(f"the recorder ended with status {process.returncode}")
        letter.seek(0)
        answer: tuple[Result | CounterdError, list[str]] = pickle.load(letter)
    result, messages = answer
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    if isinstance(result, CounterdError):
        raise result
    return result


def _end(process: subprocess.Popen[bytes]) -> None:
    """After an interruption the job is ended too, and its file is closed."""
    try:
        process.wait(_GRACE_S)
    except subprocess.TimeoutExpired:
        process.terminate()
        process.wait()


def _answer(fd: int) -> None:
    os.set_inheritable(fd, False)  # the job must not get it
    with os.fdopen(fd, "r+b") as letter:
        function, messages = pickle.load(letter), list[str]()
        try:
            result = function(recorder=Recorder(messages.append, options=PythonOptionNames))
        except (CounterdError, OSError) as error:
            result = CounterdError(str(error))
        except Exception as error:
            result = CounterdError(internal_error(error))
        letter.seek(0)
        pickle.dump((result, messages), letter)


if __name__ == "__main__":
    _answer(int(sys.argv[1]))
