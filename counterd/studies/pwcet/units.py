"""The unit of a column of times."""

import re

import pandas as pd

from counterd.base.errors import CounterdError

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6, "ns": 1e-9}
_WORDS = {"milli": "m", "micro": "u", "nano": "n"}
_AT_END = re.compile(
    r"(?:^|[\W_])(?:(cycles)|(milli|micro|nano|[mun\N{MICRO SIGN}]?)s(?:ec(?:ond)?s?)?)\W*$"
)


def unit_of(column: str) -> str:
    """The unit that a name such as `time_us` or `Time (ms)` ends in, or else nothing."""
    found = _AT_END.search(column.lower())
    return (found[1] or f"{_WORDS.get(found[2], found[2])}s") if found else ""


def seconds_per_unit(table: pd.DataFrame, unit: str | None) -> float | None:
    """For a table of one column. None if neither `unit` nor the column tells."""
    if unit is None:
        is_durations = table.dtypes.iloc[0].kind == "m"
        return 1.0 if is_durations else _SECONDS.get(unit_of(str(table.columns[0])))
    if unit not in _SECONDS:
        raise CounterdError(f"the unit is {unit!r}; give s, ms, us or ns")
    return _SECONDS[unit]
