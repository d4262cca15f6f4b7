"""Other tools' times and stacks. Each tool that is installed writes its own file."""

import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import counterd
from counterd.base.errors import CounterdError
from counterd.npb.output import Result, format_output

EXTRA_P = """# a comment
PARAMETER p n
POINTS (2 10) (4 10)
POINTS ( 8 10 ) (16 10) (32 10)
REGION main->solve
METRIC time
DATA 34 34.1
DATA 18 18.1
DATA 10 10.1
DATA 6 6.1
DATA 4 4.1
METRIC visits
DATA 1
"""
BENCHMARK = """
#include <benchmark/benchmark.h>
static void sum(benchmark::State &state) {
    for (auto _ : state) for (int i = 0; i < state.range(0); i++) benchmark::DoNotOptimize(i);
    state.SetComplexityN(state.range(0));
}
static void broken(benchmark::State &state) { state.SkipWithError("no"); }
BENCHMARK(sum)->Range(64, 512)->Complexity();
BENCHMARK(broken);
BENCHMARK_MAIN();"""
SPEEDSCOPE = """{"$schema": "https://www.speedscope.app/file-format-schema.json", "profiles": [
{"type": "sampled", "unit": "seconds", "samples": [[1, 0], [1], [1, 0]], "weights": [0.01, 0.01, 0.01]}],
"shared": {"frames": [{"name": "solve", "file": "a.py", "line": 3}, {"name": "main", "file": "a.py", "line": 9}]}}"""
FOLDED = "<module> (a.py:9);solve (a.py:3) 60\n<module> (a.py:9);solve (a.py:4);dot 40\n"
BURN = "import time\nwhile time.process_time() < 0.5: sum(range(9999))"


@pytest.fixture
def tool(tmp_path):
    def run(*command):
        if not shutil.which(command[0]):
            pytest.skip(f"needs {command[0]}")
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_hyperfine(tool, cli, tmp_path):
    for name, command in (("a.json", "sleep 0.0{n}"), ("b.json", "sleep 0.5{n}")):
        tool("hyperfine", "-N", "-r3", "-L", "n", "1", "--export-json", name, command)
    table = counterd.read_measurements(tmp_path / "a.json")
    (result,) = json.loads((tmp_path / "a.json").read_text())["results"]
    assert table["time"].tolist() == result["times"] and table["n"].tolist() == [1] * 3
    (job,) = counterd.compare(tmp_path / "a.json", tmp_path / "b.json").jobs
    assert (job.a.runs, job.change().a) == (3, pytest.approx(result["mean"]))
    assert cli("compare", "a.json", "b.json", "--fail-above", "10", status=None).returncode


def test_a_failed_run_of_hyperfine_fails_its_job(tool, tmp_path):
    tool("hyperfine", "-N", "-i", "-r2", "--export-json", "a.json", "false")
    assert counterd.classify(tmp_path / "a.json").exit_code == 1
    assert counterd.read_measurements(tmp_path / "a.json", cut_short=True)["cut_short"].all()


@pytest.mark.parametrize("only_means", ["false", "true"])
def test_google_benchmark(tool, tmp_path, only_means):
    (tmp_path / "a.cpp").write_text(BENCHMARK)
    if tool("c++", "a.cpp", "-lbenchmark", "-lpthread").returncode:
        pytest.skip("needs Google Benchmark")
    options = (
        "min_time=0.001",
        "repetitions=2",
        "out=a.json",
        f"report_aggregates_only={only_means}",
    )
    tool(str(tmp_path / "a.out"), *(f"--benchmark_{each}" for each in options))
    rows = json.loads((tmp_path / "a.json").read_text())["benchmarks"]
    means = [1e-9 * row["real_time"] for row in rows if row.get("aggregate_name") == "mean"]
    table = counterd.read_measurements(tmp_path / "a.json")
    assert table.groupby("n")["time"].mean().to_dict() == pytest.approx(
        {64: means[0], 512: means[1]}
    )
    assert set(table["family"]) == {"sum"}


