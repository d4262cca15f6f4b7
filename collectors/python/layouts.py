"""Where each version of CPython keeps what we read, on 64-bit Linux with the GIL.

The offsets are those of its headers, which tests/python compiles to check them.
"""

from collections.abc import Callable
from operator import itemgetter
from struct import Struct
from typing import NamedTuple

from counterd.collectors.python import line_tables


class Fields:
    """Some fields of a C struct, each given as (offset, format), unpacked in the order given."""

    def __init__(self, *fields: tuple[int, str]) -> None:
        self.offsets = [offset for offset, _ in fields]
        ordered, layout = sorted(fields), "<"
        for offset, kind in ordered:
            layout += f"{offset - Struct(layout).size}x{kind}"
        self.struct = Struct(layout)
        self.size = self.struct.size
        self.in_order: Callable[[tuple[int, ...]], tuple[int, ...]] = itemgetter(
            *map(ordered.index, fields)
        )

    def unpack(self, data: bytes, start: int = 0) -> tuple[int, ...]:
        return self.in_order(self.struct.unpack_from(data, start))


class Layout(NamedTuple):
    first_interpreter: int  # in _PyRuntime
    next_interpreter: int  # in an interpreter, as is the next
    first_thread: int
    # Next, frame, pthread_t; from 3.11 also the thread's id, and its data stack's chunk and top.
    thread: Fields
    frame: Fields  # caller, code, instruction; from 3.12 also its owner
    code: Fields  # type, flags, first line, file, name, line table, and bytecode or its length
    decode_lines: line_tables.Decoder
    text_at: tuple[int, int]  # in a string of ASCII, and in any other
    # Until 3.10 the bytecode is an object of its own, and a frame holds an index of this unit.
    index_bytes: int = 0
    bytecode_at: int = 0  # from 3.11, in the code object
    frame_in_cframe: int | None = None  # in 3.11 and 3.12 a thread points to a _PyCFrame


def _pointers(*offsets: int) -> list[tuple[int, str]]:
    return [(offset, "Q") for offset in offsets]


def _code(flags: int, first_line: int, *pointers: int) -> Fields:
    return Fields((8, "Q"), (flags, "i"), (first_line, "i"), *_pointers(*pointers))


_3_9 = Layout(
    first_interpreter=32,
    next_interpreter=0,
    first_thread=8,
    thread=Fields(*_pointers(8, 24, 176)),
    frame=Fields(*_pointers(24, 32), (104, "i")),
    code=_code(36, 40, 104, 112, 120, 48),
    decode_lines=line_tables.of_3_9,
    text_at=(48, 72),
    index_bytes=1,
)
_3_10 = _3_9._replace(
    frame=Fields(*_pointers(24, 32), (96, "i")), decode_lines=line_tables.of_3_10, index_bytes=2
)
_3_11 = Layout(
    first_interpreter=40,
    next_interpreter=0,
    first_thread=16,
    thread=Fields(*_pointers(8, 56, 152, 160, 296, 304)),
    frame=Fields(*_pointers(48, 32, 56)),
    code=_code(48, 72, 112, 128, 136, 16),
    decode_lines=line_tables.since_3_11,
    text_at=(48, 72),
    bytecode_at=184,
    frame_in_cframe=8,
)
_3_12 = _3_11._replace(
    first_thread=72,
    thread=Fields(*_pointers(8, 56, 136, 144, 232, 240)),
    frame=Fields(*_pointers(8, 0, 56), (70, "B")),
    code=_code(48, 68, 112, 128, 136, 16),
    text_at=(40, 56),
    bytecode_at=192,
    frame_in_cframe=0,
)
# From 3.13 each build publishes the first three offsets, which builds.py fills in.
_3_13 = _3_12._replace(
    thread=Fields(*_pointers(8, 72, 152, 160, 232, 240)), bytecode_at=200, frame_in_cframe=None
)
_3_14 = _3_13._replace(frame=Fields(*_pointers(8, 0, 56), (74, "B")), bytecode_at=208)

BY_MINOR_VERSION = {9: _3_9, 10: _3_10, 11: _3_11, 12: _3_12, 13: _3_13, 14: _3_14}
