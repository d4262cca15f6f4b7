"""The rows of `schema/stacks.sql`, and the facts that go with them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from counterd.store.facts import Amount, Count, Fact

WaitKind = Literal["file", "socket", "pipe", "lock", "sleep", "child", "gpu"]
UNKNOWN_FRAMES = 0


class ModuleRow(NamedTuple):
    module: int
    path: str
    build: str | None
    pid: int | None


class FrameRow(NamedTuple):
    frame: int
    module: int
    place: int


class SymbolRow(NamedTuple):
    symbol: int
    name: str
    file: str | None
    is_own: bool


class FrameLineRow(NamedTuple):
    frame: int
    depth: int
    symbol: int
    line: int | None


class StackRow(NamedTuple):
    stack: int
    caller: int
    frame: int


class WaitRow(NamedTuple):
    wait: int
    kind: WaitKind
    target: str | None = None
    file_system: str | None = None
    call: str | None = None
    is_beside: bool = False
    calls: int | None = None
    bytes: int | None = None


class StackSampleRow(NamedTuple):
    tick: int
    stack: int
    site: int
    wait: int
    samples: int


class Naming(NamedTuple):
    """It is there once the native frames have been given their names."""

    without_lines: Sequence[str]  # the user's programs that carry no debug information
    changed: Sequence[str]  # those that had gone, or had been rebuilt
    unread: Sequence[str] = ()  # those with debug information, while `symbolic` was not installed


class ThreadTime(NamedTuple):
    name: str
    pid: Count
    tid: Count
    cpu_s: Amount


class Workers(NamedTuple):
    programs: dict[str, Amount]  # CPU seconds
    threads: Sequence[ThreadTime]  # the busiest
    estimated_s: Amount  # of threads that ended between two readings, divided by their samples
    io_calls: Count | None = None  # to read and write
    starts: Count | None = None  # of processes; an estimate if samples went in bursts


NAMING = Fact[Naming]("naming")
# The size and the time of change, in nanoseconds, of each file that is as the job ran it.
SOURCE_FILES = Fact[dict[str, tuple[Count, Count]]]("source_files")
UNTIMED = Fact[bool]("untimed")  # its stacks are another profiler's, with counts alone
WORKERS = Fact[Workers]("workers")
