"""Every option of every command that names an output."""

import csv
import errno
import os
import resource
import shlex
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import counterd
from counterd.base import atomic
from counterd.cli.main import main
from counterd.store.files import JobFile
from counterd.studies.runner.journal import read_results
from tests.report.stories import tell

# A command, its option, and the suffix of a file that it writes. They read job.db or table.csv.
FROM_FILES = [
    ("report job.db", "--output", ".html"),
    ("report job.db --fleet", "--output", ".html"),
    ("export job.db", "--output", ".csv"),
    ("export job.db", "--output", ".json"),
    ("export job.db", "--output", ".parquet"),
    ("cluster job.db", "--output", ".svg"),
    ("model table.csv --y time --x n", "--plot", ".pdf"),
    ("pwcet table.csv --column time", "--plot", ".png"),
    ("explore --replay table.csv --budget 3", "--csv", ".csv"),
    ("explore --replay table.csv --budget 3", "--plot", ".html"),
    ("interference predict job.db", "--output", ".csv"),
    ("interference predict job.db", "--output", ".html"),
]
# These run programs, and must refuse before they do.
FROM_RUNS = [
    ("run --force {} -- touch ran", "--output", ".db"),
    ("import job.db {}", "--output", ".db"),
    ("explore --param n=1..9 {} -- touch ran{{n}}", "--output", ".db"),
    ("pwcet {} -- touch ran", "--output", ".db"),
    ("tune {} -- touch ran", "--output", ".db"),
    ("npb run ep --class S {}", "--output", ".db"),
    ("dwarfs run dense --size tiny {}", "--output", ".db"),
    ("dwarfs run dense --size tiny {}", "--plot", ".png"),
    ("interference measure 'touch ran' {}", "--output", ".csv"),
    ("interference measure 'touch ran' {}", "--state", ".db"),
    ("study job.db {}", "--output", ".html"),
    ("study job.db {}", "--state", ".db"),
]
EVERY_OUTPUT = [(f"{command} {{}}", *rest) for command, *rest in FROM_FILES] + FROM_RUNS
INPUT_OPTIONS = {
    "--replay",
    "--predict",
    "--pairs",
    "--queue",
    "--bin-dir",
    "--config",
    "--state-dir",
}
DAEMON_OPTIONS = {"--save"}  # tests/service has the daemon that it needs
SERVICE_COMMANDS = {"daemon", "setup", "hook"}  # their paths are folders of the installation


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with JobFile.create(tmp_path / "job.db") as store:
        tell(store, rates={"cycles": 3e9, "instructions": 6e9})
    n = np.arange(60) % 12 + 1
    times = n * np.random.default_rng(0).lognormal(0, 0.05, 60)
    pd.DataFrame({"n": n, "time": times}).to_csv("table.csv", index=False)
    Path("table.csv").chmod(0o600)
    usual = os.umask(0o022)
    yield
    os.umask(usual)


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def fail_for_lack_of_room(fd):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def path_options(command, words=()):
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in set(command.list_commands(context)) - SERVICE_COMMANDS:
            yield from path_options(command.get_command(context, name), (*words, name))
    for option in command.params:
        if isinstance(option, click.Option) and isinstance(option.type, click.Path):
            yield " ".join(words), max(option.opts, key=len)


def test_these_tests_know_every_option_that_names_a_file():
    missing = [
        (command, option)
        for command, option in path_options(main)
        if option not in INPUT_OPTIONS | DAEMON_OPTIONS
        and not any(line.startswith(command) and own == option for line, own, _ in EVERY_OUTPUT)
    ]
    assert not missing


@pytest.mark.parametrize(("line", "option", "suffix"), EVERY_OUTPUT)
def test_a_file_of_another_kind_is_never_replaced(cli, line, option, suffix):
    Path(f"out{suffix}").write_bytes(b"\0somebody's data")
    before = snapshot()
    done = cli(*shlex.split(line.format(f"{option} out{suffix}")), status=None)
    assert done.returncode and f"out{suffix}" in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert snapshot() == before


@pytest.mark.parametrize(("line", "option", "suffix"), FROM_FILES)
def test_an_output_spares_its_input_is_private_and_is_whole_or_absent(
    monkeypatch, line, option, suffix
):
    output, command = Path(f"out{suffix}"), f"{line} {option} out{suffix}"
    output.symlink_to("job.db" if "job.db" in line else "table.csv")
    before = snapshot()
    assert "is an input" in run(command, status=1)
    assert snapshot() == before

    output.unlink()
    run(command)
    assert output.stat().st_mode & 0o777 == 0o600
    run(command)  # over its own output

    before = snapshot()
    # With delayed allocation, and on NFS, a full disk shows only when the file is flushed.
    monkeypatch.setattr(
        atomic, "os", SimpleNamespace(**vars(os) | {"fsync": fail_for_lack_of_room})
    )
    assert "No space left" in run(command, status=1)
    assert snapshot() == before


