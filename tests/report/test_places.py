"""A real job's lines, waits and stacks in its page, its exports and a notebook."""

import json
import re
import sys
from collections import Counter

import pytest

import counterd
from tests.report.browsing import visit
from tests.report.stories import write

PROGRAM = """\
import time
def work():
    while time.process_time() < 0.7: sum(range(99_999))  # <b>hot</b>
work()
time.sleep(0.7)
pass
pass
pass
PASSWORD = "far from any hot line"
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("places")
    (folder / "a;<i>.py").write_text(PROGRAM)
    counterd.record([sys.executable, folder / "a;<i>.py"], folder / "job.db", sample_rate=500)
    return folder / "job.db"


def test_the_page_has_lines_waits_and_a_flame_graph_and_source_only_if_asked(
    job, browser, cli, tmp_path
):
    cli("report", job, "-o", "plain.html")
    assert "process_time() " not in (tmp_path / "plain.html").read_text()
    cli("report", job, "--source")
    tab, complaints = visit(browser, tmp_path / "job.html")
    assert complaints == []
    assert {"Your lines", "Waits", "Flame graph"} < set(tab.locator("h2").all_inner_texts())
    hot = tab.locator(".source .hot td:last-child").all_text_contents()
    assert {PROGRAM.splitlines()[2], "time.sleep(0.7)"} <= set(hot)
    assert "PASSWORD" not in tab.content()
    assert {"work a;<i>.py:3", "[waiting: sleep]"} < set(
        tab.locator(".boxes button").all_text_contents()
    )


def test_a_page_is_as_private_as_its_source(job, tmp_path):
    job.chmod(0o644)
    modes = []
    for mode in (0o644, 0o600):
        job.with_name("a;<i>.py").chmod(mode)
        page = job.with_name("page.html")
        page.write_text("")
        page.chmod(0o644)
        counterd.write_report(job, page, source=True)
        modes.append(page.stat().st_mode & 0o777)
    assert modes == [0o644, 0o600]


def test_both_exports_hold_the_verdicts_time_by_line(job, cli, tmp_path):
    for name in ("job.folded", "job.speedscope.json") * 2:
        assert "stacks to" in cli("export", job, "-o", name).stderr
    folded = (tmp_path / "job.folded").read_text()
    assert folded == cli("export", job, "--format", "folded").stdout
    from_folded, from_speedscope = Counter(), Counter()
    for line in folded.splitlines():
        stack, microseconds = re.fullmatch(r"(.+) (\d+)", line).groups()
        from_folded.update(dict.fromkeys(stack.split(";"), int(microseconds) / 1e6))
    document = json.loads((tmp_path / "job.speedscope.json").read_text())
    frames, (profile,) = document["shared"]["frames"], document["profiles"]
    for stack, seconds in zip(profile["samples"], profile["weights"], strict=True):
        from_speedscope.update(dict.fromkeys((frames[n]["name"] for n in stack), seconds))
    verdict = counterd.classify(job)
    own_s = verdict.elapsed_s * (1 - verdict.time.cpu_wait)
    (line,) = (line for line in verdict.lines if line.line == 3)
    assert from_folded["work (a:<i>.py:3)"] == pytest.approx(line.share * own_s, rel=0.1)
    assert from_speedscope["work (a;<i>.py:3)"] == pytest.approx(
        from_folded["work (a:<i>.py:3)"], abs=0.001
    )
    assert {"name": "work (a;<i>.py:3)", "file": line.file, "line": 3} in frames
    assert cli("export", "job.speedscope.json", "--format", "folded").stdout == folded
    read_back = counterd.classify(tmp_path / "job.speedscope.json").lines
    assert {each[:3]: each.share for each in read_back}[line[:3]] == pytest.approx(line.share, 0.1)
    assert f",3,work,{line.share}," in cli("export", job, "--table", "lines").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["old.db", "-o", "a.folded"], "none of these jobs has stacks"),
        (["{job}", "-o", "a.folded", "--table", "phases"], "leave out --table"),
        (["{job}", "-o", "notes.txt", "--format", "folded"], "is not a file of folded stacks"),
        (["{job}", "-o", "own.json", "--format", "speedscope"], "is not a speedscope file"),
    ],
)
def test_an_export_of_stacks_refuses_in_one_line_and_loses_nothing(
    job, cli, tmp_path, arguments, words
):
    write(tmp_path / "old.db")
    kept = {"notes.txt": "see page 3\n", "own.json": '{"a": 1}'}
    for name, text in kept.items():
        (tmp_path / name).write_text(text)
    (said,) = cli(
        "export", *(each.format(job=job) for each in arguments), status=1
    ).stderr.splitlines()
    assert words in said
    assert {
        path.name: path.read_text() for path in tmp_path.iterdir() if path.suffix != ".db"
    } == kept


def test_a_verdict_shows_itself_in_a_notebook_and_when_printed(job, browser, tmp_path):
    verdict = counterd.classify(job)
    (tmp_path / "cell.html").write_text(verdict._repr_html_())
    tab, complaints = visit(browser, tmp_path / "cell.html")
    assert (complaints, tab.locator("i, script, style").count()) == ([], 0)
    for text in (tab.inner_text("body"), str(verdict)):
        assert re.search(r"Where\s+a;<i>.py:[35]", text)
