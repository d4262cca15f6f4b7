"""Reading another process's memory while it runs. What cannot be read comes back short."""

import ctypes
import errno
import os
import struct
from array import array
from collections.abc import Sequence
from contextlib import suppress

_process_vm_readv = ctypes.CDLL(None, use_errno=True).process_vm_readv
_SPAN = struct.Struct("QQ")  # struct iovec
_ADDRESS_BITS = (1 << 64) - 1  # a torn read can give any number as an address
_ONE_BYTE = array("B", [0])


def read(pid: int, address: int, size: int) -> bytes:
    return _read(pid, _SPAN.pack(address & _ADDRESS_BITS, size), size)


def read_each(pid: int, addresses: Sequence[int], size: int) -> bytes:
    """`size` bytes from each of up to 1,024 addresses, joined, in one system call."""
    spans = b"".join([_SPAN.pack(address, size) for address in addresses])
    return _read(pid, spans, size * len(addresses))


def pointer(pid: int, address: int) -> int:
    """0 where it cannot be read."""
    return int.from_bytes(read(pid, address, 8), "little")


class Snapshot:
    """Some spans, each (address, size), copied within a microsecond of each other."""

    def __init__(self, pid: int, spans: Sequence[tuple[int, int]]) -> None:
        self._pid = pid
        self._spans: list[tuple[int, int, int]] = []
        packed, total = b"", 0
        for address, size in spans:
            packed += _SPAN.pack(address & _ADDRESS_BITS, size)
            self._spans.append((address, address + size, total - address))
            total += size
        self._data = _read(pid, packed, total) if total else b""

    def read(self, address: int, size: int) -> bytes:
        """From the copy if it is there, else from the process."""
        for start, stop, shift in self._spans:
            if start <= address <= stop - size and address + shift + size <= len(self._data):
                return self._data[address + shift : address + shift + size]
        return read(self._pid, address, size)

    def pointer(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")


def _read(pid: int, spans: bytes, size: int) -> bytes:
    buffer = _ONE_BYTE * size
    into = _SPAN.pack(*buffer.buffer_info())
    count = _process_vm_readv(pid, into, 1, spans, len(spans) // _SPAN.size, 0)
    if count >= 0:
        return buffer.tobytes()[:count]
    if ctypes.get_errno() in (errno.EPERM, errno.ENOSYS):
        return _read_from_proc(pid, spans)
    return b""


def _read_from_proc(pid: int, spans: bytes) -> bytes:
    """Some containers' seccomp profiles forbid process_vm_readv, but leave this file."""
    found = b""
    with suppress(OSError, OverflowError):
        fd = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        try:
            for address, size in _SPAN.iter_unpack(spans):
                part = os.pread(fd, size, address)
                found += part
                if len(part) < size:
                    break
        finally:
            os.close(fd)
    return found
