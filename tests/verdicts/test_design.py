"""What keeps the analysis easy to extend: one table of labels, steps, and no prose in the rules."""

import ast
import json
import os
import re
import shutil
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path
from typing import Any, get_args, get_type_hints

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import counterd
from counterd.classifiers.core.labels import LABELS, Family, Label
from counterd.classifiers.core.traits import TRAITS
from counterd.report.traits import TRAIT_WORDS
from counterd.verdict.judgement import Judgement
from tests.report.stories import ASLEEP, write

PACKAGE = Path(counterd.__file__).parent
ANALYSIS = ("classifiers", "verdict")
TABLE = "classifiers/core/labels.py"


def nodes(*folders):
    """Each node of the syntax of these packages' modules, with its file. Docstrings are left out."""
    for folder in folders:
        for path in sorted((PACKAGE / folder).rglob("*.py")):
            found = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {node.value for node in found if isinstance(node, ast.Expr)}
            name = str(path.relative_to(PACKAGE))
            yield from ((name, node) for node in found if node not in docstrings)


def constants(parts, kind):
    return [p.value for p in parts if isinstance(p, ast.Constant) and isinstance(p.value, kind)]


def test_every_label_has_a_whole_row():
    assert list(LABELS) == list(get_args(Label))
    for label, row in LABELS.items():
        assert row.headline and re.fullmatch("#[0-9a-f]{6}", row.colour)
        if row.family is not Family.GPU:
            assert row.measure_next, label
        if row.family not in (Family.GPU, Family.UNCLEAR):
            assert all(0 <= share <= 1 for share in row.sharing), label
    assert len({row.colour for row in LABELS.values()}) == len(LABELS)


def test_only_the_table_and_the_rules_list_labels():
    # The traits are no labels, though four are named alike.
    allowed = {TABLE, "report/traits.py"}
    allowed |= {f"classifiers/core/{name}.py" for name in ("limits", "traits")}
    lists = set()
    for name, node in nodes(".", "classifiers", "collectors"):
        items = getattr(node, "elts", None) or getattr(node, "keys", ())
        if len(LABELS.keys() & constants(items, str)) >= 3:
            lists.add(name)
    assert lists == allowed


def test_every_trait_has_words():
    assert TRAIT_WORDS.keys() == TRAITS.keys()


def test_the_rules_and_the_judgement_hold_no_sentences():
    wordy = {
        name
        for name, node in nodes(*ANALYSIS)
        if any(len(text.split()) > 4 for text in constants([node], str))
    }
    assert wordy == {TABLE}


def test_no_rule_compares_with_a_bare_number():
    bare = []
    for name, node in nodes(*ANALYSIS):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            terms = [t for s in sides if isinstance(s, ast.BinOp) for t in (s.left, s.right)]
            if set(constants([*sides, *terms], int | float)) - {0, 1}:
                bare.append(f"{name}:{node.lineno}")
    assert bare == []


def types_within(kind, seen):
    if isinstance(kind, type) and kind not in seen:
        seen.add(kind)
        for hint in get_type_hints(kind).values():
            types_within(hint, seen)
    for part in get_args(kind):
        types_within(part, seen)
    return seen


@pytest.mark.parametrize("kind", [counterd.Verdict, Judgement])
def test_every_part_has_a_type(kind):
    found = types_within(kind, set())
    assert {"Episode", "KernelSummary", "Member"} <= {each.__name__ for each in found}
    assert not found & {Any, object, dict, list, tuple}


@pytest.fixture
def fork(tmp_path, cli):
    """A copy of the package to change, and a way to run its commands on a job that sleeps."""
    copy = tmp_path / "fork/counterd"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    write(tmp_path / "jobs/job.db", ticks=[ASLEEP] * 10)
    environment = {**os.environ, "PYTHONPATH": str(copy.parent)}

    def edit(name, old, new):
        text = (copy / name).read_text()
        assert old in text
        (copy / name).write_text(text.replace(old, new, 1))

    return copy, edit, lambda *arguments, **options: cli(*arguments, env=environment, **options)


def test_a_new_label_needs_its_row_and_its_rule(fork, tmp_path):
    _, edit, run = fork
    row = """"dormant": LabelRow(
        Family.OUTSIDE_OWN_CODE, "#123456", "Dormant", "an alarm", seen_in_time="is lost"
    ),"""
    edit(TABLE, "Label = Literal[", 'Label = Literal["dormant",')
    edit(TABLE, "LabelRow] = {", "LabelRow] = {" + row)
    edit("classifiers/core/limits.py", '"idle": "idle"', '"idle": "dormant"')
    text = run("classify", "-v", "jobs").stdout
    for words in ("Dormant (confident).", "100% of its own time is lost", "an alarm"):
        assert words in text
    run("report", "jobs", "-o", "page.html")
    assert "#123456" in (tmp_path / "page.html").read_text()


def test_a_new_source_needs_one_step(fork):
    copy, _, run = fork
    (copy / "verdict/steps/cooling.py").write_text("""
from dataclasses import replace
from counterd.verdict.step import Stage, Step

def add_ticks(measured, judgement):
    return replace(judgement, metrics={**judgement.metrics, "ipc": len(measured.job.tick_ends)})

STEP = Step(Stage.MEASURE, add_ticks)
""")
    (job,) = json.loads(run("classify", "--json", "jobs").stdout)["jobs"]
    assert job["metrics"]["ipc"] == job["profile"]["ipc"] == 10


@pytest.mark.parametrize(
    ("name", "line", "command"),
    [
        ("verdict/host.py", "info, time = job.info, whole.time", "classify"),
        ("verdict/detail.py", "events = JobEvents(job)", "report"),
    ],
)
def test_a_slip_of_ours_is_not_called_damage(fork, name, line, command):
    _, edit, run = fork
    edit(name, line, "{}['slip']")
    done = run(command, "jobs", status=None)
    assert done.returncode and "KeyError" in done.stderr and "internal error" in done.stderr.lower()
    assert "damaged" not in done.stderr


def test_every_import_is_a_declared_dependency():
    """The tests' own packages must not hide that a plain install lacks one."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "dev"]
    declared = {Requirement(line).name for line in chain(project["dependencies"], *extras)}
    imported = set()
    for _, node in nodes(".", "classifiers", "collectors", "npb"):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [n.name for n in node.names]
            )
            imported |= {name.partition(".")[0] for name in names}
    owners = packages_distributions()
    installed = imported & owners.keys() - {"counterd", "distributed"}  # dask's extra brings it
    assert [m for m in installed if declared.isdisjoint(map(canonicalize_name, owners[m]))] == []
