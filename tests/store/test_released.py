"""Files that released versions wrote. They are never rewritten, and must always open whole."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

import counterd
from counterd.base.plain import plain
from counterd.inputs.importing.jobs import ImportedJobs
from counterd.store import calibrations
from counterd.store.layout import job_tables
from counterd.store.reader import read_jobs
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.journal import read_results
from counterd.studies.runner.runs import Run
from tests.store.conftest import FORMAT_1
from tests.store.raw import contents, execute, trimmed

EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
CLOSED = [name for name in EXPECTED["jobs"] if name.endswith(".db")]


def assert_holds(found, expected):
    """Today's version may say more than the released one."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    elif isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_holds(one, other)
    else:
        assert found == (pytest.approx(expected, 1e-4) if isinstance(expected, float) else expected)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", EXPECTED["jobs"])
def test_a_file_gives_the_measures_that_its_version_gave_and_stays_unchanged(released, name):
    before = snapshot(released)
    verdicts = [verdict.to_dict() for verdict in counterd.classify_all(released / name)]
    assert_holds(verdicts, EXPECTED["jobs"][name])
    assert snapshot(released) == before


@pytest.mark.parametrize("name", CLOSED)
def test_every_row_is_read_and_outlasts_an_addition(released, name):
    stored = contents(path := released / name)
    for job in read_jobs(path):
        job.check()
        for table in job_tables():
            assert list(map(trimmed, job.table(table))) == stored[job.info.uuid].get(table, [])
    (added,) = counterd.import_files(released / "two-phases.db", path)
    assert added.added
    assert_holds(contents(path), stored)
    assert read_jobs(path)[-1].info.name == "two-phases"


def test_a_job_of_two_phases_keeps_its_verdict():
    verdict = counterd.load(FORMAT_1 / "two-phases.db").verdict
    assert (verdict.name, verdict.label, verdict.exit_code) == ("two-phases", "memory-latency", 0)
    assert (verdict.counts["page-faults"], verdict.counts["cycles"]) == (65733, None)
    assert verdict.cpu_seconds == pytest.approx(2.127829)
    assert [spot.function for spot in verdict.hotspots[:2]] == ["chase", "horner"]


def test_what_was_imported_before_an_upgrade_is_not_added_again(released, monkeypatch):
    start = ImportedJobs.__init__

    def start_where_it_was(jobs, path, store):  # a job's identity includes its file's path
        start(jobs, Path("/tmp/site/files", path.name), store)

    monkeypatch.setattr(ImportedJobs, "__init__", start_where_it_was)
    sources = [released / "counts.txt", released / "intervals.txt"]
    jobs = counterd.import_files(sources, released / "import.db")
    assert [job.added for job in jobs] == [False, False]


def test_explore_resumes_without_running_anything_again(cli, released):
    study = EXPECTED["studies"]["explore.db"]
    result = json.loads(cli(*study["arguments"]).stdout)
    assert (result["resumed"], len(read_jobs(released / "explore.db"))) == (4, 4)
    assert_holds(result["best"], study["result"]["best"])


def test_interference_repeats_no_run(cli, released):
    """Other caches call for stressors of other sizes, so some runs may be new."""
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("the study ran on CPUs 0 and 1")
    study, path = EXPECTED["studies"]["interference.db"], released / "interference.db"
    host = f'"host": "{os.uname().nodename}"'
    execute(path, """UPDATE facts SET value = replace(value, '"host": "vm"', ?)""", host)
    result = json.loads(cli(*study["arguments"]).stdout)
    assert_holds(result["pairs"], study["result"]["pairs"])
    runs = [result.run for result in read_results(path)]
    kinds = [(run.name, *run.params.get("beside", ())[-2:], run.repeat) for run in runs]
    assert len(kinds) == len(set(kinds))


def test_the_runs_of_pwcet_give_the_same_times(cli, released):
    found = json.loads(cli("pwcet", "pwcet.db", "--json").stdout)
    expected = EXPECTED["studies"]["pwcet.db"]["result"]
    assert_holds(found, {key: expected[key] for key in ("runs", "median", "largest")})


@pytest.mark.parametrize("name", EXPECTED["studies"])
def test_a_journal_takes_more_runs(released, name):
    earlier = read_results(released / name)
    assert len(earlier) == len(execute(released / name, "SELECT 1 FROM jobs"))
    with Experiment(released / name) as experiment:
        assert experiment.find(earlier[0].run) == earlier[0]
        experiment.run(Run(["sleep", "9"], "later", record=False, timeout_s=0.01))
    assert read_results(released / name)[:-1] == earlier
    assert read_jobs(released / name)[-1].info.ended == "timeout"


@pytest.fixture
def home(released, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(released / "home"))
    return released / "home/counterd"


def test_a_calibration_is_read_whole_from_its_file_and_from_a_job(home, released):
    expected = {key: value for key, value in EXPECTED["calibration"].items() if key != "file"}
    assert calibrations.load(expected["model"]) == expected
    assert read_jobs(released / "run.db")[0].fact(calibrations.CALIBRATION) == expected


def test_a_reference_is_recognised_and_takes_more_runs(cli, home, released):
    before = json.loads((home / "references/spin.json").read_text())["references"]
    assert counterd.classify(released / "run.db").to_dict()["resembles"][0]["name"] == "spin"
    cli("reference", "add", "spin", "two-phases.db")
    first, second = json.loads((home / "references/spin.json").read_text())["references"]
    assert (first["variant"], second["title"]) == (before[0]["variant"], "a shell's loop")


def test_the_history_is_handed_to_a_new_run_and_grows(cli, home, released):
    old = max((json.loads(file.read_text()) for file in home.glob("history/*")), key=len)
    shutil.rmtree(home / "history")
    run = "run", "--force", "-o", "new.db", "--", "sleep", "0.4"
    cli(*run)  # to learn the command's key, which depends on the machine and the folder
    (file,) = home.glob("history/*")
    (entry,) = json.loads(file.read_text())
    file.write_text(json.dumps([each | {"key": entry["key"], "at": time.time()} for each in old]))
    cli(*run)
    handed = counterd.load(released / "new.db").facts["earlier_runs"]
    assert_holds(plain(handed), [each["run"] for each in old])
    assert len(json.loads(file.read_text())) == len(old) + 1 == 3
