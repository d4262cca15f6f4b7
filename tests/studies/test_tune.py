"""`tune`: its statistics on simulated times, and the whole on real programs."""

import functools
import math
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import counterd as library
from counterd.studies.runner.journal import read_results
from counterd.studies.tune import study, trials
from counterd.studies.tune.confirmation import settled_gain
from counterd.studies.tune.search import Search
from counterd.studies.tune.settings import environment, is_sensible, settings_for
from counterd.studies.tune.traits import Traits
from counterd.verdict.parts import TimeShares

OPENMP = Traits(
    "compute",
    runtimes=frozenset({"openmp", "schedule"}),
    cpus=32,
    cores=16,
    threads=32,
    can_ask_for_huge_pages=True,
)
LOOP = """
int main(void) {
    double sum = 0;
    #pragma omp parallel for reduction(+:sum) schedule(%s)
    for (long i = 0; i < 500; i++) for (long j = 0; j < 1000000; j++) sum += 1.0 / (1 + i + j);
    return sum < 0;
}
"""


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OMP_", "OPENBLAS_", "MALLOC_", "GLIBC_")):
            monkeypatch.delenv(name)


@pytest.fixture
def clock(monkeypatch):
    """The commands really run, but take the seconds that a function of their settings gives."""

    def use(seconds):
        def execute(run, real=trials.execute):
            result = real(run)
            quiet = result.cpu_use._replace(others_s=0, system_s=0)
            return replace(result, elapsed_s=seconds(run.env), cpu_use=quiet)

        monkeypatch.setattr(trials, "execute", execute)

    return use


def faster_with(name):
    return lambda variables: 5.0 if name in variables else 10.0


def confirmed(ratios):
    return next(filter(None, (settled_gain(ratios[:pairs]) for pairs in range(len(ratios) + 1))))


@pytest.mark.parametrize("noise", [0.01, 0.05, 0.3])
@pytest.mark.parametrize("law", ["standard_normal", "standard_exponential"])
def test_noise_seldom_passes_for_a_gain(noise, law):
    times = np.exp(noise * getattr(np.random.default_rng(0), law)((2, 600, 20)))
    assert np.mean([confirmed(pairs.tolist()).is_real for pairs in times[0] / times[1]]) <= 0.05


def test_a_real_gain_is_confirmed_and_covered():
    ratios = 1.1 * np.random.default_rng(0).lognormal(0, 0.05, (400, 20))
    ratios[:, 2] /= 2  # a disturbed run
    gains = [confirmed(pairs.tolist()) for pairs in ratios]
    assert np.mean([gain.is_real for gain in gains]) >= 0.95
    assert np.mean([gain.low <= 1.1 <= gain.high for gain in gains]) >= 0.9


LAWS = {
    "stops scaling": lambda v: 1 / (n := int(v.get("OMP_NUM_THREADS", 32))) + n / 64,
    "uneven and faulting": lambda v: (
        (0.6 if v.get("OMP_SCHEDULE") in ("guided", "dynamic,16") else 1)
        * math.sqrt(32 / int(v.get("OMP_NUM_THREADS", 32)))
        + (0 if "MALLOC_MMAP_MAX_" in v else 0.3)
    ),
}


@pytest.mark.parametrize("law", LAWS)
def test_twelve_runs_find_most_of_the_gain_on_a_large_node(law):
    settings, random = settings_for(OPENMP, {}), np.random.default_rng(0)

    def seconds(choice):
        return LAWS[law](environment(choice, {}))

    least = min(seconds({a, b}) for a in settings for b in settings if a == b or a.knob != b.knob)
    shares = []
    for _ in range(4):
        search = Search(settings, functools.partial(is_sensible, inherited={}))
        for run in range(12):
            choice = search.ask(is_last=run == 11) if run > 1 else frozenset()
            if choice is not None:
                search.tell(choice, seconds(choice) * random.lognormal(0, 0.02))
        shares.append((seconds(()) - seconds(search.best())) / (seconds(()) - least))
    assert np.mean(shares) >= 0.9


def test_settings_start_from_what_the_user_has_exported():
    exported = {"OMP_NUM_THREADS": "1", "GLIBC_TUNABLES": "glibc.malloc.hugetlb=0:glibc.x=2"}
    settings = {one.words: one for one in settings_for(OPENMP, exported)}
    assert "OpenMP threads: 1" not in settings and settings["OpenMP threads: 32"].lean > 0
    assert environment([settings["huge pages"]], exported) == {
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.x=2"
    }
    assert not is_sensible(frozenset([settings["guided schedule"]]), exported)


@pytest.mark.parametrize("threads", ["", "0", "-2", "many", "4,2", "²", "1000000"])
def test_any_exported_number_of_threads_is_taken(threads):
    settings = settings_for(OPENMP, {"OMP_NUM_THREADS": threads})
    assert "OpenMP threads: 16" in [one.words for one in settings]


