"""What /proc says of a process and its threads. One that has gone gives None or nothing."""

import os
import signal
import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

_NS_PER_CLOCK_TICK = 10**9 // os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_CPUCLOCK_SCHED, _PF_EXITING = 2, 4
_READ_BYTES, _SHORT_BYTES = 1 << 14, 2048

# Our own subprocesses that run beside a job. Any other child of ours is an orphan of the job.
HELPERS: set[int] = set()


class Status(NamedTuple):
    """Times and faults include the children that the process has waited for."""

    state: str
    parent: int
    started: int
    own_cpu_ns: int
    cpu_ns: int
    system_ns: int
    minor_faults: int
    major_faults: int
    threads: int
    ignores_children: bool  # the kernel then drops their totals when they end


class Traffic(NamedTuple):
    read_bytes: int
    write_bytes: int
    moved_bytes: int
    calls: int  # to read and write


class Scheduling(NamedTuple):
    run_ns: int
    wait_ns: int
    switches: int


def status(pid: int) -> Status | None:
    fields = _stat_fields(f"/proc/{pid}/stat")
    if not fields:
        return None
    minor, child_minor, major, child_major, *times = map(int, fields[7:15])
    user, system, child_user, child_system = (ticks * _NS_PER_CLOCK_TICK for ticks in times)
    own = cpu_ns(pid) or user + system
    return Status(
        fields[0].decode(),
        int(fields[1]),
        int(fields[19]),
        own,
        own + child_user + child_system,
        system + child_system,
        minor + child_minor,
        major + child_major,
        int(fields[17]),
        bool(int(fields[30]) >> signal.SIGCHLD - 1 & 1),
    )


def cpu_ns(pid: int) -> int | None:
    """Of all its threads. clock_getcpuclockid(3) is exact, where /proc has steps of 10 ms."""
    try:
        return time.clock_gettime_ns(~pid << 3 | _CPUCLOCK_SCHED)
    except OSError:
        return None


def traffic(pid: int, tid: int | None = None) -> Traffic | None:
    """Of a process, or of one thread. Only its owner may read it, and not once it has ended."""
    path = f"/proc/{pid}/task/{tid}/io" if tid else f"/proc/{pid}/io"
    values = [int(word) for word in read(path).split()[1::2]]
    return (
        Traffic(values[4], values[5], values[0] + values[1], values[2] + values[3])
        if values
        else None
    )


def resident_bytes(pid: int) -> tuple[int, int]:
    """Anonymous memory, and the files and shared memory that other processes may hold too."""
    _, resident, shared = map(int, read(f"/proc/{pid}/statm").split()[:3] or [b"0"] * 3)
    return (resident - shared) * _PAGE_BYTES, shared * _PAGE_BYTES


def threads(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]  # noqa: PTH208
    except OSError:
        return []


def scheduling(pid: int, tid: int) -> Scheduling | None:
    words = read(f"/proc/{pid}/task/{tid}/schedstat").split()
    return Scheduling(*map(int, words)) if words else None


def migrations(pid: int, tid: int) -> int | None:
    """How often it has moved to another CPU. Before Linux 6.15 this needs CONFIG_SCHED_DEBUG."""
    words = (
        read(f"/proc/{pid}/task/{tid}/sched").rpartition(b"\nse.nr_migrations")[2].split(None, 2)
    )
    return int(words[1]) if words else None


def thread_fields(pid: int, tid: int) -> list[bytes]:
    """Those of its `stat`, from its state on."""
    return _stat_fields(f"/proc/{pid}/task/{tid}/stat")


def thread_state(pid: int, tid: int) -> str | None:
    fields = thread_fields(pid, tid)
    return fields[0].decode() if fields else None


def name(pid: int, tid: int | None = None) -> str:
    return os.fsdecode(read(f"/proc/{pid}/task/{tid or pid}/comm")).removesuffix("\n")


def is_ending(pid: int) -> bool:
    """It has begun to exit, or has gone. Giving up much memory takes a while."""
    fields = _stat_fields(f"/proc/{pid}/stat")
    return not fields or bool(int(fields[6]) & _PF_EXITING)


def command_line(pid: int) -> list[str]:
    return os.fsdecode(read(f"/proc/{pid}/cmdline")).rstrip("\0").split("\0")


def children(pid: int, tids: Iterable[int]) -> list[int]:
    if _lists_children():
        lists = (read(f"/proc/{pid}/task/{tid}/children") for tid in tids)
        return [int(word) for text in lists for word in text.split()]
    everyone = filter(str.isdigit, os.listdir("/proc"))  # noqa: PTH208
    return [int(n) for n in everyone if _stat_fields(f"/proc/{n}/stat")[1:2] == [b"%d" % pid]]


def walk(roots: Iterable[int]) -> Iterator[tuple[int, list[int]]]:
    """These processes and all below them, parents first, each with its threads."""
    seen, queue = set[int](), list(roots)
    for pid in queue:
        if pid not in seen and (tids := threads(pid)):
            seen.add(pid)
            yield pid, tids
            queue += children(pid, tids)


def read(path: str) -> bytes:
    """A third of the cost of Path.read_bytes, which matters for every thread on every tick."""
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            text = os.read(fd, _READ_BYTES)
            if len(text) > _SHORT_BYTES:  # a long file comes a page or less at a time
                text += b"".join(iter(lambda: os.read(fd, _READ_BYTES), b""))
            return text
        finally:
            os.close(fd)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def link(path: str) -> str:
    """Where one of /proc's links leads, which touches no other file system."""
    try:
        return os.readlink(path)  # noqa: PTH115
    except OSError:
        return ""


def _stat_fields(path: str) -> list[bytes]:
    return read(path).rpartition(b")")[2].split()  # the name before it may hold anything


@cache
def _lists_children() -> bool:
    """CONFIG_PROC_CHILDREN, which distributions set. /proc/thread-self came only in Linux 3.17."""
    return os.access(f"/proc/self/task/{os.getpid()}/children", os.R_OK)
