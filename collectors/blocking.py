"""What a job's threads are doing at this moment, and what holds those that are blocked.

Anyone may read a thread's state and signal mask. Its `wchan`, `syscall` and `fdinfo` take the
right to trace it, which the daemon lacks.
"""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Literal

from counterd.collectors import processes
from counterd.collectors.cgroup import cgroup_folders, hierarchies
from counterd.collectors.mounts import kinds_of_mounts

# Blocked on "storage" of any other kind, or on something "unknown".
State = Literal["ready", "asleep", "NFS", "Lustre", "GPFS", "storage", "unknown"]

UNBLOCKED: tuple[State, ...] = ("ready", "asleep")
_MOST_TRACED = 4
_MOST_DESCRIPTORS = 1 << 16  # a larger argument is an address
_WORDS_OF_A_CALL = 9  # in `syscall`: its number, six arguments and two registers
_BLOCKED_SIGNALS_FIELD = 29  # of `stat`, counted from the state
_MOUNTS: dict[str, State] = {"nfs": "NFS", "nfs4": "NFS", "lustre": "Lustre", "gpfs": "GPFS"}
# How the names of the kernel functions in which a thread waits begin, less any underscores.
_FUNCTIONS: dict[State, tuple[str, ...]] = {
    "NFS": ("rpc_", "nfs", "nlm"),
    "Lustre": ("ptlrpc_", "cl_sync_io", "ldlm_", "osc_", "mdc_", "obd_", "ll_"),
    "GPFS": ("cxi", "gpfs"),
    # For a GPU's driver. Not vfork, whose child may be loading its program from a slow mount.
    "asleep": ("os_acquire", "nv_", "nvidia", "uvm_", "amdgpu_", "kfd_", "dma_fence_"),
    "storage": (
        *("folio_", "wait_on_page", "lock_page", "filemap_", "balance_dirty", "io_schedule"),
        *("blk", "submit_bio", "rq_qos", "iomap_", "wait_on_buffer", "lock_buffer", "wb_wait"),
        *("jbd2", "ext4", "xfs", "xlog", "btrfs", "nvme", "cv_wait", "cv_timedwait"),
        *("ceph", "cifs", "smb", "fuse", "request_wait_answer", "p9_"),
    ),
}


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
        if cause in _MOUNTS.values():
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
    folder = f"/proc/{pid}/task/{tid}"
    function = os.fsdecode(processes.read(f"{folder}/wchan")).lstrip("_")
    cause = _cause_in(function)
    if cause != "storage":
        return cause
    # All file systems wait for a page in the same functions. The call's descriptor tells which.
    call = processes.read(f"{folder}/syscall").split()
    if len(call) < _WORDS_OF_A_CALL:  # in a page fault, or running again
        return cause
    descriptor = int(call[1], 16)
    about = processes.read(f"{folder}/fdinfo/{descriptor}").partition(b"mnt_id:")[2].split()
    if about:
        return _MOUNTS.get(kinds_of_mounts(pid).get(int(about[0]), ""), cause)
    # A descriptor that has gone is being closed, and NFS then waits until its pages are written.
    is_closing = descriptor < _MOST_DESCRIPTORS
    return (
        "NFS" if is_closing and "NFS" in map(_MOUNTS.get, kinds_of_mounts(pid).values()) else cause
    )


@cache
def _cause_in(function: str) -> State:
    causes = (cause for cause, starts in _FUNCTIONS.items() if function.startswith(starts))
    return next(causes, "unknown")


def _is_frozen(tid: int) -> bool:
    """Version 1's freezer shows its threads in state D; version 2's shows them asleep."""
    if "freezer" in hierarchies():
        with suppress(OSError):  # it has ended
            for folder in cgroup_folders(tid, "freezer")[:1]:
                return processes.read(f"{folder}/freezer.state").startswith(b"FR")
    return False
