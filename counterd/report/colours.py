"""One colour for each label and each use of time, the same in every page and plot."""

from collections.abc import Iterable
from itertools import cycle

from counterd.classifiers.core.labels import LABELS

INK = "#1d2733"
MUTED = "#5f6b7a"
RULE = "#dde2e8"

# After Okabe and Ito's palette, which readers with colour blindness can tell apart.
SERIES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a51a3", "#7f7f7f")

FIXED: dict[str, str] = {
    **{label: row.colour for label, row in LABELS.items()},
    "running": "#0072b2",
    "cpu_wait": "#c0392b",
    "waiting for a CPU": "#c0392b",
    "neighbour": "#c0392b",
    "disk": "#009e73",
    "input and output": "#009e73",
    "asleep": "#c9ced6",
}


def colours(names: Iterable[str]) -> list[str]:
    """The fixed colour of each name that has one; the others take the series colours in turn."""
    spare = cycle(SERIES)
    return [FIXED.get(name) or next(spare) for name in names]
