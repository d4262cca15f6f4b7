"""Letting a child read this process's memory, which Yama's scope 1 allows only to ancestors."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from counterd.collectors import processes

_PR_SET_PTRACER = 0x59616D61
_ANCESTORS_ONLY = b"1\n"
# These let every process read theirs, to copy messages. A process has only one such setting.
_MESSAGE_LIBRARIES = (b"/libmpi", b"/libucp.", b"/libfabric.")


@contextmanager
def readable_by(pid: int) -> Iterator[None]:
    is_needed = processes.read("/proc/sys/kernel/yama/ptrace_scope") == _ANCESTORS_ONLY
    if is_needed:
        _set_reader(pid)
    try:
        yield
    finally:
        if is_needed:
            _set_reader(0)


def _set_reader(pid: int) -> None:
    mapped = processes.read("/proc/self/maps")
    if not any(library in mapped for library in _MESSAGE_LIBRARIES):
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)
