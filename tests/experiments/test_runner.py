import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest

from counterd.base.errors import CounterdError
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.journal import read_results
from counterd.studies.runner.launch import Launch, execute, together
from counterd.studies.runner.runs import Run


def bare(script, **options):
    return Run(["sh", "-c", script], record=False, **options)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_run_gives_its_output_and_its_ending():
    result = execute(bare('echo "$WORD"; echo broke >&2; exit 3', env={"WORD": "a; b"}))
    assert (result.status, result.stdout) == ("failed", "a; b\n")
    assert result.problem == "exit status 3: broke"
    assert "signal 11" in execute(bare("kill -SEGV $$")).problem


def test_a_run_is_pinned_and_we_are_not():
    allowed = os.sched_getaffinity(0)
    result = execute(bare("grep Cpus_allowed_list /proc/self/status", cpus=[max(allowed)]))
    assert result.stdout.split()[-1] == str(max(allowed))
    assert os.sched_getaffinity(0) == allowed


@pytest.mark.parametrize(
    ("run", "cause"),
    [(Run(["no-such-program"]), "no such program"), (bare(":", cpus=[9999]), "pin")],
)
def test_a_run_that_cannot_start_is_refused(run, cause):
    with pytest.raises(CounterdError, match=cause):
        execute(run)


@pytest.mark.parametrize("record", [False, True])
def test_a_run_past_its_time_is_ended(record):
    assert execute(Run(["sleep", "100"], timeout_s=0.5, record=record)).status == "timeout"


@pytest.mark.parametrize("start", ["", "setsid"])
def test_stopping_a_run_ends_its_descendants(start):
    with Launch(bare(f"{start} sh -c 'echo $$; exec sleep 100' & wait")) as launch:
        pid = int(eventually(launch.output))
    assert launch.stop().status == "stopped"
    eventually(lambda: is_gone(pid))


def test_what_a_finished_run_left_behind_is_ended():
    pid = int(execute(bare("sleep 100 & echo $!")).stdout)
    eventually(lambda: is_gone(pid))


def test_a_killed_experiment_leaves_no_process():
    script = (
        "from counterd.studies.runner.launch import Launch, Run;"
        "launch = Launch(Run(['sleep', '100'], record=False));"
        "print(launch.pid, flush=True); launch.wait()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as owner:
        pid = int(owner.stdout.readline())
        owner.send_signal(signal.SIGKILL)
    eventually(lambda: is_gone(pid))


def test_runs_together_overlap(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    runs = [bare(script, cwd=str(tmp_path)) for script in ("cat pipe", "echo met > pipe")]
    assert together(runs)[0].stdout == "met\n"


def test_an_experiment_resumes_and_interleaves(tmp_path):
    runs = [bare(f"printf {name} >> {tmp_path}/log", name=name) for name in "ab"]
    for times in (2, 3):
        with Experiment(tmp_path / "study.db") as experiment:
            assert len(list(experiment.repeat(runs, times))) == 2 * times
    assert (tmp_path / "log").read_text() == "ababab"


def test_runs_reach_a_network_file_system_as_they_finish(tmp_path, monkeypatch):
    for module in ("store.files", "studies.runner.journal"):
        monkeypatch.setattr(f"counterd.{module}.is_local", lambda folder: folder != tmp_path)
    monkeypatch.setattr("counterd.studies.runner.journal._COPYING_SHARE", 1)
    with Experiment(tmp_path / "study.db") as experiment:
        for count, _ in enumerate(experiment.repeat([bare(":")], 3), 1):
            assert len(read_results(tmp_path / "study.db")) == count


def test_two_experiments_cannot_share_a_file(tmp_path):
    with Experiment(tmp_path / "study.db"), pytest.raises(CounterdError, match="another"):
        Experiment(tmp_path / "study.db")


def test_a_recorded_run_is_a_job_with_its_parameters(tmp_path):
    run = Run(["sleep", "0.1"], "nap", {"size": 4}, env={"TOKEN": "hush-hush"})
    with Experiment(tmp_path / "study.db") as experiment:
        added = experiment.add(replace(execute(run), values={"rate": 2.5}))
        assert len(experiment.job(added).tick_ends)
    (result,) = read_results(tmp_path / "study.db")
    assert (result.run.key, result.values, result.run.record) == (run.key, {"rate": 2.5}, True)
    assert result.elapsed_s == added.elapsed_s
    assert b"hush-hush" not in (tmp_path / "study.db").read_bytes()


def test_a_gated_run_is_recorded_between_its_gates():
    script = """
import os, time
def meet():
    gate = int(os.environ["COUNTERD_GATE_FD"])
    os.write(gate, b"."); os.read(gate, 1)
before = time.time(); meet(); inside = time.time(); meet(); print(before, inside)
"""
    with Experiment() as experiment:
        result = execute(Run([sys.executable, "-S", "-c", script], gated=True))
        assert result.ok
        assert "verdict" in experiment.job(experiment.add(result)).facts
    before, inside = map(float, result.stdout.split())
    assert before < result.started_at < inside


def test_a_gated_run_that_never_reaches_its_gate_has_no_recording():
    result = execute(Run(["false"], gated=True))
    assert (result.status, result.recording) == ("failed", None)
