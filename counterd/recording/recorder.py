"""A process that does nothing but record."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from counterd.base.errors import CounterdError, internal_error
from counterd.recording.launch import Launcher
from counterd.recording.loop import Warn
from counterd.recording.ranks import Rank
from counterd.recording.session import Outcome


class OptionNames:
    """As the user spells them, for messages."""

    output, force = "-o", "--force"


class PythonOptionNames(OptionNames):
    output, force = "`output`", "force=True"


class Recorder:
    """It takes over the process's signals and children, and keeps what became of the runs.

    Nothing that fails once a job has started may change how the process ends, so `exit_code` is
    kept here, apart from any verdict.
    """

    def __init__(
        self, warn: Warn, *, shows_verdict: bool = True, options: type[OptionNames] = OptionNames
    ) -> None:
        self.options = options
        self.shows_verdict = shows_verdict
        self.exit_code: int | None = None  # of the first run that failed; None before any run
        self.stored_runs = 0
        self.has_failed = False
        self.path: Path | None = None
        self.rank: Rank | None = None
        self._warn = warn

    def warn(self, message: str) -> None:
        with suppress(OSError):  # stderr may be on the full disk too
            self._warn(message)

    @cached_property
    def launcher(self) -> Launcher:
        return Launcher()

    def add(self, outcome: Outcome) -> None:
        self.exit_code = self.exit_code or outcome.exit_code or 0
        self.stored_runs += outcome.stored
        self.has_failed |= not outcome.stored  # the recording has said why

    def fail(self, error: Exception) -> None:
        """Tell of the first failure only: the later ones mostly follow from it."""
        if not self.has_failed:
            is_ours = not isinstance(error, CounterdError | OSError)
            self.warn(f"{internal_error(error) if is_ours else error}. The job is not affected.")
        self.has_failed = True
