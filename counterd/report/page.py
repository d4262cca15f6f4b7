"""The one HTML frame: a self-contained page, built block by block, whose text stays text."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from importlib import resources
from numbers import Integral, Real
from typing import TYPE_CHECKING, NamedTuple, Self

import jinja2

from counterd.base.file_kinds import PAGE
from counterd.base.outputs import Output
from counterd.report.colours import colours

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MISSING = "\N{EN DASH}"
_QUANTITY = re.compile(r"[-+~<>]?\s*\d")


class Tag(NamedTuple):
    """A cell: a label, after a dot of its colour."""

    text: str


class Bar(NamedTuple):
    """A cell: a figure beside a bar as long as `share`, in the colour of `label`."""

    text: str
    share: float
    label: str = ""


class Pick(NamedTuple):
    """A cell: a click shows the entries of the page's browser that have `value` under `filter`."""

    text: str
    filter: str
    value: str


class Prose(NamedTuple):
    """A cell: sentences, with `commands`."""

    text: str


class Entry(NamedTuple):
    """A row of a browser."""

    values: Sequence[str | float | None]  # to sort by
    texts: Sequence[str | None]
    keys: Mapping[str, Sequence[str]]  # for each filter
    details: Mapping[str, Sequence[str]]  # sentences, by heading


class _Cell(NamedTuple):
    text: str
    colour: str | None = None
    share: float | None = None
    pick: Pick | None = None
    parts: Sequence[str] = ()


class Page:
    """A report in the making. Each method adds one block and returns the page."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title = title
        self.subtitle = subtitle
        self._blocks: list[dict[str, object]] = []
        self._scripts: set[str] = set()  # by their names in templates/

    def heading(self, text: str) -> Self:
        return self._add("heading", text=text)

    def summary(self, text: str, label: str | None = None) -> Self:
        """The answer, set large, in the colour of `label`."""
        return self._add("summary", parts=_prose(text), colour=colours([label or ""])[0])

    def text(self, text: str) -> Self:
        return self._add("text", text=text)

    def note(self, text: str) -> Self:
        """A caveat that the reader should not miss."""
        return self._add("note", text=text)

    def aside(self, text: str) -> Self:
        """Small print: how to read the block above."""
        return self._add("aside", parts=_prose(text))

    def folded(self, inner: Page, *, is_open: bool = False) -> Self:
        """Another page, which opens at a click on its title."""
        self._scripts |= inner._scripts
        titles = {"title": inner.title, "subtitle": inner.subtitle}
        return self._add("folded", **titles, blocks=inner._blocks, is_open=is_open)

    def code(self, text: str) -> Self:
        return self._add("code", text=text)

    def items(self, items: Iterable[str]) -> Self:
        return self._add("list", entries=list(items))

    def fields(self, pairs: Iterable[tuple[str, object]]) -> Self:
        """A value that is a list or a tuple holds sentences, which take a line each."""
        listed = [
            (
                name,
                list(map(_prose, value)) if isinstance(value, list | tuple) else [[_text(value)]],
            )
            for name, value in pairs
        ]
        return self._add("fields", pairs=[(name, lines) for name, lines in listed if lines])

    def tiles(self, pairs: Iterable[tuple[str, object]]) -> Self:
        """A row of headline figures."""
        return self._add("tiles", pairs=[(name, _text(value)) for name, value in pairs])

    def shares(self, parts: Mapping[str, float | None]) -> Self:
        """One stacked bar. Parts that are missing or zero are left out."""
        shown = {name: share for name, share in parts.items() if share and share > 0}
        return self._add("shares", parts=list(zip(shown.items(), colours(shown), strict=True)))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Self:
        """Columns of quantities align right; None and NaN show as a dash."""
        cells = [[_cell(value) for value in row] for row in rows]
        numeric = [
            all(row[column].text == MISSING or _QUANTITY.match(row[column].text) for row in cells)
            for column in range(len(header))
        ]
        return self._add("table", header=header, rows=cells, numeric=numeric)

    def figure(self, figure: Figure, caption: str = "", *, alt: str = "Plot") -> Self:
        from counterd.report.plots import render

        # As an image, not inline: a browser runs nothing that is inside an image.
        image = base64.b64encode(render(figure, "svg")).decode()
        return self._add("figure", image=image, caption=_prose(caption), alt=caption or alt)

    def flame_graph(self, graph: Mapping[str, object]) -> Self:
        """`graph` is from `flame_graph.flame_graph`."""
        self._scripts.add("flame_graph.js")
        return self._add("flame", graph=graph)

    def browser(
        self, columns: Mapping[str, bool], filters: Sequence[str], entries: Iterable[Entry]
    ) -> Self:
        """A table to search, filter and open; `columns` says which hold numbers. One a page.

        With it, every table of the page can be sorted.
        """
        self._scripts.add("browse.js")
        rows = [
            entry._asdict()
            | {
                "texts": list(map(_text, entry.texts)),
                "details": [(k, list(map(_prose, v))) for k, v in entry.details.items() if v],
            }
            for entry in entries
        ]
        data = {"columns": list(columns), "entries": rows}
        return self._add("browser", columns=columns, filters=filters, data=data)

    def source(self, title: str, lines: Mapping[int, str], marks: Mapping[int, Bar]) -> Self:
        """Numbered lines of a file, some with a bar."""
        rows = [
            (number, text, _cell(marks.get(number, "")), place and number - 1 not in lines)
            for place, (number, text) in enumerate(lines.items())
        ]
        return self._add("source", title=title, rows=rows)

    def html(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("counterd.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        folder = resources.files("counterd.report") / "templates"
        scripts = [(folder / name).read_text("utf-8") for name in sorted(self._scripts)]
        # The browser runs only the scripts whose hashes the page lists.
        hashes = [base64.b64encode(sha256(text.encode()).digest()).decode() for text in scripts]
        return environment.get_template("page.html").render(
            title=self.title,
            subtitle=self.subtitle,
            blocks=self._blocks,
            scripts=scripts,
            hashes=hashes,
        )

    def save(self, output: Output) -> None:
        output.write(self.html().encode(errors="replace"))

    def _add(self, kind: str, **content: object) -> Self:
        self._blocks.append({"kind": kind, **content})
        return self


def save_figure(figure: Figure, output: Output, page: Callable[[], Page]) -> None:
    """Write a picture in the format that the suffix names or, for `.html`, the page around it."""
    from counterd.report.plots import render

    if output.kind is PAGE:
        page().save(output)
    else:
        output.write(render(figure, output.path.suffix.lower().removeprefix(".")))


def _prose(sentence: str) -> list[str]:
    """Text and `commands` in turn."""
    return re.split(r"`([^`]+)`", sentence)


def _cell(value: object) -> _Cell:
    if isinstance(value, Prose):
        return _Cell(value.text, parts=_prose(value.text))
    if isinstance(value, Pick):
        return _Cell(value.text, pick=value)
    if isinstance(value, Tag):
        return _Cell(value.text, colours([value.text])[0])
    if isinstance(value, Bar):
        return _Cell(value.text, colours([value.label])[0], min(max(value.share, 0.0), 1.0))
    return _Cell(_text(value))


def _text(value: object) -> str:
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Real) and not isinstance(value, Integral):
        if math.isnan(value):
            return MISSING
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e12 else f"{value:.4g}"
    return str(value)
