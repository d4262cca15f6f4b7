"""Find the table within a file: its separator, its header, and the rows that hold data."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

import pandas as pd

from counterd.base.errors import CounterdError
from counterd.inputs.tables.spelling import MISSING, NUMBER

MAX_COLUMNS, MAX_ROWS, MAX_CELLS = 2000, 20_000_000, 40_000_000
SAMPLE_LINES, WRAPPED_LINES = 400, 40
OPEN_CELL = re.compile(r'(^|[\t;|,])"[^"]*$')
SEPARATORS = ("\t", ";", "|", ",", " ")
TEXT = pd.StringDtype("pyarrow")
TOTALS = re.compile(r"(grand )?(totals?|sum|mean|average|median|min|max)\b", re.IGNORECASE)
UNIT = re.compile(
    r"[(\[].*[)\]]|[mun\N{MICRO SIGN}]?s(ec|econds)?|bytes|[kmg]i?b(/s)?|%|:?-+:?|", re.I
)
FAILED_CELL = re.compile(r"[-+]?inf(inity)?|#[A-Z/0]+[!?]|(\S+ )?\d+[.,]\d+ ?\S*|\d+ ?\S*", re.I)


class Layout(NamedTuple):
    separator: str
    names: list[str]
    skipped: int  # lines above the first row of data


def find_layout(text: str) -> Layout:
    lines = {
        number: line
        for number, line in _first_lines(text)
        if line.strip('\t;|," \n') and not re.match(r'"?sep=|```', line, re.IGNORECASE)
    }
    if not lines:
        raise CounterdError("the file is empty; give a table with a header row")
    for separator in SEPARATORS:
        rows = {number: _split(line, separator) for number, line in lines.items()}
        body = [row for n, row in rows.items() if not lines[n].startswith("# ")] or [[]]
        later = body[len(body) // 2 :]
        width = Counter(map(len, later)).most_common(1)[0][0]
        if width > MAX_COLUMNS:
            raise CounterdError(f"more than {MAX_COLUMNS} columns; give one measurement a row")
        if width > 1 and (header := _find_header(rows, later, separator)):
            below = next((number for number in rows if number > header), header)
            units = _is_units(rows[below])
            return Layout(separator, rows[header], below if units else header)
    return _single_column({number: line.strip('" \t;\n') for number, line in lines.items()})


def _first_lines(text: str) -> Iterator[tuple[int, str]]:
    """A row with line breaks inside its quotes comes as one line, under its last number."""
    lines, start = list(islice(io.StringIO(text[: 2**22]), SAMPLE_LINES)), 0
    while start < len(lines):
        quotes = accumulate(line.count('"') for line in lines[start : start + WRAPPED_LINES])
        end = start + next((n for n, count in enumerate(quotes, 1) if count % 2 == 0), 1)
        if not OPEN_CELL.search(lines[start]):  # as in 5", which starts no quotation
            end = start + 1
        yield end, " ".join(line.rstrip("\n") for line in lines[start:end])
        start = end


def _split(line: str, separator: str) -> list[str]:
    line = re.sub(r"^#\s+", "", line.strip(" \n"))
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _is_units(cells: list[str]) -> bool:
    return all(UNIT.fullmatch(cell) for cell in cells)


def _find_header(rows: dict[int, list[str]], later: list[list[str]], separator: str) -> int | None:
    """The last full row of words above the first full row with a number."""
    filled = Counter(sum(map(bool, row)) for row in later).most_common(1)[0][0]
    starts_with_number = all(NUMBER.fullmatch(row[0]) for row in later[len(later) // 2 :] if row)
    headers: list[int] = []
    for number, row in rows.items():
        cells = [cell for cell in row if cell]
        if any(NUMBER.fullmatch(cell) for cell in cells):
            is_note = starts_with_number and row[0][:1].isalpha()  # such as `Runs,4`
            if headers and not is_note:
                # A title split at its comma is no header for one column of decimal commas.
                rest = [other for line, other in rows.items() if line > headers[-1]]
                if len(rest[0]) == 1 and separator in ", ":
                    return None
                return headers[-1]
        elif headers and (_is_units(cells) or any(map(FAILED_CELL.fullmatch, cells))):
            continue
        elif len(cells) + (not row[0]) >= filled and not set(map(str.lower, cells)) & set(MISSING):
            headers.append(number)
    if headers or separator == " ":
        return headers[0] if headers and separator != " " else None
    # Rows wider than their header: reading them names the line.
    return next((n for n, row in list(rows.items())[:1] if _is_short_header(row, rows)), None)


def _is_short_header(row: list[str], rows: dict[int, list[str]]) -> bool:
    words = not any(NUMBER.fullmatch(cell) for cell in row)
    return words and sum(map(bool, row)) > 1 and min(map(len, rows.values())) > 1


def _single_column(lines: dict[int, str]) -> Layout:
    first = next((n for n, line in lines.items() if NUMBER.fullmatch(line.rstrip(","))), None)
    above = [n for n in lines if first is None or n < first]
    if first is None:
        if any(re.search(r"\d[\t;|, ]", line) for line in lines.values()):
            raise CounterdError("found no header row; name each column in the first line")
        return Layout("\0", [lines[above[0]]], above[0])
    # A spoilt first value must not pass for the header.
    while above and (
        lines[above[-1]].lower() in MISSING or FAILED_CELL.fullmatch(lines[above[-1]])
    ):
        first = above.pop()
    if above:
        header = above[-2] if len(above) > 1 and _is_units([lines[above[-1]]]) else above[-1]
        return Layout("\0", [lines[header].lstrip("# ")], above[-1])
    if all(re.fullmatch(r"\d+[, ]\d+", line) for line in lines.values()):
        raise CounterdError(
            f"line {first}: {lines[first]!r} may be one number or two; add a header row"
        )
    return Layout("\0", ["value"], first - 1)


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
    if len(cells) > 1 and NUMBER.fullmatch(cells[0].iloc[0]):
        while TOTALS.match(cells[0].iloc[-1]):
            cells = cells.iloc[:-1]
    elif len(cells) > 1 and cells[0].iloc[-1].lower() in ("total", "totals", "grand total"):
        cells = cells if cells[0].iloc[:-1].eq(cells[0].iloc[-1]).any() else cells.iloc[:-1]
    if cells.empty:
        raise CounterdError("no rows under the header; add the measurements")
    cells = cells[[i for i, name in enumerate(layout.names) if name or (cells[i] != "").any()]]
    names = [
        " ".join(layout.names[int(i)].split()) or f"column_{int(i) + 1}" for i in cells.columns
    ]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise CounterdError(
            f"line {layout.skipped}: two columns are named {twice[0]!r}; rename one"
        )
    return pd.DataFrame(cells.set_axis(names, axis=1))


def _too_wide(line: int, width: int) -> CounterdError:
    return CounterdError(
        f"line {line} has more cells than the header's {width}; "
        "put quotes round a value that holds the separator, or name the extra column"
    )
