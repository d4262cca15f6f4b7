"""A module's unwind tables, `.eh_frame`, read one function at a time (DWARF 5, 6.4).

Parsing a function with a general library takes ten times as long, and a job's first second meets
hundreds of them.
"""

import struct
from array import array
from bisect import bisect_right
from contextlib import suppress
from typing import NamedTuple

from counterd.collectors.samples.elf import PT_GNU_EH_FRAME, Elf, Read
from counterd.collectors.stacks.dwarf import Cursor, register_expression

_INDEX_HEADER = struct.Struct("<4s4xI")
_USUAL_INDEX = b"\x01\x1b\x03\x3b"  # its version and encodings, as every linker writes them
_ENTRY = struct.Struct("<II")
_USUAL_ENTRY_BYTES, _LONGEST_ENTRY, _LONGEST_SECTION = 512, 1 << 20, 1 << 24
_BLOCK = 64  # entries of the index for each one that is kept in memory
_ADVANCES = {0x03: 2, 0x04: 3}  # by two and by four bytes, with their encodings
_DAMAGE = (LookupError, ValueError, OverflowError, struct.error)


class Computed(NamedTuple):
    expression: bytes
    is_address: bool


# Where the caller's value of a register is: at an offset from the frame's top, or nowhere.
Location = int | Computed | None


class Rule(NamedTuple):
    """How to find the caller's registers at one instruction."""

    base: int  # the frame's top is this register plus `offset`,
    offset: int
    expression: bytes | None  # or else this
    saved: tuple[tuple[int, Location], ...]
    is_signal_frame: bool = False  # its caller was interrupted, and made no call
    is_inferred: bool = False  # from the code, for want of a table
    function: int | None = None  # the offset of the function's first instruction


class _Common(NamedTuple):
    """A CIE."""

    code_factor: int
    data_factor: int
    encoding: int
    has_extras: bool
    is_signal_frame: bool
    instructions: bytes


class UnwindTable:
    def __init__(self, read: Read) -> None:
        self._elf = Elf(read)
        self._commons: dict[int, _Common] = {}
        self._starts = array("i")  # of each block's first function, from `_origin`
        self._origin = self._index_at = self._count = 0
        self._built_index: bytes | None = None
        with suppress(*_DAMAGE):
            self._load(read)

    def rule(self, place: int, read: Read) -> Rule | None:
        """None where the tables do not cover that offset."""
        address = self._elf.address_of(place)
        with suppress(*_DAMAGE):
            if address is not None and (entry := self._entry_before(address, read)) is not None:
                cursor, common, start, size = self._function(entry, read)
                if start <= address < start + size:
                    rule = _run(common, cursor.data[cursor.at :], address - start)
                    return rule._replace(function=place - (address - start))
        return None

    def _load(self, read: Read) -> None:
        index = next((s for s in self._elf.segments if s.kind == PT_GNU_EH_FRAME), None)
        if index is None:  # GCC links static programs without one
            self._built_index = pairs = self._build_index(read)
        else:
            data = read(index.offset, min(index.size, _LONGEST_SECTION))
            form, count = _INDEX_HEADER.unpack_from(data)
            self._origin, self._index_at = index.address, index.offset + _INDEX_HEADER.size
            pairs = data[_INDEX_HEADER.size :][: 8 * count] if form == _USUAL_INDEX else b""
        self._count, self._starts = len(pairs) // 8, array("i", pairs)[:: 2 * _BLOCK]

    def _build_index(self, read: Read) -> bytes:
        section = self._elf.named_sections(read)[b".eh_frame"]
        data, at, pairs = read(section.offset, min(section.size, _LONGEST_SECTION)), 0, []
        while at + _ENTRY.size <= len(data):
            length, common = _ENTRY.unpack_from(data, at)
            if length and common:
                encoding = self._common(section.address + at + 4 - common, read).encoding
                start = Cursor(data, section.address, at + _ENTRY.size).encoded(encoding)
                pairs.append((start, section.address + at))
            at += 4 + length
        return array("i", [value for pair in sorted(pairs) for value in pair]).tobytes()

    def _entry_before(self, address: int, read: Read) -> int | None:
        first = (bisect_right(self._starts, address - self._origin) - 1) * _BLOCK
        if first < 0:
            return None
        size = 8 * min(_BLOCK, self._count - first)
        if self._built_index is None:
            block = array("i", read(self._index_at + 8 * first, size))
        else:
            block = array("i", self._built_index[8 * first : 8 * first + size])
        return self._origin + block[2 * bisect_right(block[::2], address - self._origin) - 1]

    def _function(self, entry: int, read: Read) -> tuple[Cursor, _Common, int, int]:
        """An FDE: a cursor at its instructions, and the start and size of its code."""
        cursor = self._entry(entry, read)
        common = self._common(entry + 4 - _ENTRY.unpack_from(cursor.data)[1], read)
        start, size = cursor.encoded(common.encoding), cursor.encoded(common.encoding & 15)
        if common.has_extras:
            cursor.block()
        return cursor, common, start, size

    def _common(self, entry: int, read: Read) -> _Common:
        if entry not in self._commons:
            cursor = self._entry(entry, read)
            letters = cursor.data[cursor.at + 1 :].partition(b"\0")[0].decode("ascii")
            cursor.at += len(letters) + 2
            code_factor, data_factor, _ = cursor.unsigned(), cursor.signed(), cursor.unsigned()
            extras, encoding = Cursor(cursor.block() if letters[:1] == "z" else b""), 0
            for letter in letters:
                if letter == "R":
                    encoding = extras.byte()
                elif letter == "L":
                    extras.byte()
                elif letter == "P":
                    extras.encoded(extras.byte())
            self._commons[entry] = _Common(
                code_factor,
                data_factor,
                encoding,
                letters[:1] == "z",
                "S" in letters,
                cursor.data[cursor.at :],
            )
        return self._commons[entry]

    def _entry(self, address: int, read: Read) -> Cursor:
        if (offset := self._elf.offset_of(address)) is None:
            raise ValueError("the entry is outside the file")
        data = read(offset, _USUAL_ENTRY_BYTES)
        size = 4 + min(_ENTRY.unpack_from(data)[0], _LONGEST_ENTRY)
        return Cursor(
            data[:size] if size <= len(data) else read(offset, size), address, _ENTRY.size
        )


