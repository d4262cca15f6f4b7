"""Columns of any DataFrame by the names that users type, with errors that name the line."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from counterd.base.errors import CounterdError
from counterd.collectors.formats.headers import column_key
from counterd.inputs.tables.spelling import TEXT, quantities, without_missing


def find_column(table: pd.DataFrame, name: str) -> str:
    """The table's own spelling of a column's name, whatever its letter case and spacing."""
    if name in table.columns:
        return name
    found: list[str] = [own for own in table.columns if column_key(own) == column_key(name)]
    if len(found) == 1:
        return found[0]
    known = ", ".join(map(str, (found or table.columns)[:40]))
    problem = "several columns match" if found else "no column is named"
    raise CounterdError(f"{_prefix(table)}{problem} {name!r}; choose from: {known}")


def numbers(table: pd.DataFrame, name: str, *, missing: bool = False) -> NDArray[np.float64]:
    """A column as finite floats. With `missing`, an empty cell is NaN rather than an error."""
    name = find_column(table, name)
    values, present = numbers_among(table, name)
    wrong = ~np.isfinite(values) & present
    if wrong.any():
        row = int(np.argmax(wrong))
        raise CounterdError(
            f"{locate(table, row)}: {name} is {str(table[name].iloc[row])[:60]!r}, not a number; "
            "write a plain number without a unit, or remove the row"
        )
    if not missing and not present.all():
        row = int(np.argmin(present))
        raise CounterdError(f"{locate(table, row)}: {name} is empty; fill it or remove the row")
    return values


def numbers_among(table: pd.DataFrame, name: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """NaN where a cell is no number or duration; and which cells hold anything."""
    cells = table[name]
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    if cells.dtype.kind != "O":
        values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        return values, cells.notna().to_numpy()
    texts = without_missing(cells.replace({True: 1, False: 0}).astype(TEXT).str.strip())
    try:
        return quantities(name, texts), texts.notna().to_numpy()
    except CounterdError as error:
        raise CounterdError(f"{_prefix(table)}{error}") from error


def names(table: pd.DataFrame, column: str) -> list[str]:
    """A column as the file wrote it. An empty cell is an empty name."""
    codes, distinct = pd.factorize(table[column])
    written = [*(_name(table, column, cell) for cell in distinct.tolist()), ""]
    return [written[code] for code in codes.tolist()]


def _name(table: pd.DataFrame, column: str, cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    spelt: dict[float, str] = table.attrs.get("spellings", {}).get(column_key(column), {})
    return spelt.get(cell, f"{cell:.15g}")


def group_rows(table: pd.DataFrame, by: Sequence[str]) -> dict[str, NDArray[np.intp]]:
    """The positions of the rows that share their values in these columns, named `a/b`."""
    columns = [find_column(table, name) for name in by]
    if (empty := table[columns].isna().any(axis=1)).any():
        where = locate(table, empty.argmax())
        raise CounterdError(f"{where}: {' or '.join(columns)} is empty; fill it or remove the row")
    groups = {}
    for rows in sorted(table.groupby(columns, sort=False).indices.values(), key=lambda r: r[0]):
        label = "/".join(_name(table, column, table[column].iloc[rows[0]]) for column in columns)
        groups[label] = np.asarray(rows, dtype=np.intp)
    return groups


def locate(table: pd.DataFrame, position: int | np.integer) -> str:
    """Where a row is, for a message: `times.csv: line 7`."""
    unit = table.index.name if table.index.name in ("line", "--at") else "row"
    return f"{_prefix(table)}{unit} {table.index[int(position)]}"


def _prefix(table: pd.DataFrame) -> str:
    return f"{table.attrs['source']}: " if "source" in table.attrs else ""
