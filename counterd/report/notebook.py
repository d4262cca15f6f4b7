"""A verdict as a piece of HTML for a notebook, whose own styles it leaves alone."""

import linecache
from html import escape

from counterd.base.words import percent
from counterd.report.colours import FIXED
from counterd.report.terminal import title, verdict_fields
from counterd.report.worded import WordedVerdict

_CELL = 'style="text-align: left; vertical-align: top; padding: .15em .6em"'
_MOST_CELL_LINES, _LEAST_SHARE = 4, 0.03


def verdict_html(verdict: WordedVerdict) -> str:
    first, *others = verdict_fields(verdict)
    rows = [
        f"<tr><th {_CELL}>{escape(heading)}</th>"
        f"<td {_CELL}>{'<br>'.join(map(escape, lines))}</td></tr>"
        for heading, text in [first, ("In your cells", _cell_lines(verdict)), *others]
        if text and (lines := [text] if isinstance(text, str) else text)
    ]
    # These classes keep Jupyter from reading the text between two dollar signs as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore"'
        f' style="border-left: 6px solid {FIXED[verdict.label]}; padding-left: .6em">'
        f"<b>{escape(title(verdict))}</b><table>{''.join(rows)}</table></div>"
    )


def _cell_lines(verdict: WordedVerdict) -> list[str]:
    """A cell's file name tells its author nothing. IPython keeps its text here, with no time."""
    found = []
    for line in verdict.lines[:_MOST_CELL_LINES]:
        match linecache.cache.get(line.file or ""):
            case (_, None, list(text), _) if line.line and line.share >= _LEAST_SHARE:
                found += [f"{percent(line.share)}: {t.strip()}" for t in text[line.line - 1 :][:1]]
    return found
