"""Measured slowdowns, from a user's table."""

import os
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from counterd.base.errors import CounterdError
from counterd.classifiers.interference.factors import Floats, Measured
from counterd.collectors.formats.headers import column_key
from counterd.inputs.tables.columns import find_column, locate, names, numbers
from counterd.inputs.tables.files import read_table

Table = str | os.PathLike[str] | pd.DataFrame

_RATIOS = (0.05, 1000.0)
_NO = ("false", "no", "0")


def as_table(source: Table) -> pd.DataFrame:
    return source if isinstance(source, pd.DataFrame) else read_table(source)


def first_column(table: pd.DataFrame, wanted: Iterable[str]) -> str | None:
    """The table's spelling of the first of these columns that it has."""
    own = {column_key(name): name for name in table.columns}
    return next((own[key] for key in map(column_key, wanted) if key in own), None)


def names_in(table: pd.DataFrame, column: str) -> list[str]:
    cells = table[find_column(table, column)]
    if (empty := cells.isna().to_numpy()).any():
        place = locate(table, np.argmax(empty))
        raise CounterdError(f"{place}: {column} is empty; name the job or remove the row")
    return names(table, find_column(table, column))


def read_pairs(source: Table, column: str | None = None) -> pd.DataFrame:
    """The rows that hold a measurement, as victim, corunner, log_slowdown and its variance."""
    table = as_table(source)
    if flag := first_column(table, ["measured"]):  # `measure` writes its predictions too
        table = table[~table[flag].astype(str).str.lower().isin(_NO)]
    column = column or _slowdown_column(table)
    table = table[~np.isnan(numbers(table, column, missing=True))]
    slowdown = numbers(table, column)
    if (wrong := (slowdown < _RATIOS[0]) | (slowdown > _RATIOS[1])).any():
        row = int(np.argmax(wrong))
        raise CounterdError(
            f"{locate(table, row)}: a slowdown of {slowdown[row]:g} cannot be right; "
            "give time together divided by time alone, so that 1.0 means none"
        )
    if (machine := first_column(table, ["machine"])) and table[machine].nunique() > 1:
        raise CounterdError(
            f"the pairs come from {table[machine].nunique()} machines, and slowdowns do not "
            "carry over between machines; keep the rows of one"
        )
    pairs = {name: names_in(table, name) for name in ("victim", "corunner")}
    return pd.DataFrame({**pairs, "log_slowdown": np.log(slowdown), "variance": _variance(table)})


def numbered(pairs: pd.DataFrame, number: Callable[[str], int]) -> Measured:
    """The pairs by their jobs' numbers. Repeated measurements of a pair are averaged."""
    jobs = pd.concat([pairs["victim"], pairs["corunner"]]).unique()
    numbers_of = {name: number(name) for name in jobs}
    keys = [pairs[role].map(numbers_of) for role in ("victim", "corunner")]
    groups = pairs[["log_slowdown", "variance"]].groupby(keys)
    means, counts = groups.mean(), groups.size()
    variance = np.fmax(means["variance"], groups["log_slowdown"].var()) / counts
    victim, corunner = (means.index.get_level_values(level).to_numpy(np.intp) for level in (0, 1))
    slowdown = np.exp(means["log_slowdown"].to_numpy(float))
    return Measured(victim, corunner, slowdown, np.sqrt(np.asarray(variance, dtype=float)))


def measured(rows: Sequence[tuple[int, int, float, float]]) -> Measured:
    victim, corunner, slowdown, error = np.array(rows, dtype=float).reshape(-1, 4).T
    return Measured(victim.astype(np.intp), corunner.astype(np.intp), slowdown, error)


def _slowdown_column(table: pd.DataFrame) -> str:
    alike = [name for name in table.columns if column_key(name).startswith("slowdown")]
    return alike[0] if len(alike) == 1 else "slowdown"


def _variance(table: pd.DataFrame) -> Floats:
    if not (first_column(table, ["low"]) and first_column(table, ["high"])):
        return np.zeros(len(table))
    low, high = (numbers(table, name, missing=True) for name in ("low", "high"))
    ratio = np.divide(high, low, out=np.ones(len(table)), where=(low > 0) & (high > low))
    variance: Floats = (np.log(ratio) / (2 * ndtri(0.95))) ** 2
    return variance
