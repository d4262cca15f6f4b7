"""Which column holds the times, and which rows belong to one configuration."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from counterd.base.errors import CounterdError
from counterd.inputs.jobs import distinct_paths
from counterd.inputs.tables.columns import find_column, group_rows, numbers
from counterd.studies.benchmark_tables import CUT_SHORT
from counterd.studies.measurements import DISTURBED, LAUNCH_TIME, read_measurements
from counterd.studies.pwcet.study import FEWEST_RUNS

MOST_CONFIGURATIONS = 200
_TIME = re.compile(r"time(?!_?stamp)|elapsed|duration|latency|cycles|(\b|_)[mun]?s(ec\w*)?\b", re.I)


def read_series(
    paths: Sequence[Path],
    columns: Sequence[str],
    by: Sequence[str],
    kernel: str | None,
    warn: Callable[[str], None],
) -> dict[str, pd.DataFrame]:
    """For each configuration, by its name: a column of times, and any that mark runs."""
    launches = True if kernel or LAUNCH_TIME in columns else None
    if columns and not launches and "solution_s" not in columns:
        launches = False
    read = functools.partial(read_measurements, launches=launches, cut_short=True)
    tables = {str(path): read(path) for path in distinct_paths(paths)}
    if len(tables) > 1 and all(len(table) == 1 for table in tables.values()):
        tables = {"": read(*paths)}  # each file is one run
    series = {}
    for file, table in tables.items():
        for note in table.attrs.get("notes", ()):
            warn(note)
        if kernel:
            names = table[find_column(table, "kernel")].astype(str)
            table = table[names.str.contains(kernel, case=False, regex=False)]
            if table.empty:
                known = ", ".join(name[:60] for name in names.unique()[:10])
                raise CounterdError(f"{file}: no kernel's name holds {kernel!r}; it has {known}")
        keys = [find_column(table, name) for name in by] or _varying_settings(table)
        if not by and "settings" not in table.attrs:
            for name in table.columns:
                if (
                    table[name].dtype == object
                    and 1 < table[name].nunique() <= len(table) / FEWEST_RUNS
                ):
                    warn(f"all values of {name} count as one series; --by {name} compares them")
        for name, times in _split(table, columns, keys).items():
            series[f"{file} {name}".strip() if len(tables) > 1 else name] = times
    return series


def _split(table: pd.DataFrame, columns: Sequence[str], keys: list[str]) -> dict[str, pd.DataFrame]:
    chosen = [find_column(table, name) for name in columns] or [_time_column(table)]
    groups = list(group_rows(_filled(table, keys), keys).values()) if keys else []
    if len(groups) * len(chosen) > MOST_CONFIGURATIONS:
        raise CounterdError(
            f"{', '.join(keys)} gives {len(groups)} configurations, over the limit of "
            f"{MOST_CONFIGURATIONS}; choose what to compare with --by or --kernel"
        )
    for column in chosen:
        numbers(table, column, missing=True)
    series, marks = {}, [name for name in (CUT_SHORT, DISTURBED) if name in table]
    with_unit = {"time": "time_s"} if table.attrs.get("in_seconds") else {}
    for part in [table.iloc[rows] for rows in groups] or [table]:
        words = [_word(key, part[key].iloc[0]) for key in keys]
        for column in chosen:
            name = " ".join([*words, column] if len(chosen) > 1 else words)
            series[name] = part[[column, *marks]].rename(columns=with_unit)
    return series


def _filled(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return table[keys].astype(object).fillna("-")


def _varying_settings(table: pd.DataFrame) -> list[str]:
    """The settings that differ between rows, less those that the others imply."""
    keys = [key for key in table.attrs.get("settings", ()) if table[key].nunique(dropna=False) > 1]
    distinct = _filled(table, keys).drop_duplicates()
    for key in sorted(keys, key=lambda key: (key not in ("command", "name"), -keys.index(key))):
        rest = [other for other in keys if other != key]
        if rest and len(distinct[rest].drop_duplicates()) == len(distinct):
            keys = rest
    return keys


def _word(key: str, value: object) -> str:
    if isinstance(value, str):
        return f"{key}={value}" if value[:1].isdigit() else value
    return f"{key}={value:.15g}" if value is not None and value == value else f"no {key}"


def _time_column(table: pd.DataFrame) -> str:
    if known := table.attrs.get("time"):
        return str(known)
    own = [name for name in table.columns if name not in (CUT_SHORT, DISTURBED)]
    if len(own) == 1:
        return own[0]
    # Run numbers and timestamps only ever rise.
    varying = [name for name in own if not _rises(table[name])]
    named = [name for name in varying if _TIME.search(name)]
    numeric = [name for name in varying if pd.api.types.is_numeric_dtype(table[name])]
    # A rising column named like a time may be a clock, or times that were sorted.
    doubtful = any(_TIME.search(name) for name in own if name not in varying)
    for names in [named] if doubtful else [named, numeric, varying]:
        if len(names) == 1:
            return names[0]
    raise CounterdError(
        f"cannot tell which column holds the times; give --column one of: {', '.join(own[:40])}"
    )


def _rises(column: "pd.Series[float]") -> bool:
    return pd.api.types.is_numeric_dtype(column) and column.is_monotonic_increasing
