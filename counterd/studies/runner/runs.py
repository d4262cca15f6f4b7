"""What to run, and what came of it."""

import json
import signal
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from counterd.base.plain import plain
from counterd.store.experiments import FileStamp, Status
from counterd.studies.runner.cpu_use import CpuUse

_LONGEST_COMPLAINT = 300  # characters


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
    beside: Sequence[str] = ()  # the command of a neighbour whose effect the run measures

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
    files: Mapping[str, FileStamp] | None = None  # see builds.py
    # How long it waited for a CPU, at least. Known only for a run that was not recorded.
    cpu_wait_s: float | None = field(default=None, compare=False)
    cpu_use: CpuUse | None = field(default=None, compare=False)  # never stored

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def complaint(self) -> str:
        """The last line of stderr, where a program that fails usually says why."""
        return "".join(self.stderr.strip().splitlines()[-1:])[-_LONGEST_COMPLAINT:]

    @property
    def problem(self) -> str:
        """Why the run is not `ok`, in one line."""
        if self.status == "timeout":
            return f"timed out after {self.run.timeout_s:g} s"
        if self.exit_code is None:
            return self.complaint or self.status
        if self.exit_code < 0:
            ending = f"ended by signal {-self.exit_code} ({signal.strsignal(-self.exit_code)})"
        else:
            ending = f"exit status {self.exit_code}"
        return f"{ending}: {self.complaint}" if self.complaint else ending

    def without_output(self) -> Self:
        """What a job prints may be secret or large. Only why it failed is worth keeping."""
        return replace(self, stdout="", stderr=self.complaint if self.status == "failed" else "")
