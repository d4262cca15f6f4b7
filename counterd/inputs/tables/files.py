"""From a file to a table."""

import gzip
import io
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from bs4.dammit import UnicodeDammit

from counterd.base.errors import CounterdError
from counterd.base.file_kinds import HEAD_BYTES
from counterd.base.foreign_formats import foreign_format
from counterd.inputs.tables.cells import read_cells
from counterd.inputs.tables.exported import as_csv, is_exported
from counterd.inputs.tables.layout import find_layout
from counterd.inputs.tables.spelling import convert

MAX_BYTES = 256 * 2**20  # after decompression
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # the last takes any byte, so no names merge


def read_table(path: str | os.PathLike[str], *, text: str | None = None) -> pd.DataFrame:
    """Read a table. Its index holds the file's line numbers.

    A column of numbers becomes int64 or float64. Any other stays text, as do names and ids that
    only look like numbers. An empty cell is missing. A single column without a header is named
    `value`. Give `text` if the file is already read.
    """
    text = read_text(path) if text is None else text
    try:
        layout = find_layout(text)
        table = convert(read_cells(text, layout), layout.separator)
    except CounterdError as error:
        raise CounterdError(f"{path}: {error}") from error
    table.attrs["source"] = os.fspath(path)
    return table


def as_table(data: Any) -> pd.DataFrame:
    """From a path, one row as a mapping, or whatever makes a DataFrame."""
    if isinstance(data, str | os.PathLike):
        return read_table(data)
    if isinstance(data, pd.DataFrame):
        return data
    is_row = isinstance(data, Mapping) and not any(map(pd.api.types.is_list_like, data.values()))
    try:
        return pd.DataFrame([data] if is_row else data)
    except (TypeError, ValueError) as error:
        raise CounterdError(f"no table ({error}); give a DataFrame, an array or a path") from error


def read_text(path: str | os.PathLike[str]) -> str:
    """A user's file as text, unpacked if its name ends in .gz."""
    try:
        with (gzip.open if Path(path).suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CounterdError(f"{path}: cannot unpack it ({error}); copy it again") from error
    if len(data) > MAX_BYTES:
        raise CounterdError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB; split it")
    if is_exported(data[:HEAD_BYTES]):
        try:
            return as_csv(data, MAX_BYTES)
        except CounterdError as error:
            raise CounterdError(f"{path}: {error}") from error
    if known := foreign_format(data):
        raise CounterdError(f"{path}: it is {known}")
    return as_text(data, path)


def as_text(data: bytes, path: str | os.PathLike[str]) -> str:
    if not data:  # of which the library would log a complaint
        return ""
    text = UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""
    if "\0" in text:
        raise CounterdError(f"{path}: it is not text; save it as 'CSV UTF-8'")
    return io.StringIO(text, newline=None).read()
