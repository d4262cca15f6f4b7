"""A line's cells, and the header that a reader knows by the names of its columns."""

import csv
import re

SEPARATORS = ("\t", ";", "|", ",")


def column_key(name: object) -> str:
    """What is left of a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def split(line: str, separator: str, *, strict: bool = True) -> list[str]:
    """A line's cells; none if it is no row. Programs print between a tool's rows."""
    try:
        cells = next(csv.reader([line], delimiter=separator, strict=strict, skipinitialspace=True))
    except (csv.Error, StopIteration):
        return []
    return [cell.strip() for cell in cells]


def header(line: str, *wanted: str) -> tuple[list[str], str] | None:
    """The cells and the separator of a line that has all the wanted columns, in any letter case."""
    if wanted[0] in line.lower():
        for separator in SEPARATORS:
            cells = split(line, separator)
            if {cell.lower() for cell in cells}.issuperset(wanted):
                return cells, separator
    return None
