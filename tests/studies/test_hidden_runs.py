"""No study hides a run, or passes off an old one as new."""

import itertools
import os
import shutil
import subprocess
import sys
import time
import venv
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from counterd.studies.calibration import suite
from counterd.studies.interference import subjects, trials
from counterd.studies.interference.measurement import measure_interference
from counterd.studies.pwcet import measure
from counterd.studies.runner import builds
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.journal import read_results
from counterd.studies.runner.launch import Launch, execute
from counterd.studies.runner.runs import Result, Run

CPU = [min(os.sched_getaffinity(0))]
KILLED = -9


def build(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def around(seconds, count, command="solver", code=0):
    return [(command, seconds * (1 + run / 200), code) for run in range(count)]


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        (around(1, 4) + around(1, 1, code=1), around(0.01, 5, code=139), "5 runs of B failed"),
        (around(1, 3, code=1), around(1, 3), "every run of A failed"),
        (
            around(1, 3, "b small") + around(100, 3, "b large"),
            around(2, 3, "b small") + around(200, 3, "b large"),
            "b large: elapsed_s rose by 100.0%",
        ),
        (around(1, 3, "b x") + around(9, 3, "b y"), around(1, 3, "b x"), "B has no run of b y"),
        (around(1, 3, "cg") + around(9, 3, "ep"), around(1, 3, "cg"), "B has no run of ep"),
    ],
)
def test_the_gate_fails_unless_b_is_shown_sound(counterd, job_file, a, b, words):
    said = counterd("compare --fail-above 5", job_file("a.db", a), job_file("b.db", b), status=3)
    assert words in said and "B is faster" not in said


def test_a_damaged_file_of_b_fails_the_gate(counterd, job_file, tmp_path):
    job_file("a.db", around(1, 3))
    job_file("b/1.db", around(1, 3))
    counterd("compare a.db b --fail-above 5")
    (tmp_path / "b/2.db").write_bytes(b"SQLite format 3\0" + bytes(200))
    assert "part of B could not be read" in counterd("compare a.db b --fail-above 5", status=3)


def test_the_ends_of_an_interval_are_written_alike(counterd, job_file):
    a, b = [("s", t, 0) for t in (10, 30)], [("s", t, 0) for t in (0.5, 0.7)]
    said = counterd("compare", job_file("a.db", a), job_file("b.db", b))
    low, _, high = said.partition("as long (")[2].partition(")")[0].split()
    assert low.endswith("x") and high.endswith("x")


def test_killed_runs_took_at_least_that_long(counterd, job_file):
    job_file("j.db", around(1, 27) + around(10, 3, code=KILLED) + around(0.1, 1, code=1))
    found = counterd("pwcet j.db -p 1e-2 --json")
    (bound,) = found["bounds"]
    assert (found["runs"], found["cut_short"], bound["upper"]) == (30, 4, None)
    assert bound["at_least"] >= 10 and "3 of 30 runs were cut short" in bound["declined"]
    assert "at least that long" in found["warnings"][0] and "1 run that" in found["warnings"][1]


def test_a_model_counts_killed_runs_where_they_were_slow(counterd, job_file):
    finished = [run for n in (1, 2, 4, 8) for run in around(n, 3, f"s --n {n}")]
    job_file(
        "j.db",
        finished
        + around(160, 3, "s --n 16", KILLED)
        + around(0.1, 1, "s --n 32", 1)
        + around(0.1, 1, "s --help", 2),
    )
    found = counterd("model j.db --x n --at n=16 --json")
    assert found["predictions"][0]["value"] >= 160
    assert "3 runs failed or were killed after longer" in " ".join(found["warnings"])
    assert "1 run that failed or were killed early" in " ".join(found["warnings"])


def test_measuring_counts_a_failure_and_goes_on(counterd):
    found = counterd("pwcet --runs 25 --json -- sh -c", "echo >> log; test $(wc -l < log) != 7")
    assert found["cut_short"] == 1 and found["runs"] >= 24