@pytest.mark.parametrize("line", ["report job.db -o out.html", "export job.db -o out.parquet"])
def test_a_write_that_the_kernel_cuts_short_leaves_the_earlier_file(cli, line):
    cli(*line.split())
    before = snapshot()
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000))
    assert "cannot write out" in cli(*line.split(), status=1, preexec_fn=limit).stderr
    assert snapshot() == before


@pytest.mark.parametrize(
    "line",
    [
        "interference predict solo.csv -o solo.csv",
        "interference predict runs -o runs/a.csv",
        "interference measure 'cat solo.csv' -o solo.csv",
        "export runs -o runs/a.csv",
        "explore --param n=1..9 --csv solo.csv -- echo {n} solo.csv",
        "explore --param name=solo,other --csv solo.csv -- cat {name}.csv",
        "pwcet -o job.db -- cat job.db",
        "run --force -o solo.csv -- cat solo.csv",
        "run --force -o job.db -- cat job.db",
    ],
)
def test_an_input_of_the_same_kind_is_never_replaced(cli, line):
    Path("solo.csv").write_text("job,bandwidth\na,1\nb,9\n")
    Path("runs").mkdir()
    Path("runs/a.csv").write_text("1000,,cycles,500,100.00,,\n2000,,instructions,500,100.00,,\n")
    before = snapshot()
    done = cli(*shlex.split(line), status=None)
    assert done.returncode and "is an input" in done.stderr
    assert snapshot() == before


@pytest.mark.parametrize("name", ["jobs.csv", "jobs.json"])
def test_an_export_into_the_folder_of_its_jobs_can_be_repeated(name):
    Path("jobs").mkdir()
    shutil.copy("job.db", "jobs")
    assert [counterd.export("jobs", f"jobs/{name}") for _ in range(2)] == [1, 1]


def test_a_prediction_into_the_folder_of_its_jobs_can_be_repeated():
    Path("jobs").mkdir()
    shutil.copy("job.db", "jobs")
    assert len({run("interference predict jobs -o jobs/pairs.csv") for _ in range(2)}) == 1


@pytest.mark.parametrize("line", ["report job.db --fleet", "classify job.db", "reference list"])
def test_a_user_without_a_home_keeps_nothing(monkeypatch, line):
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 2_000_000_123)
    before = snapshot()
    run(line)
    assert snapshot() == before


def test_pages_from_python_are_private_too():
    counterd.write_report("job.db", "job.html")
    counterd.write_fleet_report(counterd.fleet("job.db"), "fleet.html")
    assert {Path(name).stat().st_mode & 0o777 for name in ("job.html", "fleet.html")} == {0o600}


@pytest.mark.parametrize(
    "line",
    [
        "interference predict names.csv -o out.csv",
        "explore --replay names.csv --csv out.csv",
        "export names.csv -o out.csv",
    ],
)
def test_no_table_holds_a_formula(line):
    Path("names.csv").write_text('job,cycles\n"b;=1+1",1\n"=2+2",2\nc,3\n')
    run(line)
    text = Path("out.csv").read_text()
    assert "1+1" in text
    for separator in ",;":
        rows = csv.reader(text.splitlines(), delimiter=separator)
        assert not any(cell.startswith("=") for row in rows for cell in row)


@pytest.mark.parametrize(
    "line",
    [
        "model odd.csv --y missing --x n",
        "model odd.csv --x n",
        "model odd.csv --y time --x n --by 'a\x1b]0;b\x07'",
        "pwcet odd.csv --column missing",
        "pwcet odd.csv --column time",
        "explore --replay odd.csv --budget 9",
        "explore --replay odd.csv --response missing",
        "interference predict --pairs odd.csv",
    ],
)
def test_no_escape_in_a_table_reaches_the_terminal(cli, line):
    table = pd.read_csv("table.csv")
    table.insert(0, "a\x1b]0;b\x07", ["x\x1b]0;c\x07", "y"] * 30)
    table.to_csv("odd.csv", index=False)
    done = cli(*shlex.split(line), status=None)
    assert not set("\x1b\x07") & set(done.stdout + done.stderr)


@pytest.mark.parametrize(
    "line",
    [
        "explore --param n=1..3 --response output -o runs.db",
        "explore --param n=1..3 --no-record -o runs.db",
        "pwcet --runs 20 -o runs.db",
    ],
)
def test_a_study_keeps_nothing_of_what_its_jobs_print(cli, line):
    Path("talk.sh").write_text("echo hush-hush 7; echo hush-hush >&2")
    cli(*line.split(), "--", "sh", "talk.sh")
    assert read_results("runs.db")
    assert b"hush" not in Path("runs.db").read_bytes()


def test_of_a_failed_run_only_the_last_line_of_stderr_is_kept(cli):
    Path("fail.sh").write_text("echo hush-hush; echo hush-hush >&2; echo no input >&2; exit 3")
    for _ in range(2):  # the second time, the failure is read from the file
        done = cli("pwcet", "-o", "runs.db", "--", "sh", "fail.sh", status=1)
        assert "exit status 3: no input" in done.stderr
    assert b"hush" not in Path("runs.db").read_bytes()
