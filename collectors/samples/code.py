"""Reading a running job's code."""

import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from counterd.collectors import remote_memory
from counterd.collectors.samples.elf import HEAD_BYTES, Read, reader_of
from counterd.collectors.samples.maps import Mapping


class CodeReader:
    """Reads with this process's own rights. The daemon substitutes one that asks another unit."""

    opens_files = True

    def maps(self, pid: int) -> bytes:
        """The text of /proc/PID/maps; empty if it cannot be read."""
        try:
            text = Path(f"/proc/{pid}/maps").read_bytes()
        except OSError:
            return b""
        if program := os.fsencode(_deleted_program(pid)):  # `read` still finds it
            return text.replace(b" %s (deleted)\n" % program, b" %s\n" % program)
        return text

    def head(self, pid: int, mapping: Mapping) -> bytes:
        """The start of the mapped file, which tells one build from another."""
        return self.read(pid, mapping, 0, HEAD_BYTES)

    def memory(self, pid: int, address: int, size: int) -> bytes:
        return remote_memory.read(pid, address, size)

    def read(self, pid: int, mapping: Mapping, offset: int, size: int) -> bytes:
        """Bytes of the mapped file, or of generated code, where `offset` is the address."""
        if not mapping.is_file:
            return self.memory(pid, offset, size)
        with ExitStack() as files:
            return self.opened(pid, mapping, files)(offset, size)

    def opened(self, pid: int, mapping: Mapping, files: ExitStack) -> Read:
        """For several reads of the mapped file. They are empty if it cannot be opened."""
        # The process's own root comes first, for containers; the plain path outlives the process.
        paths = [f"/proc/{pid}/root{mapping.path}", mapping.path]
        if mapping.path == _deleted_program(pid):
            paths = [f"/proc/{pid}/exe"]
        found = (open_regular(path, files) for path in paths)
        return next((each[0] for each in found if each), reader_of(b""))


def open_regular(path: str | Path, files: ExitStack) -> tuple[Read, os.stat_result] | None:
    """Never anything else, since opening a device can have effects."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((about := os.stat(path)).st_mode):  # noqa: PTH116
            fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            files.callback(os.close, fd)

            def read(offset: int, size: int) -> bytes:
                try:
                    return os.pread(fd, min(size, about.st_size), offset)
                except (OSError, OverflowError):
                    return b""

            return read, about
    return None


def _deleted_program(pid: int) -> str:
    """The path that its program had before it was deleted or rebuilt; else empty."""
    try:
        path = os.readlink(f"/proc/{pid}/exe")  # noqa: PTH115
    except OSError:
        return ""
    return path.removesuffix(" (deleted)") if path.endswith(" (deleted)") else ""