def test_runs_are_spread_over_time(counterd, monkeypatch):
    pauses = []
    monkeypatch.setattr(measure, "time", SimpleNamespace(sleep=pauses.append))
    monkeypatch.setattr(measure, "random", np.random.default_rng(0))
    counterd("pwcet --runs 50 --spread 1h -- true")
    assert sum(pauses) == pytest.approx(3600, rel=0.2) and len(set(pauses)) == 49


def test_pwcet_measures_a_rebuilt_program_anew(counterd, tmp_path):
    line = "pwcet --runs 20 -o runs.db -- ./prog log"
    for text, calls in (("echo old >> $1", 20), ("echo old >> $1", 20), ("echo new >> $1", 40)):
        build(tmp_path / "prog", text)
        said = counterd(line)
        assert len((tmp_path / "log").read_text().split()) == calls
    assert "has changed since 20 runs" in said and len(read_results("runs.db")) == 40
    assert counterd("pwcet runs.db --json")["runs"] == 20
    assert "20 runs from before the program" in counterd("pwcet runs.db")


def test_explore_measures_a_rebuilt_program_anew(counterd, tmp_path):
    line = "explore --json --param n=1..4 --response output --no-record -- sh -c"
    for factor, resumed in ((1, 0), (10, 0), (10, 4), (1, 4)):
        build(tmp_path / "prog", f"echo $(({factor} * $1))")
        found = counterd(line, "./prog {n}")
        assert (found["best"][0]["value"], found["resumed"]) == (factor, resumed)
    assert len(read_results(found["file"])) == 8


def test_interference_measures_a_rebuilt_neighbour_anew(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subjects, "stressors", lambda: [subjects.of_command("control", "echo")])
    monkeypatch.setattr(subjects, "probe", lambda: subjects.Subject("probe", ("true",), ()))
    options = {"cpus": CPU, "neighbour_cpus": CPU, "most_rounds": 4, "most_pairs": 0}
    counts = []
    for text in ("true", "true", ": new"):
        build(tmp_path / "prog", text)
        found = measure_interference(["./prog"], state="state.db", **options)
        counts.append(len(read_results("state.db")))
    assert counts == [9, 9, 18] and "has changed since 9 runs" in found.prediction.notes[-1]


@pytest.mark.parametrize("program", ["python", "solver"])
def test_a_package_installed_anew_is_a_new_build(tmp_path, program):
    venv.create(tmp_path, symlinks=True)
    (tmp_path / "bin/solver").write_text("import solver")
    (packages,) = tmp_path.glob("lib/python*/site-packages")

    def digest_with(record, time):
        (packages / "solver-1.0.dist-info").mkdir(exist_ok=True)
        (packages / "solver-1.0.dist-info/RECORD").write_text(record)
        os.utime(packages, (time, time))
        return builds.stamp_of(str(tmp_path / "bin" / program)).digest

    first = digest_with("solver.py,sha256=a,9", 1)
    assert digest_with("solver.py,sha256=b,9", 2) != first == digest_with("solver.py,sha256=a,9", 3)


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_a_rebuilt_library_is_a_new_build(tmp_path):
    def compile_c(text, *options):
        subprocess.run(
            ["cc", "-xc", "-", *options], input=text, text=True, cwd=tmp_path, check=True
        )

    compile_c("int f(void) { return 0; }", "-shared", "-olibf.so")
    compile_c(
        "int f(void); int main() { return f(); }", "-oa", "-L.", "-lf", f"-Wl,-rpath,{tmp_path}"
    )
    results = [execute(Run([str(tmp_path / "a")], record=False))]
    assert not builds.outdated(results, builds.stamps_now(results))
    compile_c("int f(void) { return 1; }", "-shared", "-olibf.so")
    assert builds.outdated(results, builds.stamps_now(results)) == results


