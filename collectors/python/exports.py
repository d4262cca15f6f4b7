"""What an ELF file exports, by name. Stripping leaves these, and the table of unwind entries."""

import struct
from array import array
from bisect import bisect_right

from counterd.collectors.samples.elf import PT_GNU_EH_FRAME, PT_LOAD, Elf, Read

_SYMBOL = struct.Struct("<6xHQQ")
_SHT_DYNSYM = 11
_LARGEST_TABLE = 1 << 23


class Exports:
    """Addresses are those that the file was linked for. A damaged file raises struct.error."""

    def __init__(self, read: Read) -> None:
        self._read = read
        elf = Elf(read)
        self.loaded = [segment[1:] for segment in elf.segments if segment.kind == PT_LOAD]
        self._unwind = [segment[1:] for segment in elf.segments if segment.kind == PT_GNU_EH_FRAME]
        if not self.loaded:
            raise struct.error("not a 64-bit ELF file")
        sections = elf.sections(read)
        self._symbols = self._names = b""
        for table in sections:
            if table.kind == _SHT_DYNSYM and table.link < len(sections):
                self._symbols, self._names = (
                    read(each.offset, min(each.size, _LARGEST_TABLE))
                    for each in (table, sections[table.link])
                )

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
