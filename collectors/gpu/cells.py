"""Values and their units as ncu and nvprof print them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import repeat

from counterd.collectors.formats.numerals import number
from counterd.collectors.formats.result import known
from counterd.collectors.gpu.records import Dimensions

_VALUE_WITH_UNIT = re.compile(r"(.*\d)\s*([A-Za-z%/]*)")
_LEVEL = re.compile(r"[A-Za-z]+ \((\d+)\)")
_NANOSECONDS = {"ns": 1.0, "us": 1e3, "\N{MICRO SIGN}s": 1e3, "ms": 1e6, "s": 1e9}
_PREFIXED = re.compile(r"([kmgt]?)(byte|b|hz)")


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


def in_base_units(cells: Iterable[tuple[str, str, str]], mark: str) -> dict[tuple[str, str], float]:
    """Values by name and unit, from printed names, units and values."""
    return dict(filter(None, map(_in_base_unit, cells, repeat(mark))))


@lru_cache(maxsize=1 << 14)  # most of a launch's hundreds of values are those of earlier ones
def _in_base_unit(printed: tuple[str, str, str], mark: str) -> tuple[tuple[str, str], float] | None:
    name, unit, cell = printed
    if (value := known(number(cell, mark))) is None:
        return None
    factor, base = base_unit(unit)
    return (name, base), value if factor == 1 else round(value * factor, 6)


def dimensions(text: str) -> Dimensions | None:
    found = re.findall(r"\d{1,10}", text)
    return (int(found[0]), int(found[1]), int(found[2])) if len(found) == 3 else None
