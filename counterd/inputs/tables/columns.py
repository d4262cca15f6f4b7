"""Columns of any DataFrame by the names that users type, with errors that name the line."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from counterd.base.errors import CounterdError
from counterd.inputs.tables.spelling import NUMBER


def column_key(name: object) -> str:
    """What is left of a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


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
    cells = table[name]
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    present = cells.notna().to_numpy()
    wrong = ~np.isfinite(values) & present
    if wrong.any():
        rows = np.flatnonzero(wrong)
        # In a column that stayed text, 1,5 is fine: blame the cell that is no number at all.
        row = next((r for r in rows if not NUMBER.fullmatch(str(cells.iloc[r]))), rows[0])
        raise CounterdError(
            f"{locate(table, row)}: {name} is {str(cells.iloc[row])[:60]!r}, not a number; "
            "write a plain number without a unit, or remove the row"
        )
    if not missing and not present.all():
        row = int(np.argmin(present))
        raise CounterdError(f"{locate(table, row)}: {name} is empty; fill it or remove the row")
    return values


def group_rows(table: pd.DataFrame, names: Sequence[str]) -> dict[str, NDArray[np.intp]]:
    """The positions of the rows that share their values in these columns, named `a/b`."""
    columns = [find_column(table, name) for name in names]
    if (empty := table[columns].isna().any(axis=1)).any():
        where = locate(table, empty.argmax())
        raise CounterdError(f"{where}: {' or '.join(columns)} is empty; fill it or remove the row")
    groups = {}
    for rows in sorted(table.groupby(columns, sort=False).indices.values(), key=lambda r: r[0]):
        cells = (table[column].iloc[rows[0]] for column in columns)
        label = "/".join(f"{c:.15g}" if isinstance(c, float) else str(c) for c in cells)
        groups[label] = np.asarray(rows, dtype=np.intp)
    return groups


def locate(table: pd.DataFrame, position: int | np.integer) -> str:
    """Where a row is, for a message: `times.csv: line 7`."""
    unit = table.index.name if table.index.name in ("line", "--at") else "row"
    return f"{_prefix(table)}{unit} {table.index[int(position)]}"


def _prefix(table: pd.DataFrame) -> str:
    return f"{table.attrs['source']}: " if "source" in table.attrs else ""
