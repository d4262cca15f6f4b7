"""What a job's threads are doing at this moment, and what holds those that are blocked.

Anyone may read a thread's state and signal mask. Its `wchan`, `syscall` and `fdinfo` take the
right to trace it, which the daemon lacks.
"""

import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from counterd.collectors import mounts, processes, system_calls, wait_channels
from counterd.collectors.cgroup import cgroup_folders, hierarchies

# Blocked on "storage" of any other kind, or on something "unknown".
State = Literal["ready", "asleep", "NFS", "Lustre", "GPFS", "storage", "unknown"]

UNBLOCKED: tuple[State, ...] = ("ready", "asleep")
_MOST_TRACED = 4
_BLOCKED_SIGNALS_FIELD = 29  # of `stat`, counted from the state
_MOUNTS: dict[str, State] = {"nfs": "NFS", "nfs4": "NFS", "lustre": "Lustre", "gpfs": "GPFS"}


def look(threads: Iterable[tuple[int, int]], *, may_trace: bool) -> State:
    """Of (pid, tid) pairs: ready if any is, else the clearest cause that blocks one, or asleep."""
    blocked = []
    for pid, tid in threads:
        fields = processes.thread_fields(pid, tid)
        if fields and fields[0] == b"R":
            return "ready"
        if fields and (fields[0] == b"D" or _waits_as_lustre_does(fields)):
            blocked.append((pid, tid, fields[0]))
    found: State = "asleep"
    for pid, tid, letter in blocked[:_MOST_TRACED]:
        cause = _traced_cause(pid, tid) if may_trace else "unknown"
        if cause == "unknown" and letter != b"D" and has_file_system("lustre"):
            return "Lustre"
        if cause == "ready" or cause in _MOUNTS.values():
            return cause
        if cause == "storage" or (found == "asleep" and cause == "unknown" and not _is_frozen(tid)):
            found = cause
    return found


def has_file_system(kind: str) -> bool:
    return f"\t{kind}\n".encode() in processes.read("/proc/filesystems")


def _waits_as_lustre_does(fields: list[bytes]) -> bool:
    """In state I, or asleep with SIGSTOP blocked, which no program can do by itself.

    See wait_event_idle, l_wait_event_abortable and the older l_wait_event in Lustre's source.
    """
    blocks_stop = int(fields[_BLOCKED_SIGNALS_FIELD]) >> signal.SIGSTOP - 1 & 1
    return fields[0] == b"I" or (fields[0] == b"S" and bool(blocks_stop))


def _traced_cause(pid: int, tid: int) -> State:
    channel = wait_channels.channel(pid, tid)
    if channel.kind == "gpu":  # not vfork too, whose child may be loading from a slow mount
        return "asleep"
    if channel.kind != "file":
        return "unknown"
    if channel.file_system:
        return _MOUNTS[channel.file_system]
    # All file systems wait for a page in the same functions. The call's descriptor tells which.
    call = system_calls.parse(system_calls.read(pid, tid))
    if call is None:  # It runs again. Where that leaves a choice, other looks must tell.
        return "ready" if _MOUNTS.keys() & mounts.kinds_seen_by(pid) else "storage"
    if not call.arguments:  # a page fault
        return "storage"
    if kind := mounts.kind_of_descriptor(pid, tid, call.arguments[0]):
        return _MOUNTS.get(kind, "storage")
    # NFS waits in close until the pages are written, and the descriptor has gone by then.
    has_nfs = call.name == "close" and "NFS" in map(_MOUNTS.get, mounts.kinds_seen_by(pid))
    return "NFS" if has_nfs else "storage"


def _is_frozen(tid: int) -> bool:
    """Version 1's freezer shows its threads in state D; version 2's shows them asleep."""
    if "freezer" in hierarchies():
        with suppress(OSError):  # it has ended
            for folder in cgroup_folders(tid, "freezer")[:1]:
                return processes.read(f"{folder}/freezer.state").startswith(b"FR")
    return False
