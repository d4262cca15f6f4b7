"""Numbers as people spell them: either decimal mark, and marks between thousands."""

import re

import numpy as np
import pandas as pd

from counterd.base.errors import CounterdError

# fmt: off
MISSING = (
    "", "na", "n/a", "#n/a", "nan", "null", "-", "\N{EN DASH}", "\N{EM DASH}",
    "<not counted>", "<not supported>",  # pasted from perf
)
# fmt: on
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_GROUPING = f"{_SPACES}'\N{RIGHT SINGLE QUOTATION MARK}_"
_PLAIN = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_EITHER = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 and 1.234 are numbers under both conventions


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{thousands}{_GROUPING}][0-9]{{3}})+|[0-9]+)"
    fraction = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return "[-+\N{MINUS SIGN}]?" + fraction + r"(?:[eE][-+]?[0-9]+)?"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
NUMBER = re.compile("|".join(_SPELLINGS.values()))


def convert(cells: pd.DataFrame, separator: str) -> pd.DataFrame:
    """Turn the columns that hold only numbers into numbers. One may settle another's mark."""
    numeric, plain = {}, set()
    for name in cells.columns:
        column = cells[name] = cells[name].mask(cells[name].str.lower().isin(MISSING))
        if column.str.fullmatch(_PLAIN).all():
            plain.add(name)
        if name in plain or column.str.fullmatch(NUMBER.pattern).all():
            numeric[name] = column
    marks = {name: _decimal_mark(name, column) for name, column in numeric.items()}
    agreed = set(marks.values()) - {None}
    for name, column in numeric.items():
        mark = marks[name] or (next(iter(agreed)) if len(agreed) == 1 else None)
        if mark is None and (name not in plain or separator == ";"):
            _refuse_ambiguous(name, column)
        if mark == ",":
            column = column.str.replace(".", "", regex=False).str.replace(",", ".", regex=False)
        if name not in plain:
            column = column.str.replace(f"[,{_GROUPING}]", "", regex=True)
            column = column.str.replace("\N{MINUS SIGN}", "-", regex=False)
        values = column.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
        whole = (np.abs(values) < 2**53).all() and (values % 1 == 0).all()
        cells[name] = values.astype(np.int64) if whole else values
    for name in set(cells.columns) - set(numeric):
        cells[name] = cells[name].astype(object).where(cells[name].notna(), None)
    return cells


def _decimal_mark(name: str, column: "pd.Series[str]") -> str | None:
    """The decimal mark that the column's own values prove, if they prove one."""
    point, comma = (column.str.fullmatch(_SPELLINGS[mark]).fillna(True) for mark in ".,")
    if point.all() or comma.all():
        return None if point.all() and comma.all() else "." if point.all() else ","
    one, other = point.idxmin(), comma.idxmin()
    raise CounterdError(
        f"{name} is {column[~point].iloc[0]!r} on line {one} but {column[~comma].iloc[0]!r} on "
        f"line {other}; use one decimal mark"
    )


def _refuse_ambiguous(name: str, column: "pd.Series[str]") -> None:
    if (unclear := column.str.fullmatch(_EITHER).fillna(False)).any():
        line = unclear.idxmax()
        value = column[unclear].iloc[0]
        raise CounterdError(
            f"line {line}: {name} is {value!r}, where the mark may be decimal or for thousands; "
            f"write {value}0 if it is decimal, or remove the thousands marks"
        )
