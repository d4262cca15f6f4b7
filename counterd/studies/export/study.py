"""Jobs as one table for a spreadsheet or a data frame: CSV, JSON or Parquet."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from counterd.base.errors import CounterdError
from counterd.base.escapes import spreadsheet_safe
from counterd.base.file_kinds import CSV, HEAD_BYTES, JSON, PARQUET
from counterd.base.outputs import check_output
from counterd.base.paths import AnyPath, as_paths
from counterd.inputs.jobs import open_jobs
from counterd.studies.export.job_rows import Table, table_of_jobs

_BATCH_ROWS = 32_768
# How every export begins. A table that a user made rarely has both these columns and CRLF.
_EXPORT_START = re.compile(rb'job,run,[^\n]*\r\n|\{"\w+": \[\n(\{"job": |\]\})')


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
    if (format or suffix) not in _FORMATS:
        raise CounterdError(
            f"{format or output} names no format; "
            "end the file's name in .csv, .json or .parquet, or give --format"
        )
    kind, write = _FORMATS[format or suffix]
    path = None
    opened: AbstractContextManager[BinaryIO]
    if isinstance(output, str | os.PathLike):
        path = Path(output)
        opened = check_output(path, kind, sources, is_earlier_output=_is_export).open()
    else:
        opened = nullcontext(output)
    jobs = open_jobs(sources, skipped=skipped, needs_named=True, leave_out=path)
    rows = table_of_jobs(jobs, table)
    with opened as file:
        write(rows, file)
    return rows.length


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_EXPORT_START.match(file.read(HEAD_BYTES)))


def _batches(table: Table) -> Iterator[list[Sequence[object]]]:
    """Columns, some thousands of rows at a time."""
    rows = table.rows()
    while batch := list(islice(rows, _BATCH_ROWS)):
        yield list(zip(*batch, strict=True))


def _write_csv(table: Table, file: BinaryIO) -> None:
    def write(rows: Iterable[Iterable[object]]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        file.write(text.getvalue().encode(errors="backslashreplace"))

    write([map(spreadsheet_safe, table.columns)])
    for columns in _batches(table):
        for index, kind in enumerate(table.columns.values()):
            if kind is str:
                cells = columns[index]
                safe = {c: spreadsheet_safe(c) if isinstance(c, str) else c for c in set(cells)}
                columns[index] = list(map(safe.__getitem__, cells))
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


_FORMATS = {
    "csv": (CSV, _write_csv),
    "json": (JSON, _write_json),
    "parquet": (PARQUET, _write_parquet),
}
