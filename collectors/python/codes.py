"""A process's code objects: their names, their lines, and where their bytecode lies."""

import os
import struct
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakSet, WeakValueDictionary

from counterd.collectors import processes, remote_memory
from counterd.collectors.python.layouts import Layout

_STRING = struct.Struct("<16xq8xB")  # its length and state
_COMPACT, _ASCII = 32, 64
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}  # by the bytes of a character
_LENGTH_AT, _BYTES_AT, _TYPE_NAME_AT = 16, 32, 24
_LONGEST_TEXT, _LARGEST_TABLE = 4096, 1 << 20
_SUSPENDS = 0x20 | 0x80 | 0x200  # CO_GENERATOR, CO_COROUTINE, CO_ASYNC_GENERATOR
_MOST_CODES, _FEWEST_CODES = 4096, 32  # of all processes together, and of each
_SHIM_FILE = "__init__"  # of _Py_InitCleanup, a frame that 3.13 puts under each __init__
_LAST_LINE = (1 << 31) - 1


class PythonFrame(NamedTuple):
    file: str
    function: str
    line: int


class Source:
    """A function's lines, decoded as far as they are asked for. Processes share it."""

    def __init__(self, file: str, function: str, runs: Iterator[tuple[int, int]]) -> None:
        self.file, self.function = file, function
        # Outside this frame, a forked worker's stack is a copy of its parent's.
        self.starts_worker = function.endswith("_bootstrap") and file.endswith(
            "/multiprocessing/process.py"
        )
        self.is_shim = file == _SHIM_FILE
        self._runs = runs
        self._ends, self._lines = array("q", [0]), array("i", [1])

    def frame_at(self, offset: int) -> PythonFrame:
        ends = self._ends
        if offset >= ends[-1]:
            for end, line in self._runs:
                ends.append(end)
                self._lines.append(min(max(line, 1), _LAST_LINE))  # a module starts on line 0
                if end > offset:
                    break
        return PythonFrame(
            self.file, self.function, self._lines[min(bisect_right(ends, offset), len(ends) - 1)]
        )


class Sighting(NamedTuple):
    frames: list[PythonFrame]
    tid: int
    number: int  # of the read


class Code:
    __slots__ = (
        "address",
        "depth",
        "end",
        "frame",
        "header",
        "offset",
        "seen",
        "source",
        "start",
        "suspends",
    )

    def __init__(
        self, address: int, header: tuple[int, ...], source: Source, bytecode: range, flags: int
    ) -> None:
        self.address, self.header, self.source = address, header, source
        self.start, self.end = bytecode.start, bytecode.stop
        self.suspends = bool(flags & _SUSPENDS)
        # When it was last on a stack, and how many frames were outside it.
        self.seen: Sighting | None = None
        self.depth = 0
        # The last answer of `frame_at`: callers seldom move.
        self.offset, self.frame = 0, source.frame_at(0)

    def frame_at(self, offset: int) -> PythonFrame:
        if offset != self.offset:
            self.offset, self.frame = offset, self.source.frame_at(max(offset, 0))
        return self.frame


_sources = WeakValueDictionary[tuple[object, ...], Source]()
_caches: "WeakSet[Codes]" = WeakSet()


