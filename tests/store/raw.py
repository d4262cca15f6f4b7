"""Job files as SQLite alone sees them, to compare with what our reader says."""

import sqlite3
from contextlib import closing


def execute(path, statement, *parameters):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()


def schema(path):
    """Every table, view and index, with its columns."""
    names = execute(path, "SELECT type, name FROM sqlite_master")
    return {entry: execute(path, f"PRAGMA table_info([{entry[1]}])") for entry in names}


def trimmed(row):
    """Without its last empty columns, which is where a newer format adds them."""
    while row[-1:] == (None,):
        row = row[:-1]
    return row


def contents(path):
    """For each job's uuid, its rows of every table that has any, without the job's number."""
    tables = [name for kind, name in schema(path) if kind == "table" and name != "jobs"]
    return {
        uuid: {
            table: [trimmed(row[1:]) for row in rows]
            for table in tables
            if (rows := execute(path, f"SELECT * FROM {table} WHERE job = ?", job))
        }
        for job, uuid in execute(path, "SELECT id, uuid FROM jobs")
    }
