"""DWARF's numbers and expressions, as far as unwind tables use them (DWARF 5, 2.5 and 7.6)."""

import operator
import struct
from collections.abc import Callable, Sequence

_MASK = (1 << 64) - 1
# By the low bits of a DW_EH_PE encoding.
_FIXED = {
    code: struct.Struct(f"<{kind}") for code, kind in zip(b"\0\2\3\4\n\v\f", "QHIQhiq", strict=True)
}
_ULEB, _SLEB, _PC_RELATIVE = 1, 9, 0x10
_DEREF, _PLUS_UCONST, _LIT0, _BREG0 = 0x06, 0x23, 0x30, 0x70
_CONSTANTS = {0x0A: 2, 0x0B: 10, 0x0C: 3, 0x0D: 11, 0x0E: 4, 0x0F: 12, 0x10: _ULEB, 0x11: _SLEB}
_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda value, bits: value << (bits & 63),
    0x25: operator.rshift,
    0x2A: operator.ge,
}
_FAMILY = 32  # of the literals, and of the registers


class Unknown(Exception):
    """The tables, the registers or the copy of the stack do not tell."""


class Cursor:
    """Reads on through bytes that were loaded at `address`. Raises IndexError past their end."""

    __slots__ = ("address", "at", "data")

    def __init__(self, data: bytes, address: int = 0, at: int = 0) -> None:
        self.data, self.address, self.at = data, address, at

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def unsigned(self) -> int:
        value = shift = 0
        while True:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7

    def signed(self) -> int:
        first = self.at
        value = self.unsigned()
        return value - (1 << 7 * (self.at - first)) if self.data[self.at - 1] & 0x40 else value

    def block(self) -> bytes:
        size = self.unsigned()
        self.at += size
        return self.data[self.at - size : self.at]

    def encoded(self, encoding: int) -> int:
        base = self.address + self.at if encoding & 0x70 == _PC_RELATIVE else 0
        if (form := encoding & 15) in (_ULEB, _SLEB):
            return base + (self.unsigned() if form == _ULEB else self.signed())
        value: int = _FIXED[form].unpack_from(self.data, self.at)[0]
        self.at += _FIXED[form].size
        return base + value


def evaluate(
    code: bytes, registers: Sequence[int | None], word_at: Callable[[int], int], *values: int
) -> int:
    cursor, stack = Cursor(code), list(values)
    try:
        while cursor.at < len(code):
            operation = cursor.byte()
            if _BREG0 <= operation < _BREG0 + _FAMILY:
                if (value := registers[operation - _BREG0]) is None:
                    raise Unknown
                stack.append(value + cursor.signed())
            elif _LIT0 <= operation < _LIT0 + _FAMILY:
                stack.append(operation - _LIT0)
            elif operation == _DEREF:
                stack[-1] = word_at(stack[-1])
            elif operation == _PLUS_UCONST:
                stack[-1] += cursor.unsigned()
            elif operation in _CONSTANTS:
                stack.append(cursor.encoded(_CONSTANTS[operation]))
            else:
                stack[-2:] = [_BINARY[operation](stack[-2], stack[-1]) & _MASK]
        return stack[-1] & _MASK
    except (LookupError, ValueError, struct.error) as error:
        raise Unknown from error


def register_expression(register: int) -> bytes:
    """Whose value is that of a register."""
    return bytes([_BREG0 + min(register, _FAMILY - 1), 0])
