"""CPython's three formats of line table. See Objects/lnotab_notes.txt and locations.md there.

A decoder yields (end of a run of bytecode, its line). Code that has no line gets the one before.
"""

from array import array
from collections.abc import Callable, Iterator

Decoder = Callable[[bytes, int], Iterator[tuple[int, int]]]

_NO_LINE_3_10 = -128
_ONE_LINE_FORMS, _NO_COLUMNS, _LONG_FORM = range(10, 13), 13, 14
_STARTS_ENTRY, _CONTINUES_NUMBER = 128, 64
_LONGEST_NUMBER_BYTES = 5


def of_3_9(table: bytes, line: int) -> Iterator[tuple[int, int]]:
    end = 0
    for length, step in _pairs(table):
        end += length
        yield end, line
        line += step
    yield 1 << 31, line


def of_3_10(table: bytes, line: int) -> Iterator[tuple[int, int]]:
    end = 0
    for length, step in _pairs(table):
        end += length
        if step != _NO_LINE_3_10:
            line += step
        yield end, line


def since_3_11(table: bytes, line: int) -> Iterator[tuple[int, int]]:
    end = 0
    for place, byte in enumerate(table):
        if byte >= _STARTS_ENTRY:
            form = byte >> 3 & 15
            step = 0
            if form in _ONE_LINE_FORMS:
                step = form - _ONE_LINE_FORMS.start
            elif form in (_NO_COLUMNS, _LONG_FORM):
                step = _signed_number(table, place + 1)
            if step:
                yield end, line
                line += step
            end += 2 * ((byte & 7) + 1)
    yield end, line


def _pairs(table: bytes) -> Iterator[tuple[int, int]]:
    return zip(table[::2], array("b", table[1::2]), strict=False)


def _signed_number(table: bytes, start: int) -> int:
    number = 0
    for place, byte in enumerate(table[start : start + _LONGEST_NUMBER_BYTES]):
        number |= (byte & 63) << 6 * place
        if not byte & _CONTINUES_NUMBER:
            break
    return -(number >> 1) if number & 1 else number >> 1
