"""Jobs as one table for a spreadsheet or a data frame: CSV, JSON or Parquet."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from counterd.base.errors import CounterdError
from counterd.inputs.merging import AnyPath, as_paths, open_all
from counterd.store.format import is_sqlite
from counterd.studies.export.job_rows import Table, flat_table

_BATCH_ROWS = 32_768
# A cell also begins after a semicolon or a tab, where a spreadsheet takes that for the separator.
_FORMULA = re.compile(r'^(?=[\t\r])|(?:^|(?<=[;\t\r\n]))(?=[ "]*+[=+\-@\uff1d\uff0b\uff0d\uff20])')


def export(
    paths: AnyPath | Iterable[AnyPath],
    output: AnyPath | BinaryIO,
    *,
    table: str = "summary",
    format: str | None = None,
    skipped: Callable[[str], None] | None = None,
) -> int:
    """Write a table of the jobs in `paths`, and return its number of rows.

    `table` is summary, counts, metrics, phases, hotspots, or any table or view of a job file.
    `format` is csv, json or parquet; by default the suffix of `output` says which.
    `skipped` is told of each unreadable file in a folder; without it, such a file is an error.
    """
    sources = as_paths(paths)
    suffix = Path(output).suffix[1:].lower() if isinstance(output, str | os.PathLike) else "csv"
    write = _WRITERS.get(format or suffix)
    if write is None:
        raise CounterdError(
            f"{format or output} names no format; "
            "end the file's name in .csv, .json or .parquet, or give --format"
        )
    with _opened(output, sources) as file:
        flat = flat_table(open_all(sources, skipped), table)
        write(flat, file)
    return flat.length


@contextmanager
def _opened(output: AnyPath | BinaryIO, sources: list[Path]) -> Iterator[BinaryIO]:
    """A file is replaced only when the new one is whole."""
    if not isinstance(output, str | os.PathLike):
        yield output
        return
    path = Path(output)
    if path.exists() and not path.is_file():  # a pipe, or /dev/stdout
        with path.open("wb") as file:
            yield file
        return
    if path.exists() and (is_sqlite(path) or any(s.exists() and s.samefile(path) for s in sources)):
        raise CounterdError(f"{path} holds jobs, which would be lost; choose another name")
    if not path.parent.is_dir():
        raise CounterdError(f"there is no folder {path.parent}; make it first")
    path = path.resolve()
    draft = path.with_name(f".counterd-{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _batches(table: Table) -> Iterator[list[Sequence[Any]]]:
    """Columns, some thousands of rows at a time."""
    rows = table.rows()
    while batch := list(islice(rows, _BATCH_ROWS)):
        yield list(zip(*batch, strict=True))


def as_text(value: Any) -> Any:
    """What a spreadsheet would run as a formula, it shows as text after an apostrophe."""
    return _FORMULA.sub("'", value) if isinstance(value, str) else value


def _write_csv(table: Table, file: BinaryIO) -> None:
    def write(rows: Iterable[Iterable[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        file.write(text.getvalue().encode(errors="backslashreplace"))

    write([map(as_text, table.columns)])
    for columns in _batches(table):
        for index, kind in enumerate(table.columns.values()):
            if kind is str:
                safe = {value: as_text(value) for value in set(columns[index])}
                columns[index] = list(map(safe.__getitem__, columns[index]))
        write(zip(*columns, strict=True))


def _write_json(table: Table, file: BinaryIO) -> None:
    """One document, with a row on each line."""
    before = "\n"
    file.write(f"{{{json.dumps(table.name)}: [".encode())
    for row in table.rows():
        file.write(f"{before}{json.dumps(dict(zip(table.columns, row, strict=True)))}".encode())
        before = ",\n"
    file.write(b"\n]}\n")


def _write_parquet(table: Table, file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
    schema = pa.schema([(name, types[kind]) for name, kind in table.columns.items()])
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for columns in _batches(table):
            arrays = [
                pa.array(
                    column
                    if kind in (int, bool)
                    else [v if v is None else kind(v) for v in column],
                    types[kind],
                )
                for column, kind in zip(columns, table.columns.values(), strict=True)
            ]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))


_WRITERS = {"csv": _write_csv, "json": _write_json, "parquet": _write_parquet}
