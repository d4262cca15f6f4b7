"""Find the table within a file: its separator, its header, and the rows that hold data."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

from counterd.base.errors import CounterdError
from counterd.collectors.formats.headers import SEPARATORS, split
from counterd.collectors.formats.numerals import MISSING, QUANTITY

MAX_COLUMNS = 2000
SAMPLE_LINES, WRAPPED_LINES = 400, 40
OPEN_CELL = re.compile(r'(^|[\t;|,])"[^"]*$')
UNIT = re.compile(
    r"[(\[].*[)\]]|[mun\N{MICRO SIGN}]?s(ec|econds)?|bytes|[kmg]i?b(/s)?|%|:?-+:?|", re.I
)
FAILED_CELL = re.compile(
    r"[-+]?inf(inity)?|#[A-Z/0]+[!?]|(\S+ )?\d+([.,]\d+|\d{4}) ?\S*|\d+ ?\S*", re.I
)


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
    # Spaces also part the words of a cell, so they count only where nothing else does.
    for separators in (SEPARATORS, " "):
        if found := [each for separator in separators if (each := _tried(lines, separator))]:
            return max(found, key=lambda each: each[0])[1]
    return _single_column({number: line.strip('" \t;\n') for number, line in lines.items()})


def _tried(lines: dict[int, str], separator: str) -> tuple[tuple[bool, int], Layout] | None:
    """With how well it fits: a header as wide as the rows, and many cells that are numbers."""
    rows = {number: _split(line, separator) for number, line in lines.items()}
    body = [row for n, row in rows.items() if not lines[n].startswith("# ")] or [[]]
    later = body[len(body) // 2 :]
    width = Counter(map(len, later)).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise CounterdError(f"more than {MAX_COLUMNS} columns; give one measurement a row")
    if width <= 1 or not (header := _find_header(rows, later, separator)):
        return None
    below = next((number for number in rows if number > header), header)
    splits_first_line = len(next(iter(rows.values()))) > 1
    numbers = sum(bool(QUANTITY.fullmatch(cell)) for row in later[:20] for cell in row)
    fit = len(rows[header]) >= width - 1, 2 * numbers + splits_first_line
    return fit, Layout(separator, rows[header], below if _is_units(rows[below]) else header)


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
    return split(re.sub(r"^#\s+", "", line.strip(" \n")), separator, strict=False)


def _is_units(cells: list[str]) -> bool:
    return all(UNIT.fullmatch(cell) for cell in cells)


def _find_header(rows: dict[int, list[str]], later: list[list[str]], separator: str) -> int | None:
    """The last full row of words above the first full row with a number."""
    filled = Counter(sum(map(bool, row)) for row in later).most_common(1)[0][0]
    starts_with_number = all(QUANTITY.fullmatch(row[0]) for row in later[len(later) // 2 :] if row)
    headers: list[int] = []
    for number, row in rows.items():
        cells = [cell for cell in row if cell]
        if any(QUANTITY.fullmatch(cell) for cell in cells):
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
    words = not any(QUANTITY.fullmatch(cell) for cell in row)
    return words and sum(map(bool, row)) > 1 and min(map(len, rows.values())) > 1


def _single_column(lines: dict[int, str]) -> Layout:
    first = next((n for n, line in lines.items() if QUANTITY.fullmatch(line.rstrip(","))), None)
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