class Codes:
    """Python reuses addresses, so each use of a known object compares its header again."""

    def __init__(self, pid: int, layout: Layout) -> None:
        self._pid, self._layout = pid, layout
        self._by_address: dict[int, Code] = {}
        self._starts: list[int] = []
        self._by_start: list[Code] = []
        self._code_type = 0
        _caches.add(self)

    def at(self, addresses: Sequence[int]) -> list[Code] | None:
        """None if any of them is not a code object."""
        fields = self._layout.code
        headers = remote_memory.read_each(self._pid, addresses, fields.size)
        if len(headers) != fields.size * len(addresses):
            return None
        found = []
        for address, header in zip(addresses, fields.struct.iter_unpack(headers), strict=True):
            code = self._by_address.get(address)
            if code is None or code.header != header:
                if (code := self._load(address, header)) is None:
                    return None
                self._keep(code)
            found.append(code)
        return found

    def around(self, pointers: Sequence[int]) -> dict[int, Code]:
        """By position, the code of each pointer that leads into known bytecode, past its start."""
        starts, found = self._starts, {}
        for position, pointer in enumerate(pointers):
            if (after := bisect_left(starts, pointer)) and not pointer & 1:
                code = self._by_start[after - 1]
                if pointer <= code.end:
                    found[position] = code
        return found

    def _keep(self, code: Code) -> None:
        if len(self._by_address) >= max(_MOST_CODES // len(_caches), _FEWEST_CODES):
            self._forget_older_half()
        first, stop = bisect_left(self._starts, code.start), bisect_left(self._starts, code.end)
        if first and self._by_start[first - 1].end > code.start:
            first -= 1
        for freed in self._by_start[first:stop]:
            self._by_address.pop(freed.address, None)
        self._starts[first:stop], self._by_start[first:stop] = [code.start], [code]
        self._by_address[code.address] = code

    def _forget_older_half(self) -> None:
        by_age = sorted(self._by_address.values(), key=_last_read)
        kept = by_age[len(by_age) // 2 :]
        self._by_address = {code.address: code for code in kept}
        self._by_start = sorted(kept, key=lambda code: code.start)
        self._starts = [code.start for code in self._by_start]

    def _load(self, address: int, header: tuple[int, ...]) -> Code | None:
        layout = self._layout
        kind, flags, first_line, file_at, name_at, table_at, bytecode = layout.code.in_order(header)
        if not self._is_code_type(kind):
            return None
        file, function, table = self._text(file_at), self._text(name_at), self._bytes(table_at)
        if not file or function is None or table is None:
            return None
        if layout.index_bytes:
            start, size = bytecode + _BYTES_AT, self._length(bytecode)
        else:
            start, size = address + layout.bytecode_at, 2 * bytecode
        key = self._absolute(file), sys.intern(function), table, first_line, layout.decode_lines
        if (source := _sources.get(key)) is None:
            source = _sources[key] = Source(*key[:2], layout.decode_lines(table, first_line))
        return Code(address, header, source, range(start, start + size), flags)

    def _is_code_type(self, address: int) -> bool:
        """By name, since a program that embeds Python may have its own copy of PyCode_Type."""
        if not self._code_type:
            name_at = remote_memory.pointer(self._pid, address + _TYPE_NAME_AT)
            if remote_memory.read(self._pid, name_at, 5) == b"code\0":
                self._code_type = address
        return address == self._code_type != 0

    def _absolute(self, file: str) -> str:
        is_relative = file[0] not in "/<" and file != _SHIM_FILE
        if is_relative and (folder := processes.link(f"/proc/{self._pid}/cwd")):
            file = os.path.normpath(f"{folder}/{file}")
        return sys.intern(file)

    def _length(self, address: int) -> int:
        return remote_memory.pointer(self._pid, address + _LENGTH_AT)

    def _bytes(self, address: int) -> bytes | None:
        if (size := self._length(address)) > _LARGEST_TABLE:
            return None
        data = remote_memory.read(self._pid, address + _BYTES_AT, size)
        return data if len(data) == size else None

    def _text(self, address: int) -> str | None:
        header = remote_memory.read(self._pid, address, _STRING.size)
        if len(header) < _STRING.size:
            return None
        length, state = _STRING.unpack(header)
        width = state >> 2 & 7
        if width not in _ENCODINGS or not 0 <= length <= _LONGEST_TEXT:
            return None
        ascii_at, other_at = self._layout.text_at
        if state & _COMPACT:
            start = address + (ascii_at if state & _ASCII else other_at)
        else:  # an instance of a subclass of str
            start = remote_memory.pointer(self._pid, address + other_at)
        data = remote_memory.read(self._pid, start, length * width)
        try:
            return data.decode(_ENCODINGS[width], "surrogatepass")
        except UnicodeDecodeError:
            return None


def _last_read(code: Code) -> int:
    return code.seen.number if code.seen else sys.maxsize  # it is on the stack being read
