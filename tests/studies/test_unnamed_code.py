"""A change in code that a command loads, but does not name, makes a new build."""

import shlex
import sys
import venv
from pathlib import Path
from types import ModuleType

import pytest

from counterd import Space, explore_space
from counterd.studies.runner import builds
from counterd.studies.runner.runs import Result, Run

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
FILES = {
    "main.py": "import os, lib\nopen('table.csv')  # not 'notes.txt'",
    "lib.py": "import main\ndef solve():\n    from pack import near\n    __import__('late')",
    "pack/__init__.py": "",
    "pack/__main__.py": "from .near import K",
    "pack/near.py": "import helper, far",
    "pack/plugin.py": "K = (",
    "run.sh": "#!/bin/sh\n# see notes.txt\n$(dirname $0)/tools/inner > /dev/null",
    "tools/inner": "#!/bin/sh\n./solver && python main.py",
    "user/bin/tool": "#!/usr/bin/env python\nimport mine",
    f"user/{SITE}/mine-1.dist-info/RECORD": "mine.py,sha256=a,9",
    f"env/{SITE}/paths.pth": "{root}/on_path",
    f"env/{SITE}/hooked-1.dist-info/RECORD": "finder.py,,",
    f"env/{SITE}/finder.py": "MAPPING = {'hooked': '{root}/project/code/hooked'}",
    f"env/{SITE}/hooked-1.dist-info/direct_url.json": (
        '{"dir_info": {"editable": true}, "url": "file://{root}/project"}'
    ),
}
EMPTY = """
    unused.py late.py helper.py table.csv notes.txt solver elsewhere/far.py project/plot.py
    on_path/edited/__init__.py on_path/edited/deep/core.so project/code/hooked/__init__.py"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True, system_site_packages=True)
    for name, text in (FILES | dict.fromkeys(EMPTY.split(), "")).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.replace("{root}", str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "env/bin"), prepend=":")
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))
    for name in ("PYTHONPATH", "PYTHONNOUSERSITE"):
        monkeypatch.delenv(name, raising=False)


def result_of(command):
    builds.stamps_now([])  # as a study does when it opens its file
    run = Run(shlex.split(command))
    return [Result(run, "ok", 0, 0, 1, files=builds.stamps_of(run))]


def is_outdated(results):
    return bool(builds.outdated(results, builds.stamps_now(results)))


def edit(name):
    Path(name).write_text(Path(name).read_text() + "\n# changed")


@pytest.mark.parametrize(
    ("command", "used"),
    [
        ("python main.py", "lib.py pack/plugin.py helper.py late.py table.csv"),
        ("python -m pack", "pack/near.py helper.py"),
        ("python -c 'import lib; lib.solve()'", "lib.py late.py"),
        ("env PYTHONPATH=elsewhere python main.py", "elsewhere/far.py"),
        ("./run.sh", "tools/inner solver main.py helper.py"),
        ("user/bin/tool", "on_path/edited/deep/core.so project/code/hooked/__init__.py"),
    ],
)
def test_only_code_that_the_command_may_load_counts(project, command, used):
    results = result_of(command)
    for name in ("unused.py", "notes.txt", "project/plot.py"):
        edit(name)
    assert not is_outdated(results)
    for name in used.split():
        results = result_of(command)
        edit(name)
        assert is_outdated(results), name


def test_a_package_installed_for_the_user_counts(project):
    results = result_of("user/bin/tool")
    Path(f"user/{SITE}/mine-1.dist-info").rename(f"user/{SITE}/mine-2.dist-info")
    assert is_outdated(results)


def test_the_exported_python_path_counts(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "elsewhere")
    results = result_of("python main.py")
    edit("elsewhere/far.py")
    assert is_outdated(results)
    results = result_of("python main.py")
    monkeypatch.setenv("PYTHONPATH", "tools")
    assert is_outdated(results)


def test_a_large_package_is_read_anew_for_each_study(project):
    for number in range(100):
        Path(f"pack/m{number}.py").touch()
    results = result_of("python -m pack")
    edit("pack/m99.py")
    assert is_outdated(results)


NOTEBOOK = """
import settings
SCALE, calls, log = 1, 0, []
def cost(x):
    return x + 1
def measure(x, offset=0):
    global calls
    calls += 1
    log.append(x)
    return SCALE * cost(x) + offset + settings.K
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [("x + 1", "x + 2"), ("= 1, 0", "= 2, 0"), ("offset=0", "offset=1"), ("K = 0", "K = 10")],
)
def test_a_changed_function_is_measured_anew(tmp_path, monkeypatch, old, new):
    def explore(cells):
        space = Space({"x": "1..2"})
        return explore_space(space, cells["measure"], path=tmp_path / "runs.db")

    monkeypatch.setitem(sys.modules, "settings", settings := ModuleType("settings"))
    settings.K, settings.__file__ = 0, str(tmp_path / "settings.py")
    Path(settings.__file__).write_text("K = 0")
    exec(NOTEBOOK, cells := {"__name__": "notebook"})
    assert [explore(cells).resumed, explore(cells).resumed] == [0, 2]
    Path(settings.__file__).write_text("K = 0".replace(old, new))
    exec(NOTEBOOK.replace(old, new), cells)
    found = explore(cells)
    assert found.resumed == 0 and "has changed since 2 runs" in found.notes[0]


def test_a_stream_that_a_script_names_is_no_input(tmp_path):
    with (tmp_path / "log").open("w") as log:
        (script := tmp_path / "run.sh").write_text(f"echo > /dev/fd/{log.fileno()}")
        results = result_of(str(script))
        edit(log.name)
        assert not is_outdated(results)


def test_a_script_of_any_bytes_can_be_stamped(tmp_path):
    script = tmp_path / "run.sh"
    script.write_bytes(b"#!/bin/sh\n~\xff/a $\xfe/b \0 /" + b"x" * 5000 + bytes(range(256)))
    assert str(script) in result_of(str(script))[0].files
