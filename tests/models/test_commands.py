import json
import sys

import numpy as np
import pyperf
import pytest
from click.testing import CliRunner

from counterd.cli.main import main
from counterd.store.files import JobFile
from counterd.store.rows import JobInfo
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.runs import Result, Run

TIMES = np.random.default_rng(0).gamma(3, size=300) + 10


@pytest.fixture
def counterd(tmp_path, monkeypatch):
    """In this process: loading scipy for each call would take most of the time."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        done = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return json.loads(done.stdout) if "--json" in line else done.output

    return run


def test_model_of_a_spreadsheet(counterd, tmp_path):
    rows = [f"<b>;{p};{1 + 64 / p}".replace(".", ",") for p in (1, 2, 4, 8, 16)]
    (tmp_path / "t.csv").write_text("\n".join(["Strong scaling", "App;P;Time", *rows]))
    (tmp_path / "at.csv").write_text("p,app\n64,<b>\n3.2,<b>\n")
    found = counterd("model t.csv --y time --x p --by app --predict at.csv --json")
    assert (found["models"][0]["group"], found["models"][0]["formula"]) == ("<b>", "1 + 64/P")
    assert [one["value"] for one in found["predictions"]] == pytest.approx([2, 21])
    text = counterd("model t.csv --y time --x p --by app --at p=64,app=<b> --plot m.html")
    assert "Time = 1 + 64/P" in text and "beyond the measured range" in text
    assert "&lt;b&gt;" in (tmp_path / "m.html").read_text()


def test_model_of_an_experiment_leaves_out_failed_and_disturbed_runs(counterd):
    with Experiment("e.db") as experiment:
        for n in (1, 2, 3, 4, 5):
            run = Run(["solver"], params={"n": n})
            experiment.add(Result(run, "ok", 0, n, 1, values={"response": n * n, "noisy": n == 5}))
            experiment.add(Result(run, "failed", 1, n, 1, values={"response": 99}))
        experiment.add(
            Result(
                Run(["solver"], params={"n": 1}),
                "ok",
                0,
                9,
                1,
                values={"response": 7, "noisy": True},
            )
        )
    found = counterd("model e.db --x n --json")
    assert found["models"][0]["formula"] == "1*n^2" and found["groups"][0]["rows"] == 5
    assert "slowed 2 runs: 1 left out" in found["warnings"][0]
    assert "5 runs that failed" in found["warnings"][1]


def test_model_of_job_files_reads_their_commands(counterd, tmp_path):
    (tmp_path / "jobs").mkdir()
    for n in (1, 2, 4, 8):
        file = JobFile.create(tmp_path / "jobs" / f"{n}.db")
        file.add_job(JobInfo("s", "run", f"./s --mesh-size {n}", elapsed_s=3 * n, finished=True))
        file.commit()
        file.close()
    assert "elapsed_s = 3*mesh_size" in counterd("model jobs --x mesh-size")


def test_pyperf_json(counterd, tmp_path):
    benchmarks = [
        pyperf.Benchmark(
            [pyperf.Run(list(n * TIMES[:60]), [(1, 1e6)], {"name": f"sort_{n}"}, False)]
        )
        for n in (10, 20, 40, 80)
    ]
    pyperf.BenchmarkSuite(benchmarks).dump(str(tmp_path / "p.json"))
    assert counterd("model p.json --x n --by family --json")["models"][0]["formula"].endswith("*n")
    found = counterd("pwcet p.json --json")
    assert found["name"] == "sort_80" and found["largest"] == 80 * TIMES[:60].max()
    assert len(found["configurations"]) == 4
    (tmp_path / "p.json").write_text('{"results": []}')
    assert "not the JSON of pyperf" in counterd("pwcet p.json", status=1)


def test_pwcet_of_tables(counterd, tmp_path):
    np.savetxt(tmp_path / "a.csv", TIMES)
    table = np.column_stack([np.arange(300), 2 * TIMES])
    np.savetxt(tmp_path / "b.csv", table, delimiter=",", header="run,time_us", comments="")
    found = counterd("pwcet a.csv --probability 1e-4 --json")
    (bound,) = found["bounds"]
    assert bound["probability"] == 1e-4 and bound["upper"] > bound["estimate"] > 10
    assert found["grade"] == "poor" and len(found["tests"]) == 4
    assert " us is exceeded by at most 1 run in 10 " in counterd("pwcet b.csv -p 0.1")
    assert "2.00x" in counterd("pwcet a.csv b.csv --unit ms --plot tails.svg")
    assert "chance that a run takes longer" in (tmp_path / "tails.svg").read_text()


def test_pwcet_of_gpu_launches(counterd, tmp_path):
    file = JobFile.create(tmp_path / "g.db")
    file.add_job(JobInfo("app", "run", elapsed_s=1, finished=True))
    job = file.jobs()[0].id
    file.connection.execute("INSERT INTO gpu_devices (job, device) VALUES (?, 0)", (job,))
    for kernel, (name, block) in enumerate([("gemm", 64), ("gemm", 256), ("fill", 64)]):
        file.connection.execute(
            "INSERT INTO gpu_kernels (job, kernel, name, device, is_copy, block_x) "
            "VALUES (?, ?, ?, 0, 0, ?)",
            (job, kernel, name, block),
        )
        file.connection.executemany(
            "INSERT INTO gpu_launches VALUES (?, ?, ?, 0, ?, ?)",
            [(job, 3 * i + kernel, kernel, i, int(t * block * 1e3)) for i, t in enumerate(TIMES)],
        )
    file.commit()
    file.close()
    found = counterd("pwcet g.db --kernel GEMM --json")
    assert sorted(one["name"] for one in found["configurations"]) == [
        "block_shape=256",
        "block_shape=64",
    ]
    assert found["largest"] == pytest.approx(TIMES.max() * 256e-6)


def test_pwcet_measures_and_its_file_gives_the_same_bounds(counterd, tmp_path):
    line = "pwcet --json -p 0.5 --runs 20 --param k=a,b -o runs.db -- sh -c"
    measured = counterd(line, "echo {k} >> log")
    assert (tmp_path / "log").read_text() == "a\nb\n" * 20
    assert counterd("pwcet runs.db -p 0.5 --json")["bounds"] == measured["bounds"]
    failing = counterd("pwcet --", sys.executable, "-c", "exit('no input')", status=1)
    assert "run 1 of" in failing and "no input" in failing


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pwcet -o a.png --plot a.png -- touch ran", "named twice"),
        ("pwcet --plot absent/a.png -- touch ran", "no folder"),
        ("pwcet t.csv --plot link.svg", "named twice"),
        ("model t.csv --y t --x p --plot link.svg", "named twice"),
        ("explore --replay t.csv --csv link.svg", "named twice"),
        ("explore --replay t.csv -o link.svg", "named twice"),
        ("pwcet --param a=1,2 --param a=3 -- touch ran {a}", "given twice"),
        ("model t.csv --y t", "name what t depends on with --x: p, t"),
        ("model t.csv --y t --x p --at p=-4", "--at p=-4: p is negative"),
    ],
)
def test_slips_are_refused_before_any_work(counterd, tmp_path, line, message):
    (tmp_path / "t.csv").write_text(text := "p,t\n1,9\n2,5\n4,3\n8,2\n")
    (tmp_path / "link.svg").hardlink_to(tmp_path / "t.csv")
    assert message in counterd(line, status=1)
    assert (tmp_path / "t.csv").read_text() == text
    assert not (tmp_path / "ran").exists()


def test_pwcet_takes_ranges_and_times_as_explore_does(counterd):
    found = counterd("pwcet --json --runs 20 --timeout 1m --param n=1..2 -- true {n}")
    assert [one["name"] for one in found["configurations"]] == ["n=1", "n=2"]


def test_an_exploration_resumes_after_other_runs_join_its_file(counterd, tmp_path):
    (tmp_path / "t.csv").write_text("p,t\n1,9\n2,5\n4,3\n8,1e200\n")
    counterd("explore --replay t.csv --budget 2 -o runs.db")
    counterd("pwcet --runs 20 -o runs.db -- true")
    found = counterd("explore --replay t.csv --budget 4 -o runs.db --json")
    assert (found["resumed"], found["measured"]) == (2, 4)
    assert {one["problem"] for one in found["trials"]} == {None, "1e+200 is past 1e+100"}
