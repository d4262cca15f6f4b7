"""A text file as pieces that end with a line, so that no reader holds a large file whole."""

import gzip
import io
import json
import os
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from counterd.collectors.formats.result import FormatError

MAX_BYTES = 2_000_000_000
MAX_PREAMBLE = 32_000_000  # how much program output may come before the first count
_PIECE, _HEAD = 1 << 18, 4096
_PACKING_ERRORS = EOFError, gzip.BadGzipFile, zlib.error

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")
_UNDECODED = re.compile("[\udc80-\udcff]")
_TOO_LARGE = f"it is larger than {MAX_BYTES // 10**9} GB; split it, or use a longer interval"


class Source:
    """Reads once from start to end, so a pipe will do."""

    def __init__(self, stream: io.TextIOWrapper, on_piece: Callable[[], None], head: bytes) -> None:
        self.head = head
        self._stream = stream
        self._on_piece = on_piece
        self._previewed: deque[str] = deque()
        self._characters = 0

    def preview(self) -> Iterator[str]:
        """The first pieces, which `pieces` will give again."""
        while self._characters < MAX_PREAMBLE and (piece := self._read()):
            self._previewed.append(piece)
            yield _clean(piece)

    def pieces(self) -> Iterator[str]:
        return map(_clean, self._as_written())

    def lines(self) -> Iterator[str]:
        for piece in self.pieces():
            yield from piece.removesuffix("\n").split("\n")

    def text(self, limit: int) -> str:
        """All of it, for a reader that cannot work piece by piece."""
        return _clean(self._whole(limit))

    def data(self, limit: int) -> bytes:
        """All of it as UTF-8, in which bytes of another encoding are left as they were."""
        return self._whole(limit).encode(errors="surrogateescape")

    def _whole(self, limit: int) -> str:
        pieces = []
        for piece in self._as_written():
            if self._characters > limit:
                raise FormatError(f"it is larger than the limit of {limit >> 20} MiB; split it")
            pieces.append(piece)
        return "".join(pieces)

    def _as_written(self) -> Iterator[str]:
        while piece := self._previewed.popleft() if self._previewed else self._read():
            yield piece

    def _read(self) -> str:
        try:
            piece = self._stream.read(_PIECE) + self._stream.readline(_PIECE)
        except _PACKING_ERRORS as error:
            raise _cannot_unpack(error) from error
        self._characters += len(piece)
        if self._characters > MAX_BYTES:
            raise FormatError(_TOO_LARGE)
        self._on_piece()
        return _TERMINAL_CODES.sub("", piece) if "\x1b" in piece else piece


@contextmanager
def open_source(path: Path, progress: Callable[[int, int], None] | None = None) -> Iterator[Source]:
    """`progress` is told the bytes read and the file's size."""
    with path.open("rb") as raw:
        size = os.fstat(raw.fileno()).st_size
        if size > MAX_BYTES:
            raise FormatError(_TOO_LARGE)

        def on_piece() -> None:
            if progress and size:
                progress(raw.tell(), size)

        unpacked = gzip.GzipFile(fileobj=raw) if path.suffix == ".gz" else raw
        try:
            head = unpacked.peek(_HEAD)[:_HEAD]
        except _PACKING_ERRORS as error:
            raise _cannot_unpack(error) from error
        encoding = json.detect_encoding(head)
        errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
        with io.TextIOWrapper(unpacked, encoding, errors) as stream:
            yield Source(stream, on_piece, head)


def _clean(text: str) -> str:
    """Text that is pasted from a page or a mail has no-break spaces."""
    if text.isascii():
        return text
    return _UNDECODED.sub("\ufffd", text.replace("\N{NO-BREAK SPACE}", " "))


def _cannot_unpack(error: Exception) -> FormatError:
    return FormatError(f"it cannot be unpacked ({error}); copy it again")
