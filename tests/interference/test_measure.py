import math
import os

import psutil
import pytest

from counterd.base.errors import CounterdError
from counterd.base.file_kinds import PLOT_KINDS
from counterd.base.outputs import check_output
from counterd.studies.interference import measurement, subjects
from counterd.studies.interference.measurement import measure_interference
from counterd.studies.interference.subjects import Subject
from counterd.studies.interference.trials import Bench, portable_key, summarise
from counterd.studies.interference.view import prediction_text, save
from counterd.studies.runner import reaper
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.journal import read_results
from counterd.studies.runner.launch import execute
from counterd.studies.runner.runs import Run

CPU = [min(os.sched_getaffinity(0))]


def descendants():
    return set(psutil.Process().children(recursive=True))


def test_the_neighbour_is_paused_for_every_run_alone(tmp_path):
    # The victim reports 1 s if the neighbour is stopped, and 3 s if it is not.
    pid = tmp_path / "pid"
    neighbour = Subject("n", (), ("sh", "-c", f"echo $$ > {pid}; echo ready; exec sleep 99"))
    look = f"sleep 0.2; grep -q stopped /proc/$(cat {pid})/status && echo 1 || echo 3"
    victim = Subject("v", ("sh", "-c", look), (), lambda result: float(result.stdout))
    with Experiment() as experiment:
        ratio = Bench(experiment, CPU, CPU, 0.03, 12, None).slowdown(victim, neighbour, None)
    assert (ratio.slowdown, ratio.rounds) == (pytest.approx(3), 4)
    assert not psutil.pid_exists(int(pid.read_text()))


def test_an_interval_is_students():
    ratio = summarise([0.1, 0.2, 0.3, 0.4], 0.03)
    assert math.log(ratio.high) == pytest.approx(0.25 + 2.3534 * 0.06455, abs=1e-4)
    assert not ratio.tight


def test_an_interrupted_study_resumes_and_leaves_no_process(tmp_path, monkeypatch):
    monkeypatch.setattr(subjects, "_cache", lambda: 1 << 20)
    monkeypatch.setattr(subjects, "_LEVELS", (1,))
    monkeypatch.setattr(subjects, "probe", lambda: Subject("probe", ("true",), ()))
    state, jobs = tmp_path / "state.db", ["a: true", "b: :", "c: test 1"]
    options = {"cpus": CPU, "neighbour_cpus": CPU, "most_rounds": 4, "most_pairs": 3}
    reaper.start()  # one serves all of a program's studies
    earlier = descendants()

    def interrupt(done, total, note):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measure_interference(jobs, state=state, progress=interrupt, **options)
    before = read_results(state)
    result = measure_interference(jobs, state=state, **options)
    after = read_results(state)
    assert (len(before), len(after)) == (3 + 4 * 4, 3 + 12 * 4)
    assert after[: len(before)] == before
    assert [pair.measured for pair in result.prediction.pairs].count(True) == 3
    assert descendants() <= earlier
    assert "3 of 9 pairs" in prediction_text(result.prediction, result.jobs)
    save(check_output(tmp_path / "study.html", PLOT_KINDS), result.prediction, result.jobs)
    assert "Against the stressor" in (tmp_path / "study.html").read_text()


def test_the_probe_and_the_kernels_report_their_own_time():
    for subject in subjects.probe(), subjects.parse("NPB/EP", 1, "s"):
        result = execute(Run(subject.once, record=False))
        assert 0 < subject.seconds(result) < result.elapsed_s
    assert {subject: subject.name}[subject] == "npb/ep.S"


@pytest.mark.parametrize(
    ("jobs", "words"),
    [
        (["npb/xx"], "the kernels are"),
        (["true", "true"], "given twice"),
        (["echo no input >&2; exit 3"], "exit status 3: no input"),
    ],
)
def test_bad_jobs_name_the_cause(jobs, words):
    with pytest.raises(CounterdError, match=words):
        measure_interference(jobs, cpus=CPU, neighbour_cpus=CPU)


def test_jobs_get_whole_cores_under_one_cache(tmp_path, monkeypatch):
    # Two sockets of four cores; CPU n + 8 is the second thread of CPU n.
    for cpu in range(16):
        core, socket = cpu % 8, cpu % 8 // 4 * 4
        for name, text in (
            ("topology/thread_siblings_list", f"{core},{core + 8}"),
            ("cache/index3/shared_cpu_list", f"{socket}-{socket + 3},{socket + 8}-{socket + 11}"),
        ):
            (tmp_path / f"cpu{cpu}" / name).parent.mkdir(parents=True)
            (tmp_path / f"cpu{cpu}" / name).write_text(text)
    monkeypatch.setattr(subjects, "CPUS", tmp_path)
    assert subjects.split_cores(set(range(16))) == ([0, 1], [2, 3])
    assert subjects.split_cores(set(range(16)), 4) == ([0, 1, 2, 3], [4, 5, 6, 7])
    with pytest.raises(CounterdError, match="need 2 cores"):
        subjects.split_cores({0, 8})


def test_runs_are_found_again_after_counterd_has_moved():
    def key(command):
        return portable_key(Run(command, params={"command": command}))

    now = subjects.parse("npb/cg", 2, "W").once
    assert key(now) == key(["/old/python", "-P", "-m", "npb", *now[now.index("cg") :]])
    assert key(now) != key(subjects.parse("npb/cg", 1, "W").once)
    assert key(subjects.parse("./a", 1, "W").once) != key(subjects.parse("./b", 1, "W").once)


def test_a_study_resumes_with_the_pairs_that_it_has(tmp_path, monkeypatch):
    monkeypatch.setattr(subjects, "stressors", lambda: [subjects.of_command("control", "echo")])
    monkeypatch.setattr(subjects, "probe", lambda: subjects.Subject("probe", ("true",), ()))
    options = {"cpus": CPU, "neighbour_cpus": CPU, "most_rounds": 4, "most_pairs": 2}

    def study():
        found = measure_interference(["true", ":"], state=tmp_path / "state.db", **options)
        return found.prediction.matrix.slowdown.tolist()

    first = study()
    monkeypatch.setattr(measurement, "most_telling", None)
    assert study() == first
