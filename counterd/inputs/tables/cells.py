"""The rows of a table that hold data, as text."""

import io
import re
from collections import Counter
from itertools import takewhile

import numpy as np
import pandas as pd

from counterd.base.errors import CounterdError
from counterd.base.escapes import without_spreadsheet_escapes
from counterd.collectors.formats.numerals import NUMBER
from counterd.inputs.tables.layout import Layout
from counterd.inputs.tables.spelling import TEXT, quantities

MAX_ROWS, MAX_CELLS = 20_000_000, 40_000_000
_TOTALS = re.compile(
    r"(grand )?(totals?|sum(me)?|mean|average|avg|median|min|max|std|stdd?ev|count)\b",
    re.IGNORECASE,
)
_MOST_TOTALS, _ROUNDED = 10, 0.005


def read_cells(text: str, layout: Layout) -> pd.DataFrame:
    """The body as trimmed text, less empty rows, comments, repeated headers and totals."""
    body = text.split("\n", layout.skipped)[layout.skipped :] or [""]
    width, rows = len(layout.names), body[0].count("\n")
    if rows > MAX_ROWS or rows * width > MAX_CELLS:
        raise CounterdError(
            f"{rows:,} rows of {width} cells are over the limit of {MAX_ROWS:,} rows and "
            f"{MAX_CELLS:,} cells; split the file"
        )
    try:
        # A first row of full width fixes the width; the spare column catches trailing separators.
        cells = pd.read_csv(
            io.StringIO(f'""{(layout.separator + chr(34) * 2) * width}\n{body[0]}'),
            sep={" ": r"\s+"}.get(layout.separator, layout.separator),
            header=None,
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        found = re.search(r"line (\d+), saw (\d+)", str(error))
        if not found:
            raise CounterdError("a quotation mark is never closed; remove it") from error
        raise _too_wide(int(found[1]) + layout.skipped - 1, width) from error
    cells.index = pd.RangeIndex(layout.skipped, layout.skipped + len(cells), name="line")
    cells = cells.apply(lambda column: column.str.strip())
    first = cells[0]
    comment = first.str.match("#+( |$)|```")
    repeated = (cells.iloc[:, :width] == layout.names).all(axis=1)
    cells = cells[(cells != "").any(axis=1) & ~repeated & ~comment]
    if (extra := cells.pop(width) != "").any():
        raise _too_wide(int(extra.idxmax()), width)
    cells = _without_totals(cells)
    if cells.empty:
        raise CounterdError("no rows under the header; add the measurements")
    cells = cells[[i for i, name in enumerate(layout.names) if name or (cells[i] != "").any()]]
    names = [
        " ".join(layout.names[int(i)].split()) or f"column_{int(i) + 1}" for i in cells.columns
    ]
    names = list(map(without_spreadsheet_escapes, names))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise CounterdError(
            f"line {layout.skipped}: two columns are named {twice[0]!r}; rename one"
        )
    return pd.DataFrame(cells.set_axis(names, axis=1))


def _without_totals(cells: pd.DataFrame) -> pd.DataFrame:
    """A job may be called `sum`, so among names such a row must hold what it says."""
    labels = cells[0].iloc[1:].tail(_MOST_TOTALS).tolist()
    count = sum(1 for _ in takewhile(_TOTALS.match, reversed(labels)))
    if not count:
        return cells
    body, last = cells.iloc[:-count], cells.iloc[-count:]
    if NUMBER.fullmatch(cells[0].iloc[0]):
        return body
    if labels[-1].lower().endswith(("total", "totals")) and not body[0].eq(labels[-1]).any():
        return body
    return body if any(_sums_up(body[n], last[n]) for n in cells.columns[1:]) else cells


def _sums_up(body: "pd.Series[str]", last: "pd.Series[str]") -> bool:
    try:
        values, said = (pd.Series(quantities("", each)).dropna() for each in (body, last))
    except CounterdError:
        return False
    figures = values.agg(["sum", "mean", "median", "min", "max", "std", "count"]).to_numpy()
    return bool(len(said)) and all(np.isclose(figures, each, rtol=_ROUNDED).any() for each in said)


def _too_wide(line: int, width: int) -> CounterdError:
    return CounterdError(
        f"line {line} has more cells than the header's {width}; "
        "put quotes round a value that holds the separator, or name the extra column"
    )
