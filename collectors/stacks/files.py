"""Finding a module's file again after the job, and the file with its debug information."""

import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from counterd.collectors.samples.code import open_regular
from counterd.collectors.samples.elf import HEAD_BYTES, PT_LOAD, Elf, Read, build_of

_DEBUG_FOLDER = Path("/usr/lib/debug")
_LONGEST_LINK = 4096


class Opened(NamedTuple):
    path: Path
    read: Read
    elf: Elf
    changed_ns: int

    @property
    def has_lines(self) -> bool:
        sections = self.elf.named_sections(self.read)
        return b".debug_line" in sections or b".zdebug_line" in sections

    @property
    def load_address(self) -> int:
        return next((each.address for each in self.elf.segments if each.kind == PT_LOAD), 0)


def open_build(path: Path, build: str | None, files: ExitStack) -> Opened | None:
    """None unless it is a regular file and, if `build` is given, still that build."""
    if found := open_regular(path, files):
        read, about = found
        if build is None or build_of(read(0, HEAD_BYTES)) == build:
            return Opened(path, read, Elf(read), about.st_mtime_ns)
    return None


def debug_file(program: Opened, build: str, files: ExitStack) -> Opened | None:
    """Where GDB looks: by the build id, and by the name and checksum in `.gnu_debuglink`."""
    has_id = not build.startswith("crc-")
    by_id = _DEBUG_FOLDER / ".build-id" / build[:2] / f"{build[2:]}.debug"
    if has_id and (found := open_build(by_id, build, files)):
        return found
    if link := program.elf.named_sections(program.read).get(b".gnu_debuglink"):
        text = program.read(link.offset, min(link.size, _LONGEST_LINK))
        for path in _places(program.path, os.fsdecode(text.partition(b"\0")[0])):
            found = open_build(path, build if has_id else None, files)
            if found and (has_id or _checksum(found.read) == int.from_bytes(text[-4:], "little")):
                return found
    return None


def _places(program: Path, name: str) -> Iterator[Path]:
    folder = program.parent
    places = folder, folder / ".debug", _DEBUG_FOLDER / folder.relative_to(folder.anchor)
    return (place / name for place in places if place / name != program)


def _checksum(read: Read) -> int:
    checksum = at = 0
    while data := read(at, 1 << 20):
        checksum, at = zlib.crc32(data, checksum), at + len(data)
    return checksum
