"""Calibration and users' references, through the commands."""

import json
import os
import platform
import shutil
import subprocess
import sys

import pytest

from counterd.base.errors import CounterdError
from counterd.collectors import machine
from counterd.npb.problems import KERNELS
from counterd.store import calibrations
from counterd.studies.calibration import calibrate, peaks
from counterd.studies.calibration.suite import official_run

BUSY = "import time\nwhile time.process_time() < 1.0: sum(range(10000))"
UA = r"""#include <stdio.h>
#include <time.h>
volatile double sum;
void laplacian(void) { for (int i = 0; i < 9999999; i++) sum = sum * 0.5 + 1; }
int main(void) {
    while (clock() < CLOCKS_PER_SEC) laplacian();
    puts("UA Benchmark Completed\nClass = A\nTime in seconds = 1\nVerification = SUCCESSFUL");
}"""
COUNTS = "{instructions},,instructions,1000,100.00,,\n1000000000,,cycles,1000,100.00,,\n" \
    "{branches},,branches,1000,100.00,,\n3000000,,branch-misses,1000,100.00,,\n"  # fmt: skip


@pytest.fixture(autouse=True)
def own_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def classify(cli, path, **options):
    return json.loads(cli("classify", "--json", path, **options).stdout)["jobs"][0]


def record_busy(cli, path):
    cli("run", "-q", "-o", path, "--", sys.executable, "-c", BUSY)
    job = classify(cli, path)
    if platform.machine() != "x86_64" or "samples" not in job["profile"]:
        pytest.skip("needs decoded timer samples")
    return job


def test_an_application_is_recognised_once_it_is_added_and_until_it_is_removed(cli):
    record_busy(cli, "first.db")
    before = record_busy(cli, "second.db")
    assert before["recognised"] is None
    distances = [each["distance"] for each in before["resembles"]]
    assert len(distances) == 3 and distances == sorted(distances)
    assert "`counterd calibrate`" in cli("classify", "-v", "second.db").stdout

    assert "1 run" in cli("reference", "add", "../my app", "first.db", "first.db").stdout
    assert "../my app" in cli("reference", "list").stdout
    after = classify(cli, "second.db")
    assert after["recognised"] == after["resembles"][0]["name"] == "../my app"

    cli("reference", "remove", "../my app")
    assert classify(cli, "second.db")["recognised"] is None
    assert "you have no reference" in cli("reference", "remove", "../my app", status=1).stderr


def test_imported_counters_resemble_npb_and_can_be_references(cli, tmp_path):
    for name, (instructions, branches) in {"a": (200, 30), "b": (202, 30), "c": (90, 4)}.items():
        text = COUNTS.format(instructions=instructions * 10**7, branches=branches * 10**7)
        (tmp_path / f"{name}.csv").write_text(text)
    assert classify(cli, "a.csv")["resembles"][0]["name"].startswith("npb/")
    cli("reference", "add", "solver", "a.csv")
    (tmp_path / "data/counterd/references/broken.json").write_text("{")
    assert [classify(cli, f"{name}.csv")["recognised"] for name in "bc"] == ["solver", None]


def test_a_job_that_only_slept_lists_references_but_cannot_be_one(cli):
    cli("run", "-q", "-o", "nap.db", "--", "sleep", "0.2")
    assert {each["closeness"] for each in classify(cli, "nap.db")["resembles"]} == {"far"}
    assert "too few timer samples" in cli("reference", "add", "nap", "nap.db", status=1).stderr


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_jobs_carry_the_calibration_to_another_computer(cli, tmp_path, monkeypatch):
    """The real calibration, cut down to one of our kernels and one short official program."""
    record_busy(cli, "before.db")
    program = tmp_path / "ua.A.x"
    subprocess.run(["cc", "-x", "c", "-", "-o", program], input=UA, text=True, check=True)
    monkeypatch.setattr(calibrate, "KERNELS", {"is": KERNELS["is"]})
    monkeypatch.setattr(calibrate, "_OWN_S", 0.2)
    monkeypatch.setattr(calibrate, "_TWINS", 6)
    monkeypatch.setattr(peaks, "TRIALS", 1)
    monkeypatch.setattr(peaks, "CHASE_STEPS", 20_000)
    assert "not calibrated" in cli("calibrate", "--show", status=1).stderr

    found = calibrate.calibrate(tmp_path)
    assert found == calibrations.load(machine.describe()["model"])
    assert [(each["name"], each["variant"]) for each in found["references"]] == [
        ("npb/is", "numba A"),
        ("npb/ua", "official A"),
    ]
    assert all(0 < cache["size"] <= cache["advertised"] for cache in found["caches"])
    assert found["memory_latency_ns"] > 0
    assert "GFLOP/s" in cli("calibrate", "--show").stdout

    cli("run", "-q", "-o", "after.db", "--", program)
    here = classify(cli, "after.db")
    elsewhere = classify(cli, "after.db", env={**os.environ, "XDG_DATA_HOME": str(tmp_path / "x")})
    assert here["recognised"] == "npb/ua"
    assert elsewhere == here


def test_a_program_that_fails_is_no_reference():
    with pytest.raises(CounterdError, match=r"cg \(official A\) is left out: exit status 1"):
        calibrate.reference_from(official_run(["false"], "cg", "A", 1))


def test_a_wrong_folder_is_refused_before_measuring(cli, tmp_path):
    assert "no program like" in cli("calibrate", "--bin-dir", tmp_path, status=1).stderr


def test_a_name_that_could_never_be_recognised_is_refused(cli, tmp_path):
    (tmp_path / "run.csv").write_text("2000000,,cycles,1,100,,\n1000000,,instructions,1,100,,\n")
    done = cli("reference", "add", "dwarf/mine", "run.csv", status=1)
    assert "never recognised" in done.stderr
