import json
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from counterd.base.errors import CounterdError
from counterd.cli.main import main
from counterd.studies.explore.exploration import explore_space
from counterd.studies.explore.sources import Command, printed_number
from counterd.studies.explore.space import Space
from counterd.studies.runner.journal import read_results

SQUARE = ["--param", "a=1..50", "--param", "b=1..50", "--response", "output", "--no-record"]


@pytest.fixture
def explore(tmp_path, monkeypatch):
    """The command, in this process: starting it anew would cost more than these tests do."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        done = CliRunner().invoke(main, ["explore", *arguments], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run


def shell(script, **options):
    return Command(["sh", "-c", script], **{"response": "output", "record": False, **options})


@pytest.mark.parametrize(
    ("output", "pattern", "number"),
    [
        ("size 10\ntook 1.5e-3s on x86\n", None, 1.5e-3),
        ("rate = 1,234.5 Mop/s", None, 1234.5),
        ("residual 0.25D+02", None, 25),
        ("t=-3.", None, -3),
        ("GB/s: 7\nGB/s: 9.5\nbye 1", r"GB/s: (\S+)", 9.5),
    ],
)
def test_the_number_in_the_output(output, pattern, number):
    assert printed_number(output, "warning 99", pattern) == number


@pytest.mark.parametrize(
    ("output", "pattern"), [("done", None), ("1 nan", None), ("1,5", None), ("t 1,5", r"t (\S+)")]
)
def test_output_with_no_clear_number(output, pattern):
    with pytest.raises(CounterdError):
        printed_number(output, "", pattern)


def test_values_reach_the_program_as_text(tmp_path):
    word = "a b; touch made $(touch made) {n}"
    script = 'printf "%s|" "$1" "$COPY" "$n" "{kept:}" > seen'
    command = Command(["sh", "-c", script, "-", "{word}"], {"COPY": "<{word}>"}, cwd=str(tmp_path))
    command({"word": word, "n": 2.0}, 0)
    assert (tmp_path / "seen").read_text() == f"{word}|<{word}>|2|{{kept:}}|"
    assert not (tmp_path / "made").exists()


def test_failed_and_late_runs_are_kept(tmp_path):
    command = shell("case {n} in 1) exit 3;; 2) sleep 60;; 3) ;; *) echo {n};; esac", timeout_s=1.5)
    found = explore_space(Space({"n": "1..8"}), command, path=tmp_path / "runs.db")
    states = {trial.configuration["n"]: trial.state for trial in found.study.trials}
    assert [states[n] for n in (1, 2, 3, 4)] == ["failed", "timeout", "failed", "ok"]
    assert (found.stopped, len(read_results(tmp_path / "runs.db"))) == ("exhausted", 8)


def test_repeats_that_disagree_are_noisy():
    answers = {1: [1, 1, 1], 2: [2, 9, 20], 3: [3, 3.1, 3.2]}
    found = explore_space(Space({"n": "1..3"}), lambda n: answers[n].pop(), repeats=3)
    assert found.measured == 9
    assert [trial.value for trial in found.study.best(3)] == [1, 3.1]


def test_a_time_limit_stops_it():
    found = explore_space(Space({"x": "0.0..1.0"}), lambda x: x, seconds=1e-9)
    assert (found.stopped, found.measured) == ("time", 1)


def test_a_command_that_never_works_ends_early_and_runs_again_once_mended(tmp_path):
    space, command = Space({"n": "1..99"}), shell(f"test -e {tmp_path}/mended && echo {{n}}; :")
    with pytest.raises(CounterdError, match=r"none of 3 runs gave a value.*printed no number"):
        explore_space(space, command, budget=9, path=tmp_path / "runs.db")
    (tmp_path / "mended").touch()
    assert explore_space(space, command, budget=9, path=tmp_path / "runs.db").states == {"ok": 9}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_exploration_resumes_as_if_never_stopped(explore, tmp_path, number):
    script = (
        f"if [ -e armed ] && [ $(wc -l < log) = 34 ]; then rm armed; kill -{number:d} $PPID; sleep 60; fi;"
        " echo {a} {b} >> log; echo $(({a} * {b}))"
    )
    arguments = [*SQUARE, "--budget", "44", "--json", "--", "sh", "-c", script]
    (tmp_path / "armed").touch()
    (tmp_path / "log").touch()
    stopped = subprocess.run(
        [sys.executable, "-m", "counterd", "explore", *arguments],
        capture_output=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert stopped.returncode in (-signal.SIGKILL, 130)
    resumed = json.loads(explore(*arguments).stdout)
    assert (resumed["resumed"], resumed["measured"]) == (34, 44)
    unbroken = json.loads(explore("-o", "other.db", *arguments).stdout)
    log = (tmp_path / "log").read_text().splitlines()
    assert log[:44] == log[44:]
    assert (resumed["trials"], resumed["error"]) == (unbroken["trials"], unbroken["error"])


def test_a_larger_budget_continues_and_another_command_is_refused(tmp_path):
    space, calls, path = Space({"n": "1..999"}), [], tmp_path / "runs.db"

    def count(n):
        calls.append(n)
        return n

    for budget in (5, 5, 12):
        assert explore_space(space, count, budget=budget, path=path).measured == budget
    assert len(calls) == len(set(calls)) == 12
    with pytest.raises(CounterdError, match="another command"):
        explore_space(space, shell("echo {n}"), path=path)


def test_a_space_file_with_recorded_runs_and_a_metric(explore, tmp_path):
    (tmp_path / "space.toml").write_text(
        'command = "sleep {t}"\nresponse = "asleep"\n[factors]\nt = [0.2, 0.25, 0.3]\n'
    )
    found = json.loads(explore("space.toml", "--json", "-o", "runs.db").stdout)
    assert all(0 < trial["value"] <= 1 and trial["label"] for trial in found["trials"])
    assert [result.run.record for result in read_results(tmp_path / "runs.db")] == [True] * 3


def test_a_table_is_replayed_predicted_drawn_and_written(explore, tmp_path):
    rows = [f"{n};{how};{n * len(how)},5" for n in range(1, 31) for how in ("-O2", "<b>=1+1")]
    (tmp_path / "table.csv").write_text("\n".join(["n;how;time", *rows]))
    (tmp_path / "points.csv").write_text("HOW,N\n-O2,20\n")
    options = ["--budget", "30", "--predict", "points.csv"]
    text = explore("--replay", "table.csv", *options, "--plot", "a.html", "--csv", "a.csv").stdout
    assert "Predicted, with 90% intervals" in text
    assert "<b>=1" not in (tmp_path / "a.html").read_text()
    found = json.loads(explore("--replay", "a.csv", *options, "--json").stdout)
    (one,) = found["predictions"]
    assert found["measured"] == 30
    assert one["low"] <= one["value"] == pytest.approx(60.5, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--param size=1..4 -- echo {szie}", "{szie}, which is no factor"),
        ("--param n=1..4 -- no-such-program {n}", "no such program"),
        ("--param n=1..4 --constraint n>9 -- echo {n}", "met the constraints"),
        ("--param n=1..4 --budget 0 -- echo {n}", "budget is 0"),
        ("--param n=1..4 --seed -1 -- echo {n}", "seed is -1"),
        ("--param n=1..4 --plot a.gif -- echo {n}", ".png"),
        ("--param n=1..4 --response speed --budget 1 -- echo {n}", "choose from time, output"),
    ],
)
def test_mistakes_are_named(explore, arguments, cause):
    assert cause in explore(*arguments.split(), status=1).output
