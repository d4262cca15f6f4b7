"""The rows of the core tables. The files in `schema/` say what the columns mean."""

from typing import Literal, NamedTuple

NoteState = Literal["unsupported", "denied", "busy", "invalid", "failed", "remark"]
Ending = Literal["exit", "signal", "out-of-memory", "timeout", "cancelled", "node-failure"]


class JobInfo(NamedTuple):
    name: str
    origin: str
    command: str | None = None
    host: str | None = None
    user: str | None = None
    started_at: float | None = None
    elapsed_s: float | None = None
    exit_code: int | None = None
    cpus: float | None = None
    memory_limit: int | None = None
    peak_memory: int | None = None
    finished: bool = False
    uuid: str = ""  # the writer fills it in
    ended: Ending | None = None


def ending_of(exit_code: int | None) -> Ending | None:
    """How a job ended, where its exit code is all that is known."""
    if exit_code is None:
        return None
    return "signal" if exit_code < 0 else "exit"


class TickEnd(NamedTuple):
    tick: int
    end_us: int


class Note(NamedTuple):
    source: str
    state: NoteState
    text: str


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
