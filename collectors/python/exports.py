"""What an ELF file exports, by name. Stripping leaves these, and the table of unwind entries."""

import struct
from array import array
from bisect import bisect_right

from counterd.collectors.samples.symbols import Read

_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_FILE = struct.Struct("<32xQQ8xH2xH")
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<6xHQQ")
_PT_LOAD, _PT_GNU_EH_FRAME, _SHT_DYNSYM = 1, 0x6474E550, 11
_LARGEST_TABLE = 1 << 23


class Exports:
    """Addresses are those that the file was linked for. A damaged file raises struct.error."""

    def __init__(self, read: Read) -> None:
        self._read = read
        header = read(0, 64)
        if not header.startswith(_ELF64_LITTLE_ENDIAN):
            raise struct.error("not a 64-bit ELF file")
        segments_at, sections_at, segment_count, section_count = _FILE.unpack_from(header)
        segments = list(_SEGMENT.iter_unpack(read(segments_at, segment_count * _SEGMENT.size)))
        self.loaded = [segment[1:] for segment in segments if segment[0] == _PT_LOAD]
        self._unwind = [segment[1:] for segment in segments if segment[0] == _PT_GNU_EH_FRAME]
        sections = list(_SECTION.iter_unpack(read(sections_at, section_count * _SECTION.size)))
        self._symbols = self._names = b""
        for kind, offset, size, link in sections:
            if kind == _SHT_DYNSYM and link < len(sections):
                self._symbols = read(offset, min(size, _LARGEST_TABLE))
                self._names = read(sections[link][1], min(sections[link][2], _LARGEST_TABLE))

    def find(self, name: str) -> range | None:
        """The addresses of a function or variable that this file defines."""
        wanted = name.encode() + b"\0"
        name_at = -1
        while (name_at := self._names.find(wanted, name_at + 1)) >= 0:  # or a longer name's end
            key, at = name_at.to_bytes(4, "little"), -1
            while (at := self._symbols.find(key, at + 1)) >= 0:
                if at % _SYMBOL.size == 0:
                    section, start, size = _SYMBOL.unpack_from(self._symbols, at)
                    return range(start, start + size) if section else None
        return None

    def contents(self, addresses: range) -> bytes:
        for offset, start, size in self.loaded:
            if start <= addresses.start < start + size:
                length = min(addresses.stop - addresses.start, _LARGEST_TABLE)
                return self._read(offset + addresses.start - start, length)
        return b""

    def functions_at(self, addresses: list[int]) -> list[range]:
        """The function around each address that is in one, by .eh_frame_hdr."""
        found = []
        for offset, base, size in self._unwind:
            table = self._read(offset, min(size, _LARGEST_TABLE))
            starts = array("i", table[: len(table) & ~3])[3::2]
            for address in addresses:
                if 0 < (after := bisect_right(starts, address - base)) < len(starts):
                    found.append(range(base + starts[after - 1], base + starts[after]))
        return found
