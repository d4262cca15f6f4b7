import json

import pytest

from counterd import CounterdError
from counterd.studies.compare.study import compare


def perf(seconds, program="solver", event="cycles", processor=None, spread=""):
    runs = " (10 runs)" * bool(spread)
    return f"Model name: {processor}\n" * bool(processor) + "".join(
        f" Performance counter stats for '{program}'{runs}:\n {s * 1e9:.0f}      {event}\n"
        f" {s:.4f}{spread} seconds time elapsed\n"
        for s in seconds
    )


@pytest.fixture
def sides(tmp_path):
    def write(*texts):
        for name, text in zip("ab", texts, strict=True):
            (tmp_path / name).write_text(text)
        return tmp_path / "a", tmp_path / "b"

    return write


def test_a_slowdown_beyond_noise_fails_the_build(cli, sides):
    files = sides(perf([1.0, 1.01, 0.99]), perf([1.2, 1.21, 1.19]))
    assert "B is slower: it took 20.0% longer" in cli("compare", *files).stdout
    document = json.loads(cli("compare", *files, "--fail-above", 10, "--json", status=3).stdout)
    elapsed = document["jobs"][0]["changes"][0]
    assert elapsed["low"] < elapsed["ratio"] == pytest.approx(1.2) and elapsed["high"] < 1.25
    assert (document["warnings"], len(document["regressions"])) == ([], 1)
    assert compare(*files).regressions(25) == compare(*files[::-1]).regressions(0) == []


def test_noise_is_no_change(sides):
    found = compare(*sides(perf([1.0, 1.5, 0.5]), perf([1.2, 1.7, 0.7])))
    assert found.jobs[0].change().changed is False
    assert "record more" in found.regressions(5)[0]
    assert "may be 2.7 times" in found.regressions(25)[0]
    assert not compare(*sides(perf([1.0, 1.05, 0.95]), perf([1.02, 1.07, 0.97]))).regressions(5)


def test_single_runs_have_no_interval(cli, sides):
    files = sides(perf([1.0]), perf([1.2]))
    assert "cannot tell a change from noise" in cli("compare", *files).stdout
    assert compare(*files).regressions(10, "cycles")
    with pytest.raises(CounterdError, match=r"'cylces'.*they give: elapsed_s, cycles"):
        compare(*files).regressions(10, "cylces")


def test_the_spread_that_perf_prints_gives_an_interval(sides):
    (job,) = compare(*sides(perf([1], spread=" +- 0.01"), perf([2], spread=" +- 0.02"))).jobs
    assert job.a.runs == 10
    # Two errors of 1%, and Student's t at 18 degrees of freedom.
    assert job.change().high == pytest.approx(2 * 2.71828 ** (1.734 * 0.01 * 2**0.5), rel=1e-4)


def test_other_machines_and_modes_are_pointed_out(sides):
    files = sides(perf([1], processor="Xeon"), perf([1], event="cycles:u", processor="EPYC"))
    warnings = "\n".join(compare(*files).warnings)
    assert "machines differ (processor): Xeon in A; EPYC in B" in warnings
    assert "counting modes differ (mode): user and kernel in A; user only in B" in warnings


def test_programs_are_paired_by_name(sides):
    found = compare(
        *sides(
            perf([1], "cg") + perf([4], "ep"), perf([2], "ep") + perf([3], "cg") + perf([1], "x")
        )
    )
    assert {job.name: job.change().ratio for job in found.jobs} == {"cg": 3, "ep": 0.5}
    assert found.warnings == ("left out, since only B has them: x",)
    with pytest.raises(CounterdError, match="what to compare with what"):
        compare(*sides(perf([1], "cg") + perf([4], "ep"), perf([1], "x")))


def test_a_folder_of_unnamed_runs_is_one_set(tmp_path):
    for side in "ab":
        (tmp_path / side).mkdir()
        for run in range(3):
            (tmp_path / side / f"{run}.csv").write_text(f"{100 + run},,cycles,1,100.00\n")
    (job,) = compare(tmp_path / "a", tmp_path / "b").jobs
    assert (job.a.runs, job.b.runs, job.change("cycles").changed) == (3, 3, False)


def test_a_crash_is_no_speed_up(cli):
    cli("run", "-q", "--repeat", 2, "-o", "a.db", "--", "sh", "-c", "sleep 0.05")
    cli("run", "-q", "--repeat", 2, "-o", "b.db", "--", "sh", "-c", "exit 1", status=1)
    assert (
        "2 runs of B failed" in cli("compare", "a.db", "b.db", "--fail-above", 5, status=3).stderr
    )


def test_every_quantity_that_is_named_is_gated(cli, sides):
    files = sides(perf([1.0, 1.01]), perf([1.2, 1.21]))
    gate = "--fail-above", 5, "--on", "elapsed_s", "--on", "cycles"
    said = cli("compare", *files, *gate, status=3).stderr
    assert "elapsed_s rose" in said and "cycles rose" in said


def test_scripts_of_two_checkouts_are_paired_and_a_replaced_suite_does_not_pass(sides):
    def suite(folder, **seconds):
        return "".join(perf([s, s], f"python {folder}/{name}.py") for name, s in seconds.items())

    before = suite("base", big=9.0, small=1.0)
    (problem,) = compare(*sides(before, suite("head", big=8.5, small=1.5))).regressions(5)
    assert problem.startswith("python small.py: elapsed_s rose by 50.0%")
    assert "B has no run" in compare(*sides(before, suite("head", quick=0.1))).regressions(5)[0]


def test_an_exported_summary_is_a_baseline(cli):
    cli("run", "-q", "--repeat", 2, "-o", "a.db", "--", "sh", "-c", "sleep 0.05")
    cli("run", "-q", "--repeat", 2, "-o", "b.db", "--", "sh", "-c", "exit 1", status=1)
    for side in "ab":
        cli("export", f"{side}.db", "-o", f"{side}.csv")
    assert "sh: 2 runs in A, 2 in B" in cli("compare", "a.csv", "a.db").stdout
    gated = cli("compare", "a.csv", "b.csv", "--fail-above", 5, status=3)
    assert "2 runs of B failed (exit 1)" in gated.stdout
