"""Calling a function that needs a `Recorder` in a process of its own.

The caller's process may have children, threads and signal handlers, which recording would disturb.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Generic, TypeVar

from counterd.base.errors import CounterdError, internal_error
from counterd.bootstrap import python_command
from counterd.recording.recorder import PythonOptionNames, Recorder

Result = TypeVar("Result")

_GRACE_S = 0.25  # for a job that had the same Ctrl-C to end by itself


class Apart(Generic[Result]):
    """A running `function(recorder=...)`, which must pickle. `keeps` are descriptors for it."""

    def __init__(
        self,
        function: Callable[..., Result],
        *,
        keeps: Sequence[int] = (),
        own_session: bool = False,
    ) -> None:
        self._letter = letter = tempfile.TemporaryFile()  # noqa: SIM115
        pickle.dump(function, letter)
        letter.seek(0)
        command, fds = python_command(__name__, str(letter.fileno())), [letter.fileno(), *keeps]
        self.process = subprocess.Popen(command, pass_fds=fds, start_new_session=own_session)

    def result(self) -> Result:
        """Waits for it. Its warnings become Python's."""
        if self.process.wait():
            raise CounterdError(f"the recorder ended with status {self.process.returncode}")
        self._letter.seek(0)
        answer: tuple[Result | CounterdError, list[str]] = pickle.load(self._letter)
        result, messages = answer
        for message in messages:
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        if isinstance(result, CounterdError):
            raise result
        return result

    def close(self) -> None:
        """After an interruption the job is ended too, and its file is closed."""
        with self._letter:
            try:
                self.process.wait(_GRACE_S)
            except subprocess.TimeoutExpired:
                self.process.terminate()
                self.process.wait()


def call_apart(function: Callable[..., Result]) -> Result:
    with closing(Apart(function)) as apart:
        return apart.result()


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
