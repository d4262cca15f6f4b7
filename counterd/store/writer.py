"""Writing jobs: rows wait in memory and reach the database in one transaction per commit."""

import json
import os
import sqlite3
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from counterd.base.plain import plain
from counterd.store.facts import Fact
from counterd.store.format import Connection, cannot_write, connect, create_schema, damaged
from counterd.store.layout import data_columns, job_tables
from counterd.store.rows import JobInfo, Note, NoteState
from counterd.store.series import Series

if TYPE_CHECKING:  # a job need not wait for the reader to be imported
    from counterd.store.reader import Job

T = TypeVar("T")


class Store:
    """Jobs in a database in memory. `JobFile` is the one on disk."""

    def __init__(self, path: Path) -> None:
        """`path` is where the jobs came from, for messages."""
        self.path = path
        self._connection: Connection | None = None
        self._unsaved: dict[JobWriter, None] = {}

    def add_job(self, info: JobInfo) -> "JobWriter":
        writer = JobWriter(self, info._replace(uuid=info.uuid or os.urandom(16).hex()))
        writer.update()
        return writer

    def resume_job(self, job: "Job") -> "JobWriter":
        """Write on in a job that `jobs()` gave."""
        writer = JobWriter(
            self, job.info if job.info.finished else job.info._replace(elapsed_s=None)
        )
        writer.id = job.id
        return writer

    def jobs(self) -> list["Job"]:
        from counterd.store.reader import jobs_in

        self.commit()
        return jobs_in(self.connection, self.path, are_own=True)

    def merge(self, job: "Job") -> "JobWriter":
        """Copy in a job of another file, unless its finished copy is here already."""
        self.commit()
        query = "SELECT id, finished FROM jobs WHERE uuid = ?"
        twin = self.connection.execute(query, (job.info.uuid,)).fetchone()
        if twin and twin[1]:
            return self.resume_job(self._saved_job(twin[0]))
        writer = JobWriter(self, job.info)
        with self.transaction() as connection:
            writer.id = _save_info(connection, twin and twin[0], job.info)
            for table in job_tables():
                connection.execute(f"DELETE FROM {table} WHERE job = ?", (writer.id,))
                try:
                    _insert(
                        connection,
                        writer.id,
                        table,
                        data_columns(table),
                        job.unchecked_table(table),
                    )
                except sqlite3.IntegrityError as error:
                    raise damaged(job.path, error) from error
        return writer

    def _saved_job(self, job_id: int) -> "Job":
        from counterd.store.reader import Job

        return Job(self.connection, job_id, self.path, is_own=True)

    def commit(self) -> None:
        """Save what waits. After a StoreError it still waits, and a later commit may save it."""
        with self.transaction() as connection:
            ids = [writer._write(connection) for writer in self._unsaved]
        for writer, job_id in zip(self._unsaved, ids, strict=True):
            writer._saved(job_id)
        self._unsaved.clear()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self.connection as connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
        except sqlite3.OperationalError as error:
            raise cannot_write(self.path, error) from error
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:  # its other subclasses are slips of ours
                raise
            raise damaged(self.path, error) from error

    @property
    def connection(self) -> Connection:
        """Opened on first use, so that a job need not wait for it to start."""
        if self._connection is None:
            self._connection = self._connect()
        return self._connection

    def _connect(self) -> Connection:
        connection = connect(":memory:")
        create_schema(connection)
        return connection

    def close(self) -> None:
        self.commit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class JobWriter:
    """One job of a store."""

    def __init__(self, store: Store, info: JobInfo) -> None:
        self.store, self.info = store, info
        self.id: int | None = None
        self._info_changed = False
        self._rows: dict[tuple[str, tuple[str, ...]], list[Sequence[object]]] = {}
        self._series: dict[Series, array[int]] = {}

    def update(self, **fields: Any) -> None:
        """Change fields of `info`."""
        self.info, self._info_changed = self.info._replace(**fields), True
        self.store._unsaved[self] = None

    def append(self, table: str, rows: Sequence[NamedTuple]) -> None:
        """Add rows whose fields are columns. A row replaces an earlier one with the same key."""
        if rows:
            self._wait(table, rows[0]._fields, rows)

    def waiting(self, series: Series) -> "array[int]":
        """Where to add whole rows of a series, now. It is cheaper than `append`."""
        if (values := self._series.get(series)) is None:
            values = self._series[series] = array("q")
            self.store._unsaved[self] = None
        return values

    def insert(self, table: str, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Write many plain rows at once, without holding them in memory."""
        job_id = self.job().id
        with self.store.transaction() as connection:
            _insert(connection, job_id, table, names, rows)

    def set_fact(self, fact: Fact[T], value: T) -> None:
        text = json.dumps(plain(value), allow_nan=False)
        self._wait("facts", ("key", "value"), [(fact.key, text)])

    def note(self, source: str, state: NoteState, text: str) -> None:
        self.append("notes", [Note(source, state, storable(text))])

    def job(self) -> "Job":
        """Commit, and read this job back."""
        self.store.commit()
        assert self.id is not None
        return self.store._saved_job(self.id)

    def saved(self) -> "Job | None":
        """As it was last committed, if it ever was."""
        return None if self.id is None else self.store._saved_job(self.id)

    @property
    def waiting_rows(self) -> int:
        in_series = sum(len(values) // series.width for series, values in self._series.items())
        return in_series + sum(map(len, self._rows.values()))

    def _wait(self, table: str, names: tuple[str, ...], rows: Sequence[Sequence[object]]) -> None:
        self._rows.setdefault((table, names), []).extend(rows)
        self.store._unsaved[self] = None

    def _write(self, connection: Connection) -> int:
        job_id = self.id
        if job_id is None or self._info_changed:
            job_id = _save_info(connection, job_id, self.info)
        for (table, names), rows in self._rows.items():
            _insert(connection, job_id, table, names, rows)
        for series, values in self._series.items():
            series.insert(connection, job_id, values)
        return job_id

    def _saved(self, job_id: int) -> None:
        self.id, self._info_changed = job_id, False
        self._rows.clear()
        self._series.clear()


def storable(text: str) -> str:
    """Linux names are bytes; SQLite takes only valid Unicode."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _save_info(connection: Connection, job_id: int | None, info: JobInfo) -> int:
    values = [storable(value) if isinstance(value, str) else value for value in info]
    cursor = connection.execute(
        f"REPLACE INTO jobs (id, {', '.join(info._fields)}) VALUES (?{', ?' * len(info)})",
        (job_id, *values),
    )
    assert cursor.lastrowid is not None
    return cursor.lastrowid


def _insert(
    connection: Connection,
    job_id: int,
    table: str,
    names: Sequence[str],
    rows: Iterable[Sequence[object]],
) -> None:
    columns = ", ".join(f"[{name}]" for name in chain(["job"], names))
    # The job is bound, not written in, so that all of a daemon's jobs share prepared statements.
    connection.executemany(
        f"REPLACE INTO {table} ({columns}) VALUES (?{', ?' * len(names)})",
        ((job_id, *row) for row in rows),
    )
