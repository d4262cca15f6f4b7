"""The one plot style. It leaves the caller's matplotlib settings alone and needs no display."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogFormatter, LogFormatterSciNotation
from numpy.typing import ArrayLike

from counterd.report.colours import INK, MUTED, RULE, SERIES

_LONGEST_NAME = 28
_MOST_WRITTEN_CELLS = 16
_MOST_NAMED_CELLS = 60
_DARK = 0.5  # a cell's brightness, below which its figure is written in white

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.prop_cycle": f"cycler('color', {list(SERIES)})",
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.formatter.use_mathtext": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "lines.linewidth": 1.7,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "savefig.dpi": 150,
    "svg.fonttype": "none",
    "svg.hashsalt": "counterd",
}


@contextmanager
def figure(
    rows: int = 1, columns: int = 1, *, width: float = 9, height: float = 3.8, **subplots: Any
) -> Iterator[tuple[Figure, Any]]:
    """Yield a figure and its axes, as `Figure.subplots` gives them. Draw inside the block."""
    with mpl.rc_context(_STYLE):
        drawing = Figure(figsize=(width, height), layout="constrained")
        yield drawing, drawing.subplots(rows, columns, **subplots)


def shorten(name: str, width: int = _LONGEST_NAME) -> str:
    """A name that fits beside an axis; both ends stay, since paths differ at the end."""
    if len(name) <= width:
        return name
    return f"{name[: width // 2]}\N{HORIZONTAL ELLIPSIS}{name[-(width // 2 - 1) :]}"


def heat_map(
    axes: Axes,
    values: ArrayLike,
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    legend: str = "",
    centre: float | None = None,
    cell: str = "{:.2f}",
    estimated: ArrayLike | None = None,
) -> None:
    """Draw a matrix. NaN is grey, `centre` is white, and `estimated` cells are in brackets.

    Where the cells are too small for figures, a dot marks those that are not estimated.
    """
    matrix = np.ma.masked_invalid(np.asarray(values, dtype=float))
    palette = mpl.colormaps["YlOrBr" if centre is None else "RdBu_r"].with_extremes(bad=RULE)
    image = axes.imshow(matrix, cmap=palette, aspect="auto", interpolation="nearest")
    if centre is not None and matrix.count():
        reach = max(float(np.abs(matrix - centre).max()), 0.1 * abs(centre)) or 1.0
        image.set_clim(centre - reach, centre + reach)
    scale = axes.figure.colorbar(image, ax=axes, label=legend, shrink=0.85)
    scale.outline.set_visible(False)
    if centre is not None and matrix.count() and matrix.min() < matrix.max():
        scale.ax.set_ylim(min(matrix.min(), centre), max(matrix.max(), centre))
    if len(rows) <= _MOST_NAMED_CELLS:
        axes.set_yticks(range(len(rows)), [shorten(name) for name in rows])
    if len(columns) <= _MOST_NAMED_CELLS:
        names = [shorten(name) for name in columns]
        axes.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=INK)
    brackets = np.broadcast_to(False if estimated is None else estimated, matrix.shape)
    if max(matrix.shape) > _MOST_WRITTEN_CELLS:
        if brackets.any() and max(matrix.shape) <= _MOST_NAMED_CELLS:
            down, across = np.nonzero(np.logical_not(brackets))
            axes.scatter(across, down, s=3, color=INK)
        return
    shades = np.asarray(palette(image.norm(matrix)))
    for row, column in np.argwhere(~np.ma.getmaskarray(matrix)):
        value, (red, green, blue, _) = matrix[row, column], shades[row, column]
        brightness = 0.3 * red + 0.6 * green + 0.1 * blue
        ink = "white" if brightness < _DARK else INK
        text = f"({cell.format(value)})" if brackets[row, column] else cell.format(value)
        axes.text(column, row, text, ha="center", va="center", color=ink, fontsize=8)


def render(drawing: Figure, kind: str) -> bytes:
    """The figure as the bytes of a png, svg or pdf file."""
    buffer = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        for axes in drawing.axes:
            _plain_log_ticks(axes)
        for text in drawing.findobj(Text):
            text.set_parse_math(False)
        drawing.savefig(buffer, format=kind, metadata={"Date": None} if kind == "svg" else None)
    # XML allows no control characters, and a job's name may hold some.
    illegal = bytes(set(range(32)) - set(b"\t\n\r")) if kind == "svg" else b""
    return buffer.getvalue().translate(None, illegal)


class _PlainLog(LogFormatter):
    """Labels the ticks that matplotlib would label, as plain numbers."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def _plain_log_ticks(axes: Axes) -> None:
    # The default labels of a log axis are mathtext, which is off.
    for axis in (axes.xaxis, axes.yaxis):
        if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        if isinstance(axis.get_minor_formatter(), LogFormatterSciNotation):
            axis.set_minor_formatter(_PlainLog())
