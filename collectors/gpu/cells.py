"""Rows, numbers and units as ncu and nvprof print them, and as spreadsheets save them again."""

import csv
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import repeat

from counterd.collectors.gpu.records import Dimensions

_ENOUGH_VOTES = 99
_BEYOND_ANY_COUNT = 1e60  # below it, products of values stay finite
_SEPARATORS = ",;\t|"
_SPACING = str.maketrans("", "", " '\N{RIGHT SINGLE QUOTATION MARK}\xa0\u202f\u2009")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{2,3}(?:\1\d{2,3})*(?<=\d{3})")
_LAST_MARK = re.compile(r"[+-]?[\d.,]*([.,])\d+(?:[eE][+-]?\d+)?")
_VALUE_WITH_UNIT = re.compile(r"(.*\d)\s*([A-Za-z%/]*)")
_LEVEL = re.compile(r"[A-Za-z]+ \((\d+)\)")
_NANOSECONDS = {"ns": 1.0, "us": 1e3, "\N{MICRO SIGN}s": 1e3, "ms": 1e6, "s": 1e9}
_PREFIXED = re.compile(r"([kmgt]?)(byte|b|hz)")


def split(line: str, separator: str) -> list[str]:
    """A line's cells; none if it is no row. Programs print between a profiler's rows."""
    try:
        cells = next(csv.reader([line], delimiter=separator, strict=True, skipinitialspace=True))
    except (csv.Error, StopIteration):
        return []
    return [cell.strip() for cell in cells]


def header(line: str, *wanted: str) -> tuple[list[str], str] | None:
    """The cells and the separator of a line that has all the wanted columns, in any letter case."""
    if wanted[0] in line.lower():
        for separator in _SEPARATORS:
            cells = split(line, separator)
            if {cell.lower() for cell in cells}.issuperset(wanted):
                return cells, separator
    return None


def decimal_mark(cells: Iterable[str], default: str | None = None) -> str | None:
    """The mark that a file's numbers use, by the vote of the first that leave no doubt.

    ncu follows the locale, so 628.032 may be 628032. It prints two or six decimals, never three:
    where no number settles it, there is no decimal mark and both signs only group digits.
    """
    votes: list[str] = []
    for cell in cells:
        if len(votes) == _ENOUGH_VOTES:
            break
        text = cell.translate(_SPACING)
        if not _GROUPED.fullmatch(text):
            if last := _LAST_MARK.fullmatch(text):
                votes.append(last[1])
        elif text.count(",") > 1 or text.count(".") > 1:
            votes.append("." if "," in text else ",")
    return max(".,", key=votes.count) if votes else default


def number(cell: str, mark: str | None) -> float | None:
    """None for text, and for the tools' many spellings of "no value"."""
    text = cell.translate(_SPACING)
    whole, found, fraction = text.partition(mark) if mark else (text, "", "")
    if _GROUPED.fullmatch(whole):
        whole = whole.replace(",", "").replace(".", "")
    try:
        value = float(f"{whole}.{fraction}" if found else whole)
    except ValueError:
        return None
    return value if abs(value) < _BEYOND_ANY_COUNT else None


def value_and_unit(cell: str) -> tuple[str, str]:
    """Take apart nvprof's `3.64GB/s` and `Low (1)`."""
    if level := _LEVEL.fullmatch(cell):
        return level[1], "level"
    glued = _VALUE_WITH_UNIT.fullmatch(cell)
    return (glued[1], glued[2]) if glued else (cell, "")


@lru_cache(maxsize=256)
def base_unit(unit: str) -> tuple[float, str]:
    """A factor and the unit that it leads to: ns, byte or hz. ncu's Kbyte is 1000, KB is 1024."""
    top, slash, bottom = unit.lower().replace("second", "s").partition("/")
    if top in _NANOSECONDS:
        return _NANOSECONDS[top], f"ns{slash}{bottom}"
    if prefixed := _PREFIXED.fullmatch(top):
        step, name = (1024, "byte") if prefixed[2] == "b" else (1000, prefixed[2])
        return step ** " kmgt".index(prefixed[1] or " "), f"{name}{slash}{bottom}"
    return 1.0, f"{top}{slash}{bottom}"


def in_base_units(
    cells: Iterable[tuple[str, str, str]], mark: str | None
) -> dict[tuple[str, str], float]:
    """Values by name and unit, from printed names, units and values."""
    return dict(filter(None, map(_in_base_unit, cells, repeat(mark))))


@lru_cache(maxsize=1 << 14)  # most of a launch's hundreds of values are those of earlier ones
def _in_base_unit(
    printed: tuple[str, str, str], mark: str | None
) -> tuple[tuple[str, str], float] | None:
    name, unit, cell = printed
    if (value := number(cell, mark)) is None:
        return None
    factor, base = base_unit(unit)
    return (name, base), value if factor == 1 else round(value * factor, 6)


def dimensions(text: str) -> Dimensions | None:
    found = re.findall(r"\d{1,10}", text)
    return (int(found[0]), int(found[1]), int(found[2])) if len(found) == 3 else None