@pytest.mark.parametrize("flags", [["-v"], []])
def test_gnu_time(tool, tmp_path, flags):
    for script in ("sleep 0.3", "exit 3", "kill -9 $$"):
        tool("/usr/bin/time", *flags, "-a", "-o", "times", "sh", "-c", script)
    slept, *failed = counterd.classify_all(tmp_path / "times")
    assert slept.label == "idle" and slept.elapsed_s >= 0.3 and slept.peak_memory > 1e5
    assert [each.exit_code for each in (slept, *failed)] == [0, 3, -9]
    assert len(counterd.read_measurements(tmp_path / "times")) == 1


def gnu_time(command, elapsed_s, voluntary=1, forced=1):
    return (
        f'Command being timed: "{command}"\nUser time (seconds): 0.29\nSystem time (seconds): 0.00\n'
        f"Elapsed (wall clock) time (h:mm:ss or m:ss): 0:{elapsed_s:05.2f}\n"
        "Maximum resident set size (kbytes): 1932\n"
        f"Voluntary context switches: {voluntary}\nInvoluntary context switches: {forced}\n"
    )


def test_a_job_that_others_kept_from_a_cpu_is_not_asleep(tmp_path):
    (tmp_path / "a").write_text(gnu_time("a", 2.67, 2, 131) + gnu_time("b", 2.67, 131, 2))
    starved, napping = counterd.classify_all(tmp_path / "a")
    assert (starved.label, napping.label) == ("unknown", "idle") and napping.confidence < 0.6


def test_pwcet_keeps_gnu_times_commands_apart_and_knows_their_unit(cli, tmp_path):
    runs = [gnu_time(f"./a {n}", n + turn / 100) for n in (1, 9) for turn in range(20)]
    (tmp_path / "both").write_text("".join(runs))
    (tmp_path / "one").write_text("".join(runs[:20]))
    assert len(json.loads(cli("pwcet", "both", "--json").stdout)["configurations"]) == 2
    assert "slowest 1.19 s" in cli("pwcet", "one").stdout


def test_an_npb_run_too_short_to_time_is_said_to_be(tmp_path):
    (tmp_path / "a").write_text(format_output(Result("mg", "S", True, 0.0, 1.0, 1)))
    with pytest.raises(CounterdError, match="larger class"):
        counterd.classify(tmp_path / "a")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_extra_p(tmp_path, encoding):
    (path := tmp_path / "a.txt").write_text(EXTRA_P, encoding=encoding, newline="\r\n")
    found = counterd.model(counterd.read_measurements(path), "time", "p")
    assert found.predict({"p": [64]})[0].value == pytest.approx(3.05, rel=0.05)
    assert len(list(counterd.classify_all(path))) == 5


def test_npbs_output(tmp_path):
    runs = [Result("cg", "A", threads != 8, 8 / threads, 1.0, threads) for threads in (1, 2, 8)]
    (path := tmp_path / "slurm-1.out").write_text("".join(map(format_output, runs)))
    table = counterd.read_measurements(path)
    assert table[["threads", "time"]].to_numpy().tolist() == [[1, 8], [2, 4]]
    assert "1 run that failed" in table.attrs["notes"][0]


def test_perfs_samples(tool, perf_events, tmp_path):
    record = "perf", "record", "-o", "perf.data", "-N", "-e", "cpu-clock:u", "-F", "400", "-g"
    tool(*record, "--user-callchains", sys.executable, "-c", BURN)
    (tmp_path / "script.txt").write_text(tool("perf", "script", "-i", "perf.data").stdout)
    report = tool(
        "perf",
        "report",
        "-i",
        "perf.data",
        "--stdio",
        "-q",
        "--no-children",
        "-g",
        "none",
        "-s",
        "sym",
    )
    shares = {
        line.split()[2]: float(line.split("%")[0])
        for line in report.stdout.split("\n")
        if "%" in line
    }
    for name in ("perf.data", "script.txt"):
        hot = counterd.classify(tmp_path / name).hotspots
        assert hot
        for spot in (each for each in hot if name == "perf.data" and each.function in shares):
            assert 100 * spot.share == pytest.approx(shares[spot.function], abs=1)


