"""Rows of integers that come on every tick. They wait in arrays, and are inserted in batches."""

from collections.abc import Sequence
from functools import cache

from counterd.store.format import Connection

# Each size is one more prepared statement in memory. Old SQLite takes 999 parameters.
_BATCH_ROWS = (16, 4, 1)


class Series:
    """Some columns of a table. The others stay NULL."""

    def __init__(self, table: str, names: tuple[str, ...]) -> None:
        self.width = len(names)
        start = f"REPLACE INTO {table} (job, {', '.join(names)}) VALUES "
        row = f"(?1{', ?' * self.width})"
        self._batches = [(n * self.width, start + ", ".join([row] * n)) for n in _BATCH_ROWS]

    def insert(self, connection: Connection, job_id: int, values: Sequence[int]) -> None:
        """`values` holds one row after another."""
        done = 0
        for size, statement in self._batches:
            while len(values) - done >= size:
                connection.execute(statement, [job_id, *values[done : done + size]])
                done += size


@cache
def series_of(table: str, names: tuple[str, ...]) -> Series:
    return Series(table, names)
