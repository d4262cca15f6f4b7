"""Sharing out one reading over the ticks that it covers, so that each tick has its row."""

from array import array
from collections.abc import Mapping, Sequence
from itertools import accumulate, compress
from operator import sub
from typing import NamedTuple

from counterd.store.series import series_of
from counterd.store.writer import JobWriter


class Weights:
    """How an amount is divided among ticks. With no weight at all, it is divided evenly."""

    def __init__(self, weights: Sequence[float]) -> None:
        sums = list(accumulate(weights if any(weights) else [1] * len(weights)))
        self._shares = [each / sums[-1] for each in sums]

    def divide(self, amount: int) -> "array[int]":
        """The parts add up to the amount."""
        sums = [int(amount * share) for share in self._shares]
        return array("q", map(sub, sums, [0, *sums]))


def append_spread(
    writer: JobWriter, table: str, row: NamedTuple, count: int, amounts: Mapping[str, Weights]
) -> None:
    """Append rows for the `count` ticks up to `row`'s, which is its first field.

    The columns in `amounts` are divided. The others are levels, and are repeated.
    """
    is_known = [value is not None for value in row]
    names, values = tuple(compress(row._fields, is_known)), array("q", compress(row, is_known))
    rows, width = values * count, len(names)
    rows[::width] = array("q", range(values[0] + 1 - count, values[0] + 1))
    for place, name in enumerate(names):
        if values[place] and name in amounts:
            rows[place::width] = amounts[name].divide(values[place])
    writer.waiting(series_of(table, names)).extend(rows)