def test_a_gain_is_confirmed_on_fresh_runs_and_printed_to_paste(counterd, clock):
    clock(faster_with("MALLOC_MMAP_MAX_"))
    found = counterd("tune --json -o runs.db -- true")
    best, stages = found["best"], [run["stage"] for run in found["runs"]]
    assert best["settings"] == ["malloc keeps freed memory"]
    assert [best[key] for key in ("low", "speedup", "high")] == pytest.approx([2, 2, 2])
    assert stages.count("search") <= 12 and stages.count("confirmation") == 8
    assert len(read_results("runs.db")) == len(stages)
    said = counterd("tune -- true")
    assert said.startswith("counterd: this runs true several times")
    assert "2.00x" in said and "export MALLOC_MMAP_MAX_=0" in said


def test_a_lucky_search_claims_nothing(clock):
    calls = iter(range(100))
    clock(lambda variables: 5.0 if variables and next(calls) < 1 else 10.0)
    found = library.tune("true", 3)
    assert found.best is None and found.confirmation.speedup == 1


@pytest.mark.parametrize(("sleeps", "by_cpu_time"), [(False, True), (True, False)])
def test_a_command_that_only_computes_is_timed_by_its_cpu(clock, monkeypatch, sleeps, by_cpu_time):
    time = TimeShares(0.2, 0.8 * (not sleeps), 0.0, 0.8 * sleeps)
    judged = {"time": time, "cpus_used": 0.2, "was_examined": True, "cpu_seconds": 0}
    real = study.store_verdict
    monkeypatch.setattr(study, "store_verdict", lambda job: replace(real(job), **judged))
    monkeypatch.setattr(
        study, "settings_for", lambda *_: settings_for(Traits(runtimes=frozenset()), {})
    )
    clock(lambda _: 100.0)
    found = library.tune("sh -c 'seq 99999'", 3)
    assert {run.seconds != 100 for run in found.runs} == {by_cpu_time}
    assert ("CPU time" in str(found.notes)) == by_cpu_time


def test_a_setting_that_changes_the_exit_status_is_rejected(counterd, clock):
    clock(faster_with("MALLOC_MMAP_MAX_"))
    found = counterd("tune --json --status 3 -- sh -c", 'exit "${MALLOC_MMAP_MAX_:-3}"')
    outcomes = {("MALLOC_MMAP_MAX_" in r["environment"], r["outcome"]) for r in found["runs"]}
    assert found["best"] is None and outcomes == {(True, "rejected"), (False, "ok")}
    assert found["runs"][-1]["outcome"] == "ok"


def test_a_setting_that_hangs_is_ended_and_the_last_run_is_whole(tmp_path, clock):
    clock(lambda variables: 1.3 if variables else 0.1)
    script = 'echo half > "$0"; env | grep -qE "^(OMP|OPENBLAS|MALLOC|GLIBC)_" && sleep 99'
    found = library.tune(["sh", "-c", f'{script}; echo whole > "$0"', tmp_path / "out"], 3)
    assert [run.outcome for run in found.runs] == ["ok", "ok", "too slow", "ok"]
    assert (tmp_path / "out").read_text() == "whole\n"


def test_another_output_and_a_variable_in_the_command_are_told(clock):
    clock(faster_with("MALLOC_MMAP_MAX_"))
    found = library.tune("env OMP_NUM_THREADS=2 sh -c 'echo $MALLOC_MMAP_MAX_'")
    assert "prints something else" in str(found.notes)
    assert not any("OMP_NUM_THREADS" in run.environment for run in found.runs)
    assert len(os.sched_getaffinity(0)) == 1 or "itself sets OMP_NUM_THREADS" in found.notes[0]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-- false", "add --status 1"),
        ("-- no-such-program", "no such program"),
        ("-- mkdir once", "again and again"),
        ("--timeout 0.2 -- sleep 99", "Raise --timeout"),
    ],
)
def test_a_command_that_fails_as_given_is_refused(counterd, line, words):
    assert words in counterd("tune", *shlex.split(line), status=1)


@pytest.mark.skipif(not shutil.which("gcc"), reason="there is no C compiler")
@pytest.mark.parametrize("schedule", ["static", "runtime"])
def test_only_the_libraries_of_a_real_program_are_tuned(tmp_path, monkeypatch, schedule):
    program = tmp_path / "loop"
    build = ["gcc", "-O2", "-fopenmp", "-xc", "-", "-o", program]
    subprocess.run(build, input=LOOP % schedule, text=True, check=True)
    expected = {"openmp", "schedule"} if schedule == "runtime" else {"openmp"}
    assert runtimes_of([program], monkeypatch) == expected


def test_the_blas_of_numpy_is_found(monkeypatch):
    code = "import numpy, time\na = numpy.ones((300, 300))\nwhile time.process_time() < 1: a @ a"
    assert runtimes_of([sys.executable, "-c", code], monkeypatch) == {"openblas"}


def runtimes_of(command, monkeypatch):
    seen = []
    monkeypatch.setattr(study, "settings_for", lambda job, _: seen.append(job.runtimes) or [])
    assert len(library.tune(command).runs) <= 3
    if seen == [None]:
        pytest.skip("this machine gives no timer samples")
    return seen[0]
