"""The rows of the core tables. The files in `schema/` say what the columns mean."""

from typing import Annotated, Literal, NamedTuple

from counterd.base.decoding import Range
from counterd.store.facts import Amount, Count

GROUP_WIDTH = 8  # events in a row of `readings`
_SLURM_OUT_OF_MEMORY = -125  # as if by a signal of that number

Mode = Literal["all", "user", "kernel"]
EventState = Literal["counted", "not-counted", "unsupported", "denied", "invalid"]
NoteState = Literal["unsupported", "denied", "busy", "invalid", "failed", "remark"]
Ending = Literal["exit", "signal", "out-of-memory", "timeout", "cancelled", "node-failure"]
UnixTime = Annotated[float, Range(-6e10, 2.5e11)]  # the years that a date can have
Seconds = Annotated[float, Range(0, 1e10)]
ExitCode = Annotated[int, Range(-(2**31), 2**31)]


class JobInfo(NamedTuple):
    name: str
    origin: str
    command: str | None = None
    host: str | None = None
    user: str | None = None
    started_at: UnixTime | None = None
    elapsed_s: Seconds | None = None
    exit_code: ExitCode | None = None
    cpus: Amount | None = None
    memory_limit: Count | None = None
    peak_memory: Count | None = None
    finished: bool = False
    uuid: str = ""  # the writer fills it in
    ended: Ending | None = None


def ending_of(exit_code: int | None) -> Ending | None:
    """How a job ended, where its exit code is all that is known."""
    if exit_code is None:
        return None
    if exit_code == _SLURM_OUT_OF_MEMORY:
        return "out-of-memory"
    return "signal" if exit_code < 0 else "exit"


class TickEnd(NamedTuple):
    tick: int
    end_us: int


WITHOUT_COUNTERS = "IPC and cache misses"  # how the note begins that most virtual machines give


class Note(NamedTuple):
    source: str
    state: NoteState
    text: str


class MemorySizes(NamedTuple):
    """The `memory_kb` and `mapped_kb` of a row of `Usage`."""

    needed_kb: int | None = None
    mapped_kb: int | None = None


class Usage(NamedTuple):
    tick: int
    user_us: int | None = None
    system_us: int | None = None
    cpu_wait_us: int | None = None
    disk_wait_us: int | None = None
    read_bytes: int | None = None
    write_bytes: int | None = None
    moved_bytes: int | None = None
    minor_faults: int | None = None
    major_faults: int | None = None
    switches: int | None = None
    memory_kb: int | None = None
    threads: int | None = None
    active_threads: int | None = None
    mapped_kb: int | None = None
