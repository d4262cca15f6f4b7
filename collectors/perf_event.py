"""The perf_event_open system call. Layouts follow include/uapi/linux/perf_event.h."""

import ctypes
import errno
import os
import struct
from contextlib import suppress
from functools import cache
from typing import NamedTuple, NoReturn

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
_SYSCALL_NUMBERS = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319, "s390x": 331}
_ATTR = struct.Struct("=IIQQQQQI4xQQ8xQI4x")  # PERF_ATTR_SIZE_VER3
_libc = ctypes.CDLL(None, use_errno=True)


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
    number = _SYSCALL_NUMBERS.get(os.uname().machine)
    if number is None:
        raise OSError(errno.ENOSYS, "perf_event_open is not known on this architecture")
    if _is_fatal(number):
        raise OSError(errno.EPERM, "a seccomp filter forbids perf_event_open")
    packed = ctypes.create_string_buffer(_ATTR.pack(attr.type, _ATTR.size, *attr[1:]))
    pid, flags = target.pid, _CLOSE_ON_EXEC
    if target.cgroup_fd is not None:
        pid, flags = target.cgroup_fd, flags | _PID_IS_CGROUP
    longs = map(ctypes.c_long, (pid, target.cpu, group_fd, flags))
    fd: int = _libc.syscall(ctypes.c_long(number), packed, *longs)
    if fd < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return fd


@cache
def _is_fatal(number: int) -> bool:
    """A seccomp filter may kill whoever makes the call, as systemd's does. So a child tries it."""
    with open("/proc/self/status", "rb") as status:  # noqa: PTH123
        if b"\nSeccomp:\t2" not in status.read():
            return False
    answer, childs_end = os.pipe()  # not its exit status, which is lost if SIGCHLD is ignored
    try:
        try:
            if not (child := os.fork()):
                _try_call(number, childs_end)
        finally:
            os.close(childs_end)
        with suppress(ChildProcessError):
            os.waitpid(child, 0)
        return not os.read(answer, 1)
    finally:
        os.close(answer)


def _try_call(number: int, answer: int) -> NoReturn:
    try:
        _libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # no core file in the job's folder
        _libc.syscall(*map(ctypes.c_long, (number, 0, 0, -1, -1, 0)))
        os.write(answer, b"\0")
    finally:
        os._exit(0)
