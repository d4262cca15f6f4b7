"""Plain terminal text. Users' text cannot move the cursor or change colours."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence

from counterd.base.escapes import terminal_safe

MISSING = "-"


def printable(value: object) -> str:
    if value is None or value != value:
        return MISSING
    return terminal_safe(f"{value:.4g}" if isinstance(value, float) else str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns; those that hold only numbers are aligned right."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    columns = []
    for column in zip(*lines, strict=True):
        numeric = all(cell.lstrip("+-<")[:1].isdigit() or cell == MISSING for cell in column[1:])
        width = max(map(len, column))
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in column])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def fields(pairs: Iterable[tuple[str, str | Sequence[str]]]) -> str:
    """Headings on the left, each with one wrapped line or several. Empty ones are left out."""
    entries = [(key, [text] if isinstance(text, str) else text) for key, text in pairs if text]
    margin = max((len(key) for key, _ in entries), default=0) + 2
    width = max(shutil.get_terminal_size((120, 24)).columns, margin + 40)
    return "\n".join(
        textwrap.fill(
            printable(line),
            width,
            initial_indent=printable("" if index else key).ljust(margin),
            subsequent_indent=" " * (margin + 2),
            break_on_hyphens=False,
            break_long_words=False,
        )
        for key, lines in entries
        for index, line in enumerate(lines)
    )


def first_few(names: Sequence[str], most: int) -> str:
    """As in `a, b and 3 more`."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
