"""The perf_event_open system call. Layouts follow include/uapi/linux/perf_event.h."""

import ctypes
import errno
import os
import struct
from contextlib import suppress
from functools import cache
from typing import NamedTuple, NoReturn

from counterd.collectors import raw_calls

TYPE_HARDWARE, TYPE_SOFTWARE, TYPE_HW_CACHE, TYPE_RAW = 0, 1, 3, 4

# Bits of perf_event_attr's flag word.
DISABLED = 1 << 0
INHERIT = 1 << 1
EXCLUDE_KERNEL = 1 << 5
EXCLUDE_HV = 1 << 6
MMAP = 1 << 8
COMM = 1 << 9
ENABLE_ON_EXEC = 1 << 12
TASK = 1 << 13

IOC_ENABLE, IOC_DISABLE, IOC_SET_OUTPUT = 0x2400, 0x2401, 0x2405

_PID_IS_CGROUP, _CLOSE_ON_EXEC = 1 << 2, 1 << 3
_PR_SET_DUMPABLE = 4
_ATTR = struct.Struct("=IIQQQQQI4xQQ8xQI4x")  # PERF_ATTR_SIZE_VER3


class Attr(NamedTuple):
    """The fields of perf_event_attr that counterd sets, in the kernel's order."""

    type: int
    config: int
    sample_period: int = 0
    sample_type: int = 0
    read_format: int = 0
    flags: int = 0
    wakeup_events: int = 0
    config1: int = 0
    config2: int = 0
    sample_regs_user: int = 0
    sample_stack_user: int = 0


class Target(NamedTuple):
    """What an event watches: a thread (`pid`), a CPU, or an open cgroup folder on one CPU."""

    pid: int = -1
    cpu: int = -1
    cgroup_fd: int | None = None


def open_event(attr: Attr, target: Target, group_fd: int = -1) -> int:
    """Return the event's descriptor, or raise OSError with the kernel's errno."""
    if _is_fatal():
        raise OSError(errno.EPERM, "a seccomp filter forbids perf_event_open")
    packed = ctypes.create_string_buffer(_ATTR.pack(attr.type, _ATTR.size, *attr[1:]))
    pid, flags = target.pid, _CLOSE_ON_EXEC
    if target.cgroup_fd is not None:
        pid, flags = target.cgroup_fd, flags | _PID_IS_CGROUP
    return raw_calls.call("perf_event_open", packed, pid, target.cpu, group_fd, flags)


@cache
def _is_fatal() -> bool:
    """A seccomp filter may kill whoever makes the call, as systemd's does. So a child tries it."""
    with open("/proc/self/status", "rb") as status:  # noqa: PTH123
        if b"\nSeccomp:\t2" not in status.read():
            return False
    answer, childs_end = os.pipe()  # not its exit status, which is lost if SIGCHLD is ignored
    try:
        try:
            if not (child := os.fork()):
                _try_call(childs_end)
        finally:
            os.close(childs_end)
        with suppress(ChildProcessError):
            os.waitpid(child, 0)
        return not os.read(answer, 1)
    finally:
        os.close(answer)


def _try_call(answer: int) -> NoReturn:
    try:
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # no core file in the job's folder
        with suppress(OSError):
            raw_calls.call("perf_event_open", 0, 0, -1, -1, 0)
        os.write(answer, b"\0")
    finally:
        os._exit(0)