def test_a_change_during_a_study_is_told(tmp_path):
    with Experiment() as experiment:
        for repeat in range(2):
            build(tmp_path / "prog", f": {'x' * repeat}")
            experiment.run(Run([str(tmp_path / "prog")], repeat=repeat, record=False))
        assert "changed during this study, after 1 run" in experiment.notes()[0]


@pytest.mark.parametrize(("age_s", "kept"), [(-100, 1), (100, 0)])
def test_runs_without_stamps_go_by_the_time_of_the_program(tmp_path, age_s, kept):
    build(tmp_path / "prog", "true")
    with Experiment(tmp_path / "old.db") as experiment:
        experiment.add(Result(Run([str(tmp_path / "prog")]), "ok", 0, time.time() - age_s, 1))
    with Experiment(tmp_path / "old.db") as experiment:
        assert len(experiment.results) == kept


@pytest.fixture
def busy_cpu():
    """Two spinners on the one CPU that this process may now use."""
    allowed = os.sched_getaffinity(0)
    spinner = Run([sys.executable, "-c", "while True: pass"], cpus=CPU, record=False)
    os.sched_setaffinity(0, CPU)
    with Launch(spinner), Launch(spinner):
        yield
    os.sched_setaffinity(0, allowed)


def test_pwcet_marks_runs_that_waited_for_a_cpu(counterd, busy_cpu):
    found = counterd("pwcet --runs 20 --json --", sys.executable, "-S", "-c", "sum(range(10**6))")
    assert found["disturbed"] and "A neighbour slowed" in " ".join(found["warnings"])


def test_a_wait_for_a_cpu_is_seen_behind_a_shell(busy_cpu):
    script = f"{sys.executable} -S -c 'sum(range(3 * 10**7))'; true"
    result = execute(Run(["sh", "-c", script], record=False))
    assert result.cpu_wait_s > result.cpu_use.user_s > 0  # two spinners take twice its share


def test_npb_marks_a_run_that_a_neighbour_slowed(counterd, busy_cpu):
    assert "a neighbour slowed it" in counterd("npb run ep --class S --threads 1 --at-least 1")


def test_the_handshake_round_a_short_region_is_not_the_job(monkeypatch):
    commands = []

    def with_slow_handshake(run):
        commands.append(run.command)
        result = execute(run)
        return replace(result, elapsed_s=result.elapsed_s + 0.05)

    monkeypatch.setattr(suite, "execute", with_slow_handshake)
    monkeypatch.setattr(suite, "_MOST_HANDSHAKE", 0.001)
    monkeypatch.setattr(suite, "_REGION_OVER_HANDSHAKE", 2)
    (run,) = suite.run_npb("ep", "S", threads=1)
    assert run.verified and float(commands[1][-1]) >= 0.1 and np.isfinite(run.mops)


@pytest.mark.parametrize(("disturbed", "slowdown"), [(2, 1), (6, 2)])
def test_rounds_that_other_work_disturbed_are_counted(monkeypatch, disturbed, slowdown):
    calls = itertools.count()

    def with_a_third_party(run):
        is_beside = next(calls) % 2 != run.repeat % 2
        wait_s = 1.0 if is_beside and run.repeat < disturbed else 0.0
        return Result(run, "ok", 0, 0, 1 + wait_s, cpu_wait_s=wait_s)

    monkeypatch.setattr(trials, "execute", with_a_third_party)
    job = subjects.Subject("job", ("true",), ("sleep", "999"))
    with Experiment() as experiment:
        ratio = trials.Bench(experiment, [CPU[0] + 1], CPU, 0.03, 6, None).slowdown(job, job, 0)
    assert (ratio.slowdown, ratio.disturbed) == (pytest.approx(slowdown), disturbed)
    assert not trials.beyond_chance(ratio, 1)
    assert f"in {disturbed} rounds" in trials.disturbance_notes([ratio])[0]
