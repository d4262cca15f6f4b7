"""What to run, and what came of it."""

import json
import signal
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from counterd.base.plain import plain

Status = Literal["ok", "failed", "timeout", "stopped"]


@dataclass(frozen=True)
class Run:
    """One execution of a command. The name, the parameters and the repeat identify it."""

    command: Sequence[str]
    name: str = "run"
    params: Mapping[str, Any] = field(default_factory=dict)
    repeat: int = 0
    env: Mapping[str, str] = field(default_factory=dict)  # added to ours, and never stored
    cwd: str | None = None
    cpus: Collection[int] | None = None
    timeout_s: float | None = None
    record: bool = True  # False: only the time and the output, with no recorder beside it
    gated: bool = False  # record only the region that the program marks; see region.py
    interval_s: float | None = None
    sample_hz: float | None = None
    record_options: Sequence[str] = ()  # more options of `counterd run`, unless gated

    @property
    def key(self) -> str:
        return json.dumps([self.name, plain(self.params), self.repeat], sort_keys=True)


@dataclass(frozen=True)
class Result:
    run: Run
    status: Status
    exit_code: int | None  # negative: the signal that ended it
    started_at: float  # Unix time
    elapsed_s: float
    stdout: str = ""
    stderr: str = ""
    host: str = ""
    values: Mapping[str, Any] = field(default_factory=dict)  # what the study read from the run
    job: int | None = None  # its id in the experiment's file, once added
    # The run's own job file until then. As bytes, it comes home from a cluster's worker
    # without a shared disk.
    recording: bytes | None = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def problem(self) -> str:
        """Why the run is not `ok`, in one line."""
        if self.status == "timeout":
            return f"timed out after {self.run.timeout_s:g} s"
        last_words = self.stderr.strip().splitlines()[-1:]
        if self.exit_code is None:
            return "".join(last_words) or self.status
        if self.exit_code < 0:
            ending = f"ended by signal {-self.exit_code} ({signal.strsignal(-self.exit_code)})"
        else:
            ending = f"exit status {self.exit_code}"
        return ": ".join([ending, *last_words])
