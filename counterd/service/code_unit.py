"""The code reader: the one part of the service with the right to read other users' memory.

Of processes that are in a job, it hands out the bytes of executable mappings, and the first page of
their files, which holds the build id. Of a sleeping thread it tells the kind of wait and the file
system. It decodes no code, and opens no path that a job chose. systemd passes it its socket.
"""

import os
import re
import signal
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from counterd.base.daemon.config import Config, load_config
from counterd.base.errors import CounterdError
from counterd.collectors.cgroup import hierarchies, user_ids
from counterd.collectors.samples.elf import HEAD_BYTES
from counterd.collectors.samples.maps import Mapping, parse_maps
from counterd.collectors.waits import wait_of
from counterd.service.layouts import Pattern, patterns

SOCKET = "/run/counterd-code.socket"
REQUEST = struct.Struct("=iQI")  # pid, address, size; a size of 0 asks for the list of mappings
HEAD = 0xFFFFFFFF  # as a size, it asks for the start of the file that is mapped at the address
WAIT = HEAD - 1  # and this for the wait of the thread whose id stands in place of the address
LONGEST_ANSWER = 1 << 17
_LONGEST_READ, _LONGEST_MAPS = 1 << 14, 1 << 23
_TRUSTED_FOR_S, _LONGEST_READ_S = 1.0, 2
_MOST_PROCESSES = 8
_HEAD_OF_A_FILE = re.compile(rb"\S+ r-.p 0+ \S+ \d+ +/")
_LISTENING_FD = 3  # sd_listen_fds(3)


class _Process(NamedTuple):
    """By default, one of which nothing may be read."""

    memory_fd: int = -1
    maps: bytes = b""
    code: Sequence[Mapping] = ()
    heads: Sequence[Mapping] = ()  # those that begin a file, and cannot be written


class CodeAccess:
    def __init__(self, job_patterns: list[Pattern]) -> None:
        self._patterns = job_patterns
        self._processes: dict[int, _Process] = {}
        self._descriptors, self._emptied_at = ExitStack(), 0.0

    def answer(self, pid: int, address: int, size: int) -> bytes:
        """Empty for whatever is not allowed. Raises PermissionError if the kernel refuses."""
        is_stale = time.monotonic() - self._emptied_at > _TRUSTED_FOR_S
        if is_stale or len(self._processes) > _MOST_PROCESSES:
            self.close()
        if pid not in self._processes:
            try:
                self._processes[pid] = self._open(pid)
            except (FileNotFoundError, ProcessLookupError):
                self._processes[pid] = _Process()
        memory_fd, maps, code, heads = self._processes[pid]
        if not size:
            return maps
        if size == WAIT:
            wait = wait_of(pid, address) if memory_fd >= 0 else None
            return (
                os.fsencode(f"{wait.kind} {wait.file_system or ''}") if wait and wait.kind else b""
            )
        if size == HEAD:
            path = next((m.path for m in code if m.start <= address < m.end), None)
            code = [m for m in heads if m.path == path and m.start <= address][-1:]
            address, size = code[0].start if code else 0, HEAD_BYTES
        if size <= _LONGEST_READ and any(m.start <= address <= m.end - size for m in code):
            with suppress(OSError, OverflowError):
                return os.pread(memory_fd, size, address)
        return b""

    def close(self) -> None:
        self._descriptors.close()
        self._processes.clear()
        self._emptied_at = time.monotonic()

    def _open(self, pid: int) -> _Process:
        # Through one descriptor of its folder, every file is of the same process.
        folder = os.open(f"/proc/{pid}", os.O_RDONLY | os.O_DIRECTORY)

        def read(name: str) -> bytes:
            with os.fdopen(os.open(name, os.O_RDONLY, dir_fd=folder), "rb") as file:
                return file.read(_LONGEST_MAPS)

        try:
            if not self._is_in_job(read("cgroup")):
                return _Process()
            memory_fd = os.open("mem", os.O_RDONLY, dir_fd=folder)
            self._descriptors.callback(os.close, memory_fd)
            lines = read("maps").split(b"\n")[:-1]
            if len(set(user_ids(read("status")))) != 1:  # a set-uid program is not the user's
                return _Process()
        finally:
            os.close(folder)
        rights = [line.split(b" ", 2)[:2] for line in lines]
        code = [line for line, (_, given) in zip(lines, rights, strict=True) if b"x" in given]
        # Of data, only the bounds of what can be written: they tell how large an array may be.
        data = [span + b" rw-p 0 0 0" for span, given in rights if given.startswith(b"rw-")]
        maps = b"\n".join([*code, *data, b""])[:LONGEST_ANSWER].rpartition(b"\n")[0]
        heads = [line for line in lines if _HEAD_OF_A_FILE.match(line)]
        return _Process(memory_fd, maps, *(parse_maps(b"\n".join(each)) for each in (code, heads)))

    def _is_in_job(self, membership: bytes) -> bool:
        for line in os.fsdecode(membership).split("\n")[:-1]:
            _, controllers, place = line.split(":", 2)
            root = hierarchies().get(controllers.partition(",")[0])
            if root and any(each.holds(root / place.lstrip("/")) for each in self._patterns):
                return True
        return False


def serve(listener: socket.socket) -> None:
    """One connection at a time; the daemon makes one per burst."""
    access = CodeAccess(patterns(Config()))
    while True:
        connection, _ = listener.accept()
        with suppress(CounterdError):  # like the daemon, keep the old settings if the new are wrong
            access = CodeAccess(patterns(load_config()))
        with connection, suppress(OSError, struct.error):
            while request := connection.recv(REQUEST.size):
                # A read of code on a hung file system never returns: then die, and be restarted.
                signal.alarm(_LONGEST_READ_S)
                try:
                    answer = access.answer(*REQUEST.unpack(request))
                except PermissionError:
                    answer = b""
                finally:
                    signal.alarm(0)
                connection.send(b"=" + answer)  # an empty message would read as the end
        access.close()


if __name__ == "__main__":
    serve(socket.socket(fileno=_LISTENING_FD))
