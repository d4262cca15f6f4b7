import json
import os
import pty
import stat
import subprocess
import sys

import pytest

from counterd.report.judging import judge
from counterd.store.reader import read_jobs

PERF = "4000000000,,cycles,10,100.00,,\n9000000000,,instructions,10,100.00,,\n"


@pytest.fixture
def perf_file(tmp_path):
    (tmp_path / "perf.csv").write_text(PERF)
    return tmp_path / "perf.csv"


def test_the_stored_job_gets_the_same_verdict(cli, perf_file):
    cli("import", "perf.csv")
    direct, stored = json.loads(cli("classify", "--json", "perf.csv", "perf.db").stdout)["jobs"]
    assert {**direct, "path": None} == {**stored, "path": None}
    assert (direct["metrics"]["ipc"], direct["elapsed_s"]) == (2.25, None)
    assert stat.S_IMODE(perf_file.with_suffix(".db").stat().st_mode) == 0o600


def test_importing_again_adds_only_what_is_new(cli, perf_file, tmp_path):
    cli("import", "perf.csv", "-o", "all.db")
    (tmp_path / "other.csv").write_text(PERF)
    (tmp_path / "notes.txt").write_text("cycles and instructions were counted\n")
    done = cli("import", ".", "-o", "all.db", "--json")
    added = {job["name"]: job["added"] for job in json.loads(done.stdout)["jobs"]}
    assert (added, done.stderr) == ({"other.csv": True, "perf.csv": False}, "")
    assert len(read_jobs(tmp_path / "all.db")) == 2


def test_an_output_that_is_no_plain_file_is_never_replaced(cli, perf_file, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    command = [sys.executable, "-m", "counterd", "import", perf_file, "-o", tmp_path / "pipe"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "not a plain file" in done.stderr
    assert (tmp_path / "pipe").is_fifo()


def test_imports_at_the_same_time_lose_no_job(tmp_path):
    command = [sys.executable, "-m", "counterd", "import", "-o", "all.db"]
    for number in range(5):
        (tmp_path / f"{number}.csv").write_text(PERF)
    started = [subprocess.Popen([*command, f"{n}.csv"], cwd=tmp_path) for n in range(5)]
    assert [process.wait() for process in started] == [0] * 5
    assert len(read_jobs(tmp_path / "all.db")) == 5


@pytest.mark.parametrize("stamp", ["2026-01-02T10:00:00.1234567Z", "[2026-01-02 10:00:00]"])
def test_a_logs_time_stamps_are_no_counts(cli, tmp_path, stamp):
    lines = ["Performance counter stats for 'a':", "4,000  cycles", "1.5 seconds time elapsed"]
    (tmp_path / "ci.log").write_text("".join(f"{stamp}  {line}\n" for line in lines))
    (job,) = json.loads(cli("classify", "--json", "ci.log").stdout)["jobs"]
    assert (job["counts"], job["elapsed_s"]) == ({"cycles": 4000}, 1.5)


def test_a_mistake_loses_nothing(cli, perf_file, tmp_path):
    assert "is an input" in cli("import", "perf.csv", "-o", "perf.csv", status=1).stderr
    assert perf_file.read_text() == PERF
    (tmp_path / "notes.txt").write_text("hello\n")
    assert "perf stat" in cli("import", "notes.txt", status=1).stderr
    assert not list(tmp_path.glob("*.db"))


def test_a_pipe(cli):
    done = cli("classify", "--json", "/dev/stdin", input=PERF)
    assert json.loads(done.stdout)["jobs"][0]["counts"]["cycles"] == 4e9


def test_a_terminal_gets_a_progress_bar(cli, perf_file):
    ours, theirs = pty.openpty()
    options = {"stdout": subprocess.PIPE, "stderr": theirs, "env": {**os.environ, "TERM": "xterm"}}
    cli("import", "perf.csv", capture_output=False, **options)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        assert b"Reading" in terminal.read(65536)


def test_a_small_file_loads_neither_pandas_nor_numpy(perf_file):
    code = (
        "import sys, pathlib; from counterd.inputs.jobs import open_file;"
        "open_file(pathlib.Path(sys.argv[1])); print({'numpy', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, perf_file]) == b"set()\n"


@pytest.mark.parametrize(
    "text",
    [
        "Frontend_Bound,53.9,% Slots\nBad_Speculation,13273.4,% Slots\n"
        "Backend_Bound,-13254.6,% Slots\nRetiring,27.3,% Slots\n",
        "1000000000,,cycles,10,100.00\n900000000000,,instructions,10,100.00\n",
        "1000000000,,cycles,10,100.00\n18446744073709551615,,instructions,10,100.00\n",
        "job,cycles,instructions\na,1e9,-5e9\n",
    ],
)
def test_impossible_values_feed_no_label(load, text):
    assert judge(load(text)[0].job).label == "unknown"


@pytest.mark.parametrize(("source", "expected"), [(0o644, 0o664), (0o640, 0o660), (0o600, 0o600)])
def test_the_output_becomes_as_private_as_what_is_added(cli, perf_file, tmp_path, source, expected):
    cli("import", perf_file, "-o", output := tmp_path / "all.db")
    assert output.stat().st_mode & 0o777 == 0o600
    output.chmod(0o664)
    (other := tmp_path / "other.csv").write_bytes(perf_file.read_bytes())
    other.chmod(source)
    cli("import", other, "-o", output)
    assert output.stat().st_mode & 0o777 == expected


def test_an_input_is_not_replaced_under_another_name(cli, perf_file, tmp_path):
    before = perf_file.read_bytes()
    (tmp_path / "link.db").symlink_to(perf_file)
    for source in (perf_file, tmp_path):
        assert "is an input" in cli("import", source, "-o", "link.db", status=1).stderr
    assert perf_file.read_bytes() == before