def test_folded_stacks_give_lines_and_a_graph_and_come_back_unchanged(cli, tmp_path):
    (tmp_path / "in.txt").write_text(FOLDED)
    verdict = counterd.classify(tmp_path / "in.txt")
    assert [(each.line, each.share) for each in verdict.lines] == [(3, 0.6), (4, 0.4)]
    assert (verdict.hotspots[1].function, verdict.label) == ("dot", "unknown")
    cli("import", "in.txt", "-o", "job.db")
    cli("report", "job.db", "-o", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Flame graph" in page and "What was measured" not in page
    cli("export", "job.db", "-o", "out.folded")
    assert (tmp_path / "out.folded").read_text() == FOLDED


def test_py_spys_speedscope_file_gives_what_its_folded_stacks_give(cli, tmp_path):
    (tmp_path / "in.json").write_text(SPEEDSCOPE)
    folded = cli("export", "in.json", "--format", "folded").stdout
    assert folded == "main (a.py:9) 1\nmain (a.py:9);solve (a.py:3) 2\n"


def test_beside_a_job_file_they_are_no_second_job(cli, tmp_path):
    (folder := tmp_path / "runs").mkdir()
    (folder / "out.folded").write_text(FOLDED)
    assert len(list(counterd.classify_all(folder))) == 1
    cli("run", "-q", "-o", "runs/job.db", "true")
    assert [each.name for each in counterd.classify_all(folder)] == ["true"]


@pytest.mark.parametrize(
    ("head", "name"),
    [
        (b"PK\3\4\24\0[Content_Types].xml", "Excel"),
        (b"ARROW1\0", "Arrow"),
        (b"\xfd7zXZ\0", "xz"),
        (b'{"parameters": ["p"], "measurements": {}}', "Extra-P's JSON"),
        (b"#Entity   GRACT\n", "dcgmi"),
        (b"\nreal\t0m2.384s\nuser\t0m0.317s\nsys\t0m0.000s\n", "a shell's `time`"),
    ],
)
@pytest.mark.parametrize("read", [counterd.classify, counterd.read_measurements])
def test_a_known_format_that_is_not_read_is_named(tmp_path, head, name, read):
    (tmp_path / "a").write_bytes(head)
    with pytest.raises(CounterdError, match=name):
        read(tmp_path / "a")


@pytest.mark.parametrize("named", [["a.db", "b.db"], ["."]])
@pytest.mark.parametrize("command", ["classify", "cluster"])
def test_the_cause_is_named_where_no_file_can_be_read(cli, tmp_path, command, named):
    for name in ("a.db", "b.db"):
        (tmp_path / name).write_bytes(b"SQLite format 3\0")
    assert "a.db" in cli(command, *named, status=1).stderr


@pytest.mark.parametrize("data", [FOLDED.encode(), b"PERFILE2\0\xff"])
def test_stacks_are_not_taken_for_times(tmp_path, data):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(CounterdError, match="stacks, not times"):
        counterd.read_measurements(tmp_path / "a")


SAMPLES = [
    EXTRA_P,
    FOLDED,
    SPEEDSCOPE,
    '{"results": [{"command": "a 1", "times": [1, 2], "exit_codes": [0, null], "user": 1, "system": 1}]}',
    '{"benchmarks": [{"name": "a/8", "real_time": 3, "time_unit": "us"}]}',
    "0.10user 0.00system 0:00.20elapsed 88%CPU (0avgtext+0avgdata 912maxresident)k\n",
    "a 12 [001] 1.5: 100 cycles: \n\t ff f+0x1 (/a)\n\t ff main (/a)\n\n",
]


@given(
    st.sampled_from(SAMPLES),
    st.integers(0, 400),
    st.integers(0, 9),
    st.text('-9e{}[]",; x\n', max_size=3),
)
def test_damage_gives_a_message_and_no_exceptions_name(tmp_path_factory, text, at, length, new):
    at %= len(text)
    (path := tmp_path_factory.mktemp("damaged") / "a").write_text(
        text[:at] + new + text[at + length :]
    )
    for read in (
        lambda: list(counterd.classify_all(path)),
        lambda: counterd.read_measurements(path),
    ):
        try:
            read()
        except CounterdError as error:
            assert str(path) in str(error) and "Error" not in str(error)
