"""A matrix of slowdowns as a heat map, with its intervals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from counterd.classifiers.interference.factors import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_WITH_WRITTEN_INTERVALS = 8
_TALLEST = 9  # inches


def interval(middle: float, low: float, high: float) -> str:
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def draw_slowdowns(
    names: Sequence[str],
    slowdown: Floats,
    low: Floats,
    high: Floats,
    predicted: NDArray[np.bool_] | None = None,
) -> "Figure":
    """A small map has the intervals in its cells; a large one gets a second map of their widths."""
    from counterd.report import plots

    is_small = len(names) <= _MOST_WITH_WRITTEN_INTERVALS
    height = min(2.5 + 0.4 * len(names), _TALLEST)
    panels = 1 if is_small else 2
    with plots.figure(panels, height=panels * height, squeeze=False) as (drawing, grid):
        axes = grid[0, 0]
        plots.heat_map(
            axes, slowdown, names, names, legend="slowdown", centre=1, estimated=predicted
        )
        axes.set_title("Slowdown, with its 90% interval" if is_small else "Slowdown")
        if is_small:
            for written in axes.texts:
                cell = written.get_position()[::-1]
                written.set_text(f"{written.get_text()}\n{low[cell]:.2f} to {high[cell]:.2f}")
        else:
            plots.heat_map(grid[1, 0], (high - low) / 2, names, names, legend="plus or minus")
            grid[1, 0].set_title("Half the width of its 90% interval")
        for axes in grid.flat:
            axes.set(xlabel="neighbour", ylabel="victim")
    return drawing
