"""Writing long series at once, for imports."""

from collections.abc import Mapping, Sequence
from itertools import repeat

from counterd.store.writer import JobWriter

_ROWS_A_STATEMENT = 80  # three times the speed of one, and within old SQLite's 999 parameters


def insert_series(
    writer: JobWriter, table: str, columns: Mapping[str, Sequence[float]], **fixed: int
) -> None:
    """Add a row for each entry of the columns, with the `fixed` values in all. NaN becomes NULL."""
    fixed = {"job": writer.job().id, **fixed}
    width, length = len(columns), len(next(iter(columns.values())))
    start = f"INSERT INTO {table} ({', '.join([*fixed, *columns])}) VALUES "
    row = f"({', '.join([*(f'{value:d}' for value in fixed.values()), *repeat('?', width)])})"
    with writer.store.transaction() as connection:
        for first in range(0, length, _ROWS_A_STATEMENT):
            rows = min(_ROWS_A_STATEMENT, length - first)
            values = [0.0] * (rows * width)
            for index, column in enumerate(columns.values()):
                values[index::width] = column[first : first + rows]
            connection.execute(start + ",".join([row] * rows), values)
