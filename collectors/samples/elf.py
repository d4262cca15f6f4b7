"""The headers of a 64-bit ELF file, read piece by piece."""

import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

HEAD_BYTES = 4096
PT_LOAD, PT_NOTE, PT_GNU_EH_FRAME = 1, 4, 0x6474E550

_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_FILE = struct.Struct("<32xQQ8xH2xHH")
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_SECTION = struct.Struct("<II8xQQQI20x")
_BUILD_ID_NOTE = b"\x03\0\0\0GNU\0"  # its type and owner; its length stands before them
_LONGEST_NAMES = 1 << 16

Read = Callable[[int, int], bytes]


class Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


class Section(NamedTuple):
    name_at: int
    kind: int
    address: int
    offset: int
    size: int
    link: int


class Elf:
    """A file that is damaged, or not ELF, has no segments and no sections."""

    def __init__(self, read: Read) -> None:
        self.segments: list[Segment] = []
        self._sections_at = self._section_count = self._names_section = 0
        header = read(0, _FILE.size)
        if header.startswith(_ELF64_LITTLE_ENDIAN) and len(header) == _FILE.size:
            at, self._sections_at, count, self._section_count, self._names_section = _FILE.unpack(
                header
            )
            self.segments = list(map(Segment._make, _table(read, _SEGMENT, at, count)))

    def address_of(self, offset: int) -> int | None:
        for kind, first, address, size in self.segments:
            if kind == PT_LOAD and first <= offset < first + size:
                return address + offset - first
        return None

    def offset_of(self, address: int) -> int | None:
        for kind, offset, first, size in self.segments:
            if kind == PT_LOAD and first <= address < first + size:
                return offset + address - first
        return None

    def sections(self, read: Read) -> list[Section]:
        found = _table(read, _SECTION, self._sections_at, self._section_count)
        return list(map(Section._make, found))

    def named_sections(self, read: Read) -> dict[bytes, Section]:
        sections = self.sections(read)
        if self._names_section >= len(sections):
            return {}
        table = sections[self._names_section]
        names = read(table.offset, min(table.size, _LONGEST_NAMES))
        return {names[each.name_at :].partition(b"\0")[0]: each for each in sections}


def build_of(head: bytes) -> str | None:
    """From a file's first `HEAD_BYTES`: its build id or, if none is there, `crc-` and a sum."""
    if not head.startswith(_ELF64_LITTLE_ENDIAN):
        return None
    if (at := head.find(_BUILD_ID_NOTE)) < 0:
        return f"crc-{zlib.crc32(head):08x}"
    return head[at + len(_BUILD_ID_NOTE) :][: head[at - 4]].hex()


def reader_of(data: bytes) -> Read:
    return lambda offset, size: data[offset : offset + size]


def _table(read: Read, row: struct.Struct, at: int, count: int) -> list[tuple[int, ...]]:
    with suppress(struct.error):
        return list(row.iter_unpack(read(at, count * row.size)))
    return []