def _run(common: _Common, instructions: bytes, wanted: int) -> Rule:
    """The row of the table that holds `wanted` bytes into the function. Names are DW_CFA's."""
    code = common.instructions + instructions
    cursor, factor = Cursor(code), common.data_factor
    base = offset = position = 0
    expression: bytes | None = None
    saved: dict[int, Location] = {}
    initial: dict[int, Location] | None = None
    remembered = []
    while cursor.at < len(code) and position <= wanted:
        if initial is None and cursor.at >= len(common.instructions):
            initial = saved.copy()
        operation = code[cursor.at]
        cursor.at += 1
        if operation >> 6 == 1:  # advance_loc
            position += (operation & 63) * common.code_factor
        elif operation == 0x0E:  # def_cfa_offset
            offset = cursor.unsigned()
        elif operation >> 6 == 2:  # offset
            saved[operation & 63] = cursor.unsigned() * factor
        elif operation >> 6 == 3 or operation in (0x06, 0x08):  # restore, _extended, same_value
            register = operation & 63 if operation >> 6 else cursor.unsigned()
            saved.pop(register, None)
            if operation != 0x08 and initial and register in initial:
                saved[register] = initial[register]
        elif operation == 0x02:  # advance_loc1
            position += cursor.byte() * common.code_factor
        elif operation in _ADVANCES:
            position += cursor.encoded(_ADVANCES[operation]) * common.code_factor
        elif operation == 0x0A:  # remember_state
            remembered.append((base, offset, expression, saved.copy()))
        elif operation == 0x0B:  # restore_state
            base, offset, expression, saved = remembered.pop()
        elif operation in (0x0C, 0x0D, 0x12):  # def_cfa, _register, _sf
            base, expression = cursor.unsigned(), None
            if operation != 0x0D:
                offset = cursor.unsigned() if operation == 0x0C else cursor.signed() * factor
        elif operation == 0x13:  # def_cfa_offset_sf
            offset = cursor.signed() * factor
        elif operation == 0x0F:  # def_cfa_expression
            expression = cursor.block()
        elif operation == 0x2E:  # GNU_args_size
            cursor.unsigned()
        elif operation not in (0x00, 0x2D):  # nop, and Arm's signing of the return address
            register = cursor.unsigned()
            saved[register] = _rare_location(operation, cursor, factor)
    return Rule(base, offset, expression, tuple(saved.items()), common.is_signal_frame)


def _rare_location(operation: int, cursor: Cursor, factor: int) -> Location:
    if operation in (0x05, 0x11):  # offset_extended, _sf
        return (cursor.unsigned() if operation == 0x05 else cursor.signed()) * factor
    if operation in (0x10, 0x16):  # expression, val_expression
        return Computed(cursor.block(), is_address=operation == 0x10)
    if operation == 0x09:  # register
        return Computed(register_expression(cursor.unsigned()), is_address=False)
    if operation == 0x07:  # undefined
        return None
    raise ValueError(f"unknown instruction {operation:#x}")
