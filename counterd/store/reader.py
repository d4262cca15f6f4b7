"""Reading job files, without ever changing them."""

import json
import math
import os
import shutil
import sqlite3
import tempfile
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from counterd.store.facts import Fact
from counterd.store.format import (
    Connection,
    StoreError,
    check_header,
    check_version,
    connect,
    has_live_log,
    version_of,
)
from counterd.store.format import damaged as damaged
from counterd.store.presenting import present_as_current
from counterd.store.rows import JobInfo, Note

T = TypeVar("T")
Row = TypeVar("Row", bound=NamedTuple)
_TEXT_FIELDS = ("name", "origin", "command", "host", "user", "uuid", "ended")
_CHUNK_ROWS = 2048


class Job:
    """One job of a file. Its tables are read on demand."""

    def __init__(self, connection: Connection, job_id: int, path: Path) -> None:
        self.connection, self.id, self.path = connection, job_id, path
        self._decoded: dict[object, Any] = {}

    def query(self, sql: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        """Rows of a query in which `?1` is this job, and `?2`... are the parameters."""
        for chunk in self._chunks(sql, parameters):
            yield from chunk

    def rows(self, table: str, row_type: type[Row]) -> list[Row]:
        names = ", ".join(f"[{name}]" for name in row_type._fields)
        return list(map(row_type._make, self.query(f"SELECT {names} FROM {table} WHERE job = ?1")))

    def unchecked_rows(self, table: str, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        selected = ", ".join(f"[{name}]" for name in names)
        return self.query(f"SELECT {selected} FROM {table} WHERE job = ?1")

    def column_names(self, table: str) -> list[str]:
        query = "SELECT name FROM pragma_table_info(?2) WHERE name != 'job' AND ?1 IS NOT NULL"
        return [name for (name,) in self.query(query, table)]

    def columns(self, table: str, names: Sequence[str] = ()) -> dict[str, "array[float]"]:
        """Numeric columns, in the order of the table's key, with NaN for what is missing."""
        series = {name: array("d") for name in names or self.column_names(table)}
        selected = ", ".join(f"[{name}]" for name in series)
        for chunk in self._chunks(f"SELECT {selected} FROM {table} WHERE job = ?1", ()):
            for column, values in zip(series.values(), zip(*chunk, strict=True), strict=True):
                try:
                    column.fromlist(list(values))
                except TypeError:
                    column.fromlist([v if isinstance(v, int | float) else math.nan for v in values])
        return series

    @cached_property
    def info(self) -> JobInfo:
        """Of a recording that was cut short, `elapsed_s` is the part that was recorded."""
        (row,) = self.query(f"SELECT {', '.join(JobInfo._fields)} FROM jobs WHERE id = ?1")
        info = JobInfo._make(row)
        for name, value in info._asdict().items():  # SQLite enforces no types
            if not isinstance(value, (str if name in _TEXT_FIELDS else int | float) | None):
                raise damaged(self.path, TypeError(f"{name} is {value!r:.40}"))
        if info.elapsed_s is None and self.tick_ends:
            info = info._replace(elapsed_s=self.tick_ends[-1] or None)
        return info._replace(finished=bool(info.finished))

    def fact(self, fact: Fact[T]) -> T | None:
        """None if the job has no such fact."""
        if fact not in self._decoded:
            text = self._fact_texts.get(fact.key)
            try:
                self._decoded[fact] = None if text is None else fact.decode(json.loads(text))
            except ValueError as error:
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
        except ValueError as error:
            raise damaged(self.path, error) from error

    @cached_property
    def _fact_texts(self) -> dict[str, str]:
        return dict(self.query("SELECT key, value FROM facts WHERE job = ?1"))

    @cached_property
    def notes(self) -> list[Note]:
        return self.rows("notes", Note)

    @cached_property
    def tick_ends(self) -> "array[float]":
        """Seconds from the job's start to the end of each tick, indexed by tick."""
        return array("d", [end / 1e6 for end in self.columns("ticks", ["end_us"])["end_us"]])

    def _chunks(self, sql: str, parameters: tuple[object, ...]) -> Iterator[list[tuple[Any, ...]]]:
        try:
            cursor = self.connection.execute(sql, (self.id, *parameters))
            while chunk := cursor.fetchmany(_CHUNK_ROWS):
                yield chunk
        except sqlite3.DatabaseError as error:
            raise damaged(self.path, error) from error


def read_jobs(path: Path) -> list[Job]:
    """Every job in a file, whether it is closed, being written, or left by a killed recorder."""
    check_header(path)
    try:
        with _readable(path) as uri:
            connection = connect(uri)
            connection.execute("BEGIN")  # one view of a file that is still growing
            check_version(path, version := version_of(connection))
            present_as_current(connection, version)
            return jobs_in(connection, path)
    except sqlite3.DatabaseError as error:
        raise damaged(path, error) from error


@contextmanager
def _readable(path: Path) -> Iterator[str]:
    path = path.resolve()
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    if not has_live_log(path):
        # Closed files never change, and `immutable` needs neither locks nor a writable folder.
        yield f"{path.as_uri()}?immutable=1"
    elif os.access(log, os.R_OK) and os.access(index, os.R_OK):
        yield f"{path.as_uri()}?mode=ro"
    else:  # SQLite would make an index, which fails in some folders and locks the owner out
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


def jobs_in(connection: Connection, path: Path) -> list[Job]:
    ids = connection.execute("SELECT id FROM jobs ORDER BY id").fetchall()
    return [Job(connection, job_id, path) for (job_id,) in ids]
