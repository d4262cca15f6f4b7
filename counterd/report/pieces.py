"""What the job's page and the fleet's have in common."""

import time
from collections.abc import Sequence

from counterd.base.words import percent, plural
from counterd.report.page import Bar, Page

_MOST_NAMED, _LATEST = 100, 1e11


def add_skipped(page: Page, skipped: Sequence[str]) -> Page:
    if skipped:
        page.heading(f"{plural(len(skipped), 'file')} could not be read")
        page.items(skipped[:_MOST_NAMED])
    return page


def add_table(page: Page, header: list[str], rows: Sequence[Sequence[object]], whole: int) -> Page:
    """Without the columns that hold nothing. `whole` is how many rows there could be."""
    if rows:
        page.table(*filled_columns(header, rows))
    return page.aside(f"And {whole - len(rows):,} more.") if whole > len(rows) else page


def filled_columns(
    header: list[str], rows: Sequence[Sequence[object]]
) -> tuple[list[str], list[list[object]]]:
    kept = [at for at in range(len(header)) if any(row[at] is not None for row in rows)]
    return [header[at] for at in kept], [[row[at] for at in kept] for row in rows]


def share_bar(share: float | None, label: str = "") -> Bar | None:
    return None if share is None else Bar(percent(share), share, label)


def moment(unix_time: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(min(max(unix_time, 0), _LATEST)))


def cut_to(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}\N{HORIZONTAL ELLIPSIS}"
