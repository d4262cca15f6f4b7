"""System calls that Python's `os` lacks, always or where it was built for an old C library.

Conda's Python is built so, whatever the machine that runs it.
"""

import ctypes
import errno
import os

_NUMBERS = {
    "x86_64": {"perf_event_open": 298, "memfd_create": 319},
    "aarch64": {"perf_event_open": 241, "memfd_create": 279},
    "riscv64": {"perf_event_open": 241, "memfd_create": 279},
    "ppc64le": {"perf_event_open": 319, "memfd_create": 360},
    "s390x": {"perf_event_open": 331, "memfd_create": 350},
}.get(os.uname().machine, {}) | {"pidfd_open": 434}
_MFD_CLOEXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> int:
    """Its result, or OSError with the kernel's errno."""
    if name not in _NUMBERS:
        raise OSError(errno.ENOSYS, f"{name} is not known on this architecture")
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in (_NUMBERS[name], *arguments)]
    result: int = _libc.syscall(*words)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def memory_file() -> int:
    """The descriptor of a new file that is in no folder."""
    return call("memfd_create", b"counterd", _MFD_CLOEXEC)
