"""What a study adds to each job of its file."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from counterd.store.facts import Amount, Count, Fact

Status = Literal["ok", "failed", "timeout", "stopped"]


class StoredRun(NamedTuple):
    """A job's place in an experiment. Each study chooses its own `params` and `values`."""

    command: Sequence[str]
    params: Mapping[str, Any]
    repeat: int
    cpus: Sequence[Count] | None
    timeout_s: float | None
    recorded: bool
    status: Status
    stdout: str
    stderr: str
    values: Mapping[str, Any]


class FileStamp(NamedTuple):
    """A program or an input, as a run left it."""

    digest: str
    modified: float  # Unix time
    was_written: bool = False  # while the run lasted


RUN_FILES = Fact[Mapping[str, FileStamp]]("run_files")  # by the names that its command gave
RUN = Fact[StoredRun]("run")
KERNELS_RUN_ON = Fact[str | None]("kernels_run_on")  # a dwarf's device: cpu or gpu
SOLUTION_TIMES_S = Fact[Sequence[Amount]]("solution_times_s")
