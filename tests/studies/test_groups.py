"""`study`, and `interference measure` on a job file."""

import os

import numpy as np
import pytest

from counterd import record, run_npb
from counterd.inputs.jobs import open_jobs
from counterd.studies.groups import study
from counterd.studies.interference import subjects
from counterd.studies.interference.heat import draw_slowdowns
from counterd.studies.interference.recorded import group_recorded
from counterd.studies.runner.journal import read_results

CPU = min(os.sched_getaffinity(0))
SIDES = f"--cpus {CPU} --neighbour-cpus {CPU} --rounds 4"
SPIN = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"


@pytest.fixture
def jobs(tmp_path, cli):
    (tmp_path / "jobs").mkdir()
    for name, script in (("spin", SPIN), ("nap", "sleep 0.05")):
        cli(
            "run",
            "-q",
            "--repeat",
            2,
            "--name",
            name,
            "-o",
            f"jobs/{name}.db",
            "--",
            "sh",
            "-c",
            script,
        )


def test_a_folder_of_jobs_ends_in_one_page_and_resumes(counterd, jobs, tmp_path):
    found = counterd(f"study jobs --json {SIDES}")
    assert {name for group in found["groups"] for name in group["measured_by"]} == {"spin", "nap"}
    assert len(found["slowdowns"]) == len(found["groups"]) ** 2 and found["agreement"] is None
    assert all(one["low"] <= one["slowdown"] <= one["high"] for one in found["slowdowns"])
    page, runs = (tmp_path / "study.html").read_text(), len(read_results("study.db"))
    assert all(words in page for words in ("The groups", "NASA", "Side by side"))
    assert counterd(f"study jobs --json {SIDES}") == found and len(read_results("study.db")) == runs


def test_npb_is_recorded_grouped_and_paired(counterd, monkeypatch):
    monkeypatch.setattr(study, "_RECORDINGS", 1)
    monkeypatch.setattr(study, "_RECORDED_S", 0.1)
    monkeypatch.setattr(study, "LEAST_ROUNDS", 2)
    monkeypatch.setattr("counterd.studies.interference.trials.LEAST_ROUNDS", 2)
    monkeypatch.setattr(subjects, "_LEAST_TIMED_S", 0)
    sides = {"cpus": [CPU], "neighbour_cpus": [CPU]}
    found = study.study_groups(kernels=["ep"], size_class="S", most_rounds=2, **sides)
    assert found.groups[0].measured_by == ["npb/ep.S"] and found.groups[0].resembles == "ep"
    assert [one[:2] for one in found.slowdowns] == [(1, 1)]


def test_a_job_that_does_not_run_here_is_named(counterd, job_file):
    record(["sh", "-c", "test ! -e done && sleep 0.1 && touch done"], "once.db")
    said = counterd(f"study once.db {SIDES}")
    assert "does not run in this folder" in said and "No slowdown was measured" in said


@pytest.mark.parametrize("command", ["study", "interference measure"])
def test_at_a_terminal_no_recorded_command_runs_unasked(command, cli, tmp_path):
    record(["sh", "-c", f"echo run >> {tmp_path}/result"], tmp_path / "job.db")
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"\n")
    done = cli(*command.split(), "job.db", *SIDES.split(), stdin=terminal, status=1)
    os.close(keyboard), os.close(terminal)
    assert "may overwrite" in done.stderr and (tmp_path / "result").read_text() == "run\n"


@pytest.mark.skipif(os.getuid(), reason="only root can give a file away")
def test_commands_in_the_files_of_others_are_never_run(counterd, jobs, tmp_path):
    for path in (tmp_path / "jobs").iterdir():
        os.chown(path, 12345, 12345)
    assert "can be run again" in counterd(f"interference measure jobs {SIDES}", status=1)


def test_measure_takes_a_job_file_by_its_groups(counterd, jobs, monkeypatch):
    monkeypatch.setattr(subjects, "stressors", lambda: [subjects.of_command("control", "echo")])
    monkeypatch.setattr(subjects, "probe", lambda: subjects.Subject("probe", ("true",), ()))
    found = counterd(f"interference measure jobs/nap.db --most-pairs 1 --json {SIDES}")
    assert [job["name"] for job in found["jobs"]] == ["nap"]
    (cell,) = found["labels"]
    assert cell["victim"].startswith("group ") and cell["low"] <= cell["slowdown"] <= cell["high"]


def test_runs_of_npb_are_run_again_as_its_kernels(tmp_path):
    run_npb("ep", "S", threads=1, at_least_s=0.05, output=tmp_path / "npb.db")
    (subject,) = group_recorded(open_jobs(tmp_path / "npb.db"), threads=1).runnable(0)
    assert subject.once == subjects.parse("npb/ep.S", 1, "W").once


@pytest.mark.parametrize("count", [2, 20])
def test_a_heat_map_shows_its_intervals(count):
    slowdown = 1 + np.arange(count**2).reshape(count, count) / 10
    drawing = draw_slowdowns(
        list(map(str, range(count))), slowdown, slowdown - 0.05, slowdown + 0.1
    )
    if count == 2:
        assert drawing.axes[0].texts[1].get_text() == "1.10\n1.05 to 1.20"
    else:
        assert "90% interval" in drawing.axes[1].get_title("left")
