"""The manual against the product."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import get_args

import click
import pytest

import counterd
from counterd.classifiers.core.labels import Label
from counterd.cli.main import main
from counterd.store.layout import job_tables, views
from tests.manual import reference

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for kind, text in found if re.fullmatch(language, kind)]


def parse(words, command=main):
    """Raises for an unknown command or option."""
    context = click.Context(command, **main.context_settings)
    _, rest, _ = command.make_parser(context).parse_args(words)
    if isinstance(command, click.Group) and rest:
        parse(rest[1:], command.resolve_command(context, rest)[1])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_line_parses(page):
    text = "\n".join(blocks(page, "sh|console|text|")).replace("\\\n", " ")
    for line in re.findall(r"^\s*(?:\$ |sudo |srun )?counterd ([a-z].*)", text, re.MULTILINE):
        parse(shlex.split(re.split(r" [|>#] ", line)[0]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_command_has_an_example_and_is_in_the_reference():
    assert [c.command_path for c in reference.contexts() if "Example" not in c.get_help()] == []
    assert reference.PAGE.read_text() == reference.page()


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("python", counterd.__all__),
        ("labels", get_args(Label)),
        ("commands", [field.name for field in fields(counterd.Verdict)]),
        ("file-format", job_tables() + views()),
    ],
)
def test_the_references_are_whole(name, terms):
    text = (DOCS / f"{name}.md").read_text()
    assert [term for term in terms if not re.search(rf"`{term}\b", text)] == []


def test_every_public_name_exists():
    assert all(callable(getattr(counterd, name)) for name in counterd.__all__)


def test_the_readme_names_every_page():
    assert [page.name for page in PAGES[1:] if page.name not in PAGES[0].read_text()] == []


def test_the_shell_completes_commands_and_options():
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        environment = os.environ | words | {"PATH": PATH, "_COUNTERD_COMPLETE": "bash_complete"}
        return subprocess.check_output(["counterd"], env=environment, text=True).split()

    assert complete("counterd cla") == ["plain,classify"]
    assert complete("counterd run --inter") == ["plain,--interval"]
