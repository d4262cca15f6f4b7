"""A data frame as a CSV file in which a spreadsheet runs nothing."""

from functools import lru_cache

import pandas as pd

from counterd.base.escapes import spreadsheet_safe
from counterd.base.outputs import Output

_safe_text = lru_cache(maxsize=1 << 16)(spreadsheet_safe)  # names repeat


def save_csv(table: pd.DataFrame, output: Output) -> None:
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].map(_safe_cell)
    text = safe.rename(columns=_safe_cell).to_csv(index=False)
    output.write(text.encode(errors="backslashreplace"))


def _safe_cell(cell: object) -> object:
    return _safe_text(cell) if isinstance(cell, str) else cell
