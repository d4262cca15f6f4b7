import os
import pty
import sys
from contextlib import suppress
from xml.etree import ElementTree

import matplotlib as mpl
import pytest

from counterd.base.errors import CounterdError
from counterd.base.file_kinds import PLOT_KINDS
from counterd.base.outputs import check_output
from counterd.cli.progress import progress
from counterd.report import plots
from counterd.report.page import Page, save_figure

MARKUP = '<script>alert("x")</script>'
NOT_MATHS = r"cost $\nosuch{$ 作业"


def svg_texts(drawing):
    root = ElementTree.fromstring(plots.render(drawing, "svg"))
    return [node.text for node in root.iter("{http://www.w3.org/2000/svg}text")]


def test_text_stays_text_in_every_block():
    page = Page(MARKUP, MARKUP).heading(MARKUP).summary(MARKUP, MARKUP).text(MARKUP).note(MARKUP)
    page.code(MARKUP).items([MARKUP]).fields([(MARKUP, MARKUP)]).tiles([(MARKUP, MARKUP)])
    html = page.shares({MARKUP: 1.0}).table([MARKUP], [[MARKUP]]).html()
    assert "<script" not in html
    assert html.count("&lt;script&gt;") == 17
    assert "://" not in html


def test_missing_values_are_a_dash_and_numbers_align_right():
    html = Page("t").table(["job", "s"], [["a", 1.23456], ["b", None], ["c", float("nan")]]).html()
    assert '<td>a</td><td class="n">1.235</td>' in html
    assert html.count("\N{EN DASH}") == 2


def test_names_are_not_mathtext_and_log_ticks_are_plain():
    with plots.figure() as (drawing, axes):
        axes.loglog([1, 1000], [2, 5])
    axes.set_title(NOT_MATHS)
    axes.set_xlabel("bell\a")
    assert {NOT_MATHS, "bell", "1000", "3"} <= set(svg_texts(drawing))
    assert mpl.rcParams["text.parse_math"]


def test_heat_map_brackets_estimates_and_leaves_gaps_empty():
    with plots.figure() as (drawing, axes):
        values = [[1.111, float("nan"), 1.333]]
        plots.heat_map(axes, values, ["v"], ["a", "b", "c"], centre=1, estimated=[[0, 0, 1]])
    assert [text.get_text() for text in axes.texts] == ["1.11", "(1.33)"]
    assert "v" in svg_texts(drawing)


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF"), ("a.html", b"<!DOCTYPE")],
)
def test_the_suffix_chooses_the_format(tmp_path, name, start):
    with plots.figure(width=1, height=1) as (drawing, _):
        save_figure(drawing, check_output(tmp_path / name, PLOT_KINDS), lambda: Page(name))
    assert (tmp_path / name).read_bytes().startswith(start)


def test_an_unknown_suffix_is_refused():
    with pytest.raises(CounterdError, match=r"\.png"):
        check_output("plot.docx", PLOT_KINDS)


def test_progress_draws_only_on_a_terminal(capsys, monkeypatch):
    with progress("Working") as update:
        update(1, 2)
    assert capsys.readouterr() == ("", "")

    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("COLUMNS", "100")
        with progress("Working") as update:
            update(1, 2, "[/b]")
    shown = b""
    with suppress(OSError):  # a terminal delivers in pieces, and fails once it is drained
        while piece := os.read(screen, 65536):
            shown += piece
    os.close(screen)
    assert b"[/b]" in shown
