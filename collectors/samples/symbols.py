"""Function names from ELF symbol tables.

General ELF libraries take seconds and tens of megabytes on a large program; this keeps four
bytes a function and reads its symbol only when a sample lands in it.
"""

import struct
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from counterd.collectors.samples.elf import Elf, Read, Section

_SYMBOL = struct.Struct("<IBxHQQ")
_SHT_SYMTAB, _SHT_DYNSYM, _STT_FUNC = 2, 11, 2
# An entry of the index is a function's 64-byte line within its bucket, and its symbol's number.
_BUCKET_BITS, _LINE_BITS, _NUMBER_BITS = 16, 6, 22
_IN_BUCKET, _NUMBER = (1 << _BUCKET_BITS) - 1, (1 << _NUMBER_BITS) - 1
_CHUNK_BYTES, _SEARCHED_BYTES = _SYMBOL.size * 2048, 1 << 18
_LONGEST_FUNCTION, _LONGEST_NAME, _MOST_ALIASES = 1 << 22, 4096, 64


class Function(NamedTuple):
    name: str
    offset: int  # of its first instruction, in the file


class Symbols:
    """The functions of one file. A file that is stripped, damaged or not ELF has none."""

    def __init__(self, read: Read) -> None:
        self.elf = Elf(read)
        self._buckets: dict[int, array[int]] = defaultdict(lambda: array("I"))
        self._table_at = self._names_at = 0
        try:
            self._load(read)
        except (struct.error, IndexError, OverflowError):
            self._buckets.clear()

    def find(self, offset: int, read: Read) -> Function | None:
        address = self.elf.address_of(offset)
        found = None if address is None else self.at(address, read)
        return found and found._replace(offset=found.offset + offset - (address or 0))

    def at(self, address: int, read: Read) -> Function | None:
        """By address, which a separate debug file shares with its program. So is the answer."""
        for number in self._candidates(address):
            symbol = read(self._table_at + number * _SYMBOL.size, _SYMBOL.size)
            name, _, _, start, length = _SYMBOL.unpack(symbol.ljust(_SYMBOL.size, b"\0"))
            if start <= address < start + length:
                return Function(_text(read, self._names_at + name), start)
        return None

    def _candidates(self, address: int) -> Iterator[int]:
        """The symbols that start in the address's line, then those of the last line before it."""
        entries = self._buckets.get(address >> _BUCKET_BITS, array("I"))
        stop = bisect_left(entries, ((address & _IN_BUCKET) >> _LINE_BITS) + 1 << _NUMBER_BITS)
        for _ in range(2):
            if stop:
                first = bisect_left(entries, entries[stop - 1] & ~_NUMBER)
                yield from (entry & _NUMBER for entry in entries[first:stop][:_MOST_ALIASES])
                stop = first

    def _load(self, read: Read) -> None:
        sections = self.elf.sections(read)
        tables = [each for each in sections if each.kind in (_SHT_SYMTAB, _SHT_DYNSYM)]
        if not tables:
            return
        table = min(tables, key=lambda each: each.kind)  # the full one, if there is one
        self._table_at, self._names_at = table.offset, sections[table.link].offset
        for number, (_, info, _, start, length) in enumerate(
            _symbols(read, table.offset, table.size)
        ):
            if info & 15 == _STT_FUNC and 0 < length < _LONGEST_FUNCTION:
                first, line = start >> _BUCKET_BITS, (start & _IN_BUCKET) >> _LINE_BITS
                self._buckets[first].append(line << _NUMBER_BITS | number)
                for bucket in range(first, start + length - 1 >> _BUCKET_BITS):
                    self._buckets[bucket + 1].append(number)
        for bucket, entries in self._buckets.items():
            self._buckets[bucket] = array("I", sorted(entries))


def functions_in(read: Read) -> Iterator[tuple[int, int, str]]:
    """The start, end and name of each, in an object file whose sections have been placed."""
    sections = Elf(read).sections(read)
    for table in (each for each in sections if each.kind == _SHT_SYMTAB):
        for name, info, section, value, length in _symbols(read, table.offset, table.size):
            if info & 15 == _STT_FUNC and length:
                start = sections[section].address + value
                yield start, start + length, _text(read, sections[table.link].offset + name)


def address_of(read: Read, name: bytes) -> int | None:
    """Of a variable or function, exported or not. The tables can be tens of megabytes."""
    sections = Elf(read).sections(read)
    for table in (each for each in sections if each.kind in (_SHT_SYMTAB, _SHT_DYNSYM)):
        for name_at in _finds(read, sections[table.link], name + b"\0"):
            for at in _finds(read, table, name_at.to_bytes(4, "little")):
                _, _, section, value, _ = _SYMBOL.unpack(read(table.offset + at, _SYMBOL.size))
                if at % _SYMBOL.size == 0 and section:
                    return int(value)
    return None


def _finds(read: Read, section: Section, wanted: bytes) -> Iterator[int]:
    for start in range(0, section.size, _SEARCHED_BYTES):
        size = min(_SEARCHED_BYTES + len(wanted) - 1, section.size - start)
        data, at = read(section.offset + start, size), -1
        while (at := data.find(wanted, at + 1)) >= 0:
            yield start + at


def _text(read: Read, at: int) -> str:
    return read(at, _LONGEST_NAME).partition(b"\0")[0].decode(errors="replace")


def _symbols(read: Read, start: int, size: int) -> Iterator[tuple[int, ...]]:
    end = start + min(size, _NUMBER * _SYMBOL.size)
    for position in range(start, end, _CHUNK_BYTES):
        yield from _SYMBOL.iter_unpack(read(position, min(_CHUNK_BYTES, end - position)))
