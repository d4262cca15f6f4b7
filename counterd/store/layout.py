"""The tables, views and columns of today's format, as `schema/` defines them."""

import sqlite3
from functools import cache
from typing import NamedTuple

from counterd.store.format import Connection, connect, create_schema


class Column(NamedTuple):
    name: str
    type: str
    is_required: bool
    is_key: bool


@cache
def _empty_file() -> Connection:
    connection = connect(":memory:")
    create_schema(connection)
    return connection


@cache
def _names(kind: str) -> list[str]:
    rows = _empty_file().execute("SELECT name FROM sqlite_master WHERE type = ?", (kind,))
    return [name for (name,) in rows]


def job_tables() -> list[str]:
    """The tables that hold rows of jobs: all but `jobs` itself."""
    return [name for name in _names("table") if name != "jobs"]


def views() -> list[str]:
    return list(_names("view"))


@cache
def columns_of(table: str) -> tuple[Column, ...]:
    rows = _empty_file().execute(f"PRAGMA table_info([{table}])")
    return tuple(
        Column(name, kind, bool(required), bool(key)) for _, name, kind, required, _, key in rows
    )


def data_columns(table: str) -> list[str]:
    """The names of its columns, but for `job`."""
    return [column.name for column in columns_of(table) if column.name != "job"]


@cache
def definitions(name: str) -> tuple[str, ...]:
    """The statements that make a view, or a table and then its indexes."""
    query = "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql NOT NULL ORDER BY rowid"
    return tuple(sql for (sql,) in _empty_file().execute(query, (name,)))


def is_sound(query: str, parameters: tuple[object, ...]) -> bool:
    """Whether a query works on an undamaged file. If not, its failure is a slip of ours."""
    try:
        _empty_file().execute(query, parameters).close()
    except sqlite3.Error:
        return False
    return True
