"""Reading job files, without ever changing them. Damage is a StoreError when it is read."""

import json
import math
import os
import sqlite3
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from counterd.base.decoding import decode
from counterd.store.damage import fault_in, tables_read_by
from counterd.store.facts import Fact
from counterd.store.format import (
    Connection,
    StoreError,
    check_header,
    check_version,
    connect,
    damaged,
    version_of,
)
from counterd.store.layout import data_columns, is_sound, job_tables
from counterd.store.presenting import present_as_current
from counterd.store.rows import JobInfo, Note
from counterd.store.running import is_copy, live_file

T = TypeVar("T")
Row = TypeVar("Row", bound=NamedTuple)
_CHUNK_ROWS = 2048
_INFO = f"SELECT {', '.join(JobInfo._fields)} FROM jobs WHERE id = ?1"
_FACTS = "SELECT key, value FROM facts WHERE job = ?1"
# SQLite's message may quote damaged bytes, which Python then cannot decode.
_SQLITE_FAILURES = (sqlite3.DatabaseError, UnicodeDecodeError)
_BAD_JSON = (ValueError, TypeError, RecursionError)


class Job:
    """One job of a file. Its tables are read on demand, and checked before their first use.

    `is_own` spares the checks for a job that this process has just written.
    """

    def __init__(
        self, connection: Connection, job_id: int, path: Path, *, is_own: bool = False
    ) -> None:
        self.connection, self.id, self.path = connection, job_id, path
        self._is_own = is_own
        self._checked: set[str] = set()
        self._decoded: dict[object, Any] = {}

    def query(self, sql: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        """Rows of a query in which `?1` is this job, and `?2`... are the parameters."""
        self._check_tables_of(sql)
        for chunk in self._chunks(sql, parameters):
            yield from chunk

    def rows(self, table: str, row_type: type[Row]) -> list[Row]:
        return list(map(row_type._make, self.query(_selection(table, row_type._fields))))

    def table(self, name: str) -> Iterator[tuple[Any, ...]]:
        """Its rows of any table or view of the format, with the columns of `data_columns`."""
        return self.query(_selection(name, data_columns(name)))

    def unchecked_table(self, name: str) -> Iterator[tuple[Any, ...]]:
        """As `table`, for a copy: one odd value must not cost a running job its whole record."""
        for chunk in self._chunks(_selection(name, data_columns(name)), ()):
            yield from chunk

    def columns(self, table: str, names: Sequence[str] = ()) -> dict[str, "array[float]"]:
        """Numeric columns, in the order of the table's key, with NaN for what is missing."""
        series = {name: array("d") for name in names or data_columns(table)}
        self._check_tables_of(sql := _selection(table, list(series)))
        for chunk in self._chunks(sql, ()):
            for column, values in zip(series.values(), zip(*chunk, strict=True), strict=True):
                try:
                    column.fromlist(list(values))
                except TypeError:
                    column.fromlist([v if isinstance(v, int | float) else math.nan for v in values])
        return series

    @cached_property
    def info(self) -> JobInfo:
        """Of a recording that was cut short, `elapsed_s` is the part that was recorded."""
        try:
            ((row,),) = self._chunks(_INFO, ())
            fields = dict(zip(JobInfo._fields, row, strict=True))
            info = decode(JobInfo, fields | {"finished": bool(fields["finished"])})
        except ValueError as error:
            raise damaged(self.path, f"jobs.{error}") from error
        if info.elapsed_s is None and self.tick_ends:
            return info._replace(elapsed_s=self.tick_ends[-1] or None)
        return info

    def fact(self, fact: Fact[T]) -> T | None:
        """None if the job has no such fact."""
        if fact not in self._decoded:
            try:
                text = self._fact_texts.get(fact.key)
                self._decoded[fact] = None if text is None else fact.decode(json.loads(text))
            except _BAD_JSON as error:
                raise damaged(self.path, f"its fact {fact.key}: {error}") from error
        value: T | None = self._decoded[fact]
        return value

    def has(self, fact: Fact[T]) -> bool:
        """Whether the fact is there, without the cost of decoding it."""
        return fact.key in self._fact_texts

    @cached_property
    def facts(self) -> dict[str, Any]:
        """Every fact as plain data, for users. Our own code calls `fact`."""
        try:
            return {key: json.loads(text) for key, text in self._fact_texts.items()}
        except _BAD_JSON as error:
            raise damaged(self.path, f"a fact is not JSON: {error}") from error

    @cached_property
    def notes(self) -> list[Note]:
        return self.rows("notes", Note)

    @cached_property
    def tick_ends(self) -> "array[float]":
        """Seconds from the job's start to the end of each tick, indexed by tick."""
        ends = [end for (end,) in self.query("SELECT end_us / 1e6 FROM ticks WHERE job = ?1")]
        if ends != sorted(ends):
            raise damaged(self.path, "its ticks go back in time")
        return array("d", ends)

    def check(self) -> None:
        """Look for damage in every table now."""
        if not self._is_own:
            self._check(job_tables())
            _ = self.info, self.facts, self.tick_ends

    @cached_property
    def _fact_texts(self) -> dict[str, str]:
        return {key: text for chunk in self._chunks(_FACTS, ()) for key, text in chunk}

    def _check_tables_of(self, sql: str) -> None:
        if not self._is_own:
            self._check(sorted(tables_read_by(sql) - self._checked))

    def _check(self, tables: Sequence[str]) -> None:
        for table in tables:
            try:
                fault = fault_in(self.connection, table, self.id)
            except _SQLITE_FAILURES as error:
                raise damaged(self.path, error) from error
            if fault:
                raise damaged(self.path, fault)
            self._checked.add(table)

    def _chunks(self, sql: str, parameters: tuple[object, ...]) -> Iterator[list[tuple[Any, ...]]]:
        try:
            cursor = self.connection.execute(sql, (self.id, *parameters))
            while chunk := cursor.fetchmany(_CHUNK_ROWS):
                yield chunk
        except _SQLITE_FAILURES as error:
            is_misuse = isinstance(error, sqlite3.ProgrammingError)
            if is_misuse or not is_sound(sql, (self.id, *parameters)):
                raise
            raise damaged(self.path, error) from error


def _selection(table: str, names: Sequence[str]) -> str:
    return f"SELECT {', '.join(f'[{name}]' for name in names)} FROM [{table}] WHERE job = ?1"


def read_jobs(path: Path) -> list[Job]:
    """Every job in a file, whether it is closed, being written, or left by a killed recorder."""
    if live := live_file(path):
        with suppress(StoreError, OSError):  # its recording has only just begun or ended
            return _read_jobs(live, path)
    return _read_jobs(path, path)


def _read_jobs(database: Path, path: Path) -> list[Job]:
    check_header(database)
    try:
        with _readable(database) as uri:
            connection = connect(uri)
            connection.execute("BEGIN")  # one view of a file that is still growing
            check_version(path, version := version_of(connection))
            present_as_current(connection, version)
            return jobs_in(connection, path, are_own=False)
    except _SQLITE_FAILURES as error:
        raise damaged(path, error) from error


def jobs_in(connection: Connection, path: Path, *, are_own: bool) -> list[Job]:
    ids = connection.execute("SELECT id FROM jobs ORDER BY id").fetchall()
    return [Job(connection, job_id, path, is_own=are_own) for (job_id,) in ids]


@contextmanager
def _readable(path: Path) -> Iterator[str]:
    path = path.resolve() if path.is_symlink() else path.absolute()
    log, index = f"{path}-wal", f"{path}-shm"
    if not os.access(log, os.F_OK) and not is_copy(path):
        # Closed files never change, and `immutable` needs neither locks nor a writable folder.
        yield f"{path.as_uri()}?immutable=1"
    elif os.access(log, os.R_OK) and os.access(index, os.R_OK):
        yield f"{path.as_uri()}?mode=ro"
    else:  # SQLite would make an index, which fails in some folders and locks the owner out
        # A running job's copy is read here too, since it may be written over meanwhile.
        import shutil
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copyfile(path, Path(folder, "job"))
            try:
                shutil.copyfile(log, f"{copy}-wal")
            except FileNotFoundError:  # it was closed meanwhile
                shutil.copyfile(path, copy)
            except PermissionError as error:
                raise StoreError(
                    f"{log} holds the end of the job; ask for the right to read it too"
                ) from error
            yield f"{copy.as_uri()}?mode=ro"
