"""Jobs as one table for a spreadsheet: CSV, JSON or Parquet. Or their stacks."""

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
from counterd.base.file_kinds import CSV, FOLDED, HEAD_BYTES, JSON, PARQUET, SPEEDSCOPE
from counterd.base.outputs import check_output
from counterd.base.paths import AnyPath, as_paths
from counterd.inputs.jobs import open_jobs
from counterd.studies.export import stacks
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
    `format` is csv, json or parquet; by default the suffix of `output` says which. The formats
    folded and speedscope hold the jobs' stacks instead of a table, and the number is theirs.
    `skipped` is told of each unreadable file in a folder; without it, such a file is an error.
    """
    sources = as_paths(paths)
    path = Path(output) if isinstance(output, str | os.PathLike) else None
    named, format = format or output, format or (format_of(path) if path else "csv")
    if format not in _KINDS:
        raise CounterdError(
            f"{named} names no format; end the file's name in .csv, .json, .parquet,"
            " .folded or .speedscope.json, or give --format"
        )
    if format in stacks.WRITERS and table != "summary":
        raise CounterdError(f"the {format} format holds stacks, not a table; leave out --table")
    opened: AbstractContextManager[BinaryIO]
    if isinstance(output, str | os.PathLike):
        opened = check_output(output, _KINDS[format], sources, is_earlier_output=_is_export).open()
    else:
        opened = nullcontext(output)
    jobs = open_jobs(sources, skipped=skipped, needs_named=True, leave_out=path)
    if format in stacks.WRITERS:
        profiles = stacks.profiles_of(jobs)
        with opened as file:
            return stacks.WRITERS[format](profiles, file)
    rows = table_of_jobs(jobs, table)
    with opened as file:
        _TABLE_WRITERS[format](rows, file)
    return rows.length


def format_of(path: Path) -> str:
    is_speedscope = path.name.lower().endswith(".speedscope.json")
    return "speedscope" if is_speedscope else path.suffix[1:].lower()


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


_TABLE_WRITERS = {"csv": _write_csv, "json": _write_json, "parquet": _write_parquet}
_KINDS = {"csv": CSV, "json": JSON, "parquet": PARQUET, "folded": FOLDED, "speedscope": SPEEDSCOPE}
