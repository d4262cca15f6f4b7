"""Columns of text as numbers, however people spell them; and names that only look like numbers."""

import re
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from counterd.base.errors import CounterdError
from counterd.base.escapes import without_spreadsheet_escapes
from counterd.collectors.formats import numerals
from counterd.collectors.formats.headers import column_key
from counterd.collectors.formats.numerals import DURATION, MISSING, NUMBER, PLAIN, SPELLINGS

TEXT = pd.StringDtype("pyarrow")

_EITHER = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 and 1.234 are numbers under both conventions
_WHOLE = r"-?(?:0|[1-9][0-9]{0,14})"
_LIKE_AN_ID = r"0[0-9]+|[0-9]+_[0-9]+"
_ENDS_IN_ZERO = r"[0-9]+\.[0-9]*[1-9]0+"  # as the version 3.10 does
_OF_NAMES = re.compile(r"(job|task|step|run)?(id|name)|job|version|victim|corunner")
_MOST_SPELT = 100_000


class Spellings(dict[str, dict[float, str]]):
    """By column, how the file wrote the numbers that would print otherwise."""

    def __deepcopy__(self, memo: object) -> Self:  # pandas copies `attrs` at every step
        return self


def convert(cells: pd.DataFrame, separator: str) -> pd.DataFrame:
    """Turn the columns that hold only numbers into numbers. One may settle another's mark."""
    numeric, spellings = {}, Spellings()
    for name in cells.columns:
        column = without_missing(cells[name])
        is_numeric = column.str.fullmatch(PLAIN).all() or column.str.fullmatch(NUMBER.pattern).all()
        if is_numeric and not _holds_names(name, column):
            numeric[name] = column
    marks = {name: _decimal_mark(name, column) for name, column in numeric.items()}
    agreed = set(marks.values()) - {None}
    pointed = sum(column.str.contains(".", regex=False).any() for column in numeric.values())
    for name in cells.columns:
        if name not in numeric:
            cells[name] = _as_names(cells[name])
            continue
        column = numeric[name]
        mark = marks[name] or (next(iter(agreed)) if len(agreed) == 1 else None)
        may_group = separator == ";" or (separator != "," and pointed == 1 and _is_round(column))
        if mark is None and (may_group or not column.str.fullmatch(PLAIN).all()):
            _refuse_ambiguous(name, column)
        column = _plain(column, mark)
        values = _floats(column)
        if len(column) <= _MOST_SPELT and (ending := column.str.fullmatch(_ENDS_IN_ZERO)).any():
            if _tells_apart_by_zeros(column, values):
                cells[name] = _as_names(cells[name])
                continue
            spellings[column_key(name)] = {float(t): t for t in column[ending].unique()}
        whole = (np.abs(values) < 2**53).all() and (values % 1 == 0).all()
        cells[name] = values.astype(np.int64) if whole else values
    cells.attrs["spellings"] = spellings
    return cells


def without_missing(column: "pd.Series[str]") -> "pd.Series[str]":
    return column.mask(column.str.lower().isin(MISSING))


def quantities(name: str, column: "pd.Series[str]") -> NDArray[np.float64]:
    """Numbers, and durations in seconds. Anything else is NaN."""
    is_number = column.str.fullmatch(NUMBER.pattern).fillna(False)
    spelt = column.where(is_number)
    if (mark := _decimal_mark(name, spelt)) is None and not spelt.str.fullmatch(PLAIN).all():
        _refuse_ambiguous(name, spelt)
    values = np.array(_floats(_plain(spelt, mark)))
    if (timed := column.str.fullmatch(DURATION.pattern).fillna(False).to_numpy(bool)).any():
        codes, distinct = pd.factorize(column[timed])
        values[timed] = np.array(list(map(numerals.seconds, distinct)))[codes]
    return values


def _holds_names(name: str, column: "pd.Series[str]") -> bool:
    if _OF_NAMES.fullmatch(column_key(name)):
        return not column.str.fullmatch(_WHOLE).all()
    return bool(column.str.fullmatch(_LIKE_AN_ID).any())


def _tells_apart_by_zeros(column: "pd.Series[str]", values: NDArray[np.float64]) -> bool:
    """Such as 3.1 and 3.10, in a column whose every value repeats."""
    counts = column.value_counts()
    return bool(counts.min() > 1 and len(counts) > len(np.unique(values[~np.isnan(values)])))


def _as_names(column: "pd.Series[str]") -> pd.Series:
    names = column.astype(object).where(column != "", None)
    if (escaped := column.str.contains("'", regex=False)).any():
        names[escaped] = names[escaped].map(without_spreadsheet_escapes)
    return names


def _plain(column: "pd.Series[str]", mark: str | None) -> "pd.Series[str]":
    if mark != "," and column.str.fullmatch(PLAIN).all():
        return column
    texts = numerals.plain("\n".join(column.fillna("").tolist()), mark or ".").split("\n")
    return pd.Series(texts, column.index, TEXT).where(column.notna())


def _floats(column: "pd.Series[str]") -> NDArray[np.float64]:
    return np.asarray(column.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan), float)


def _is_round(column: "pd.Series[str]") -> bool:
    """Whether its points look like marks for thousands: 1.000 and 2.000, or 500 and 1.250."""
    pointed = column.dropna().str.contains(".", regex=False)
    marked = column.dropna()[pointed]
    return bool(marked.str.endswith("00" if pointed.all() else "0").all())


def _decimal_mark(name: str, column: "pd.Series[str]") -> str | None:
    """The decimal mark that the column's own values prove, if they prove one."""
    point, comma = (column.str.fullmatch(SPELLINGS[mark]).fillna(True) for mark in ".,")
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
