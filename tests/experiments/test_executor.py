import itertools
import os
import signal
import time

import pytest

from counterd.base.errors import CounterdError
from counterd.studies.explore.exploration import explore_space
from counterd.studies.explore.sources import Command
from counterd.studies.explore.space import Space
from counterd.studies.runner.executor import Executor


def test_without_workers_it_maps_in_this_process():
    with Executor() as executor:
        assert list(executor.map(lambda _: os.getpid(), "ab")) == [os.getpid()] * 2


def test_an_exploration_survives_a_worker_killed_mid_run(tmp_path):
    pytest.importorskip("distributed")
    # The run's parent is its worker. The first run to make the folder kills it.
    script = f"if mkdir {tmp_path}/once; then kill -{signal.SIGKILL:d} $PPID; sleep 60; fi; echo $PPID >> {tmp_path}/parents; echo {{n}}"
    command = Command(["sh", "-c", script], response="output", record=False)
    with Executor(2) as executor:
        assert list(executor.map(abs, [-3, -1, -2])) == [3, 1, 2]
        found = explore_space(
            Space({"n": "1..99"}), command, budget=12, path=tmp_path / "runs.db", executor=executor
        )
    assert found.states == {"ok": 12}
    assert all(trial.value == trial.configuration["n"] for trial in found.study.trials)
    assert str(os.getpid()) not in (tmp_path / "parents").read_text().split()


def test_a_worker_with_many_threads_still_takes_one_item_at_a_time():
    distributed = pytest.importorskip("distributed")

    def span(_):
        start = time.monotonic()
        time.sleep(0.02)
        return start, time.monotonic()

    options = {"n_workers": 1, "threads_per_worker": 4, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            processes=False, protocol="tcp", host="127.0.0.1", **options
        ) as cluster,
        Executor(4, scheduler=cluster.scheduler_address) as executor,
    ):
        spans = sorted(value for _, value in executor.one_per_worker(span, range(8), span))
    assert all(before[1] <= after[0] for before, after in itertools.pairwise(spans))


def test_slurm_without_sbatch_is_refused(monkeypatch, tmp_path):
    pytest.importorskip("dask_jobqueue")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CounterdError, match="sbatch"):
        Executor(1, slurm={"memory": "1GB"})


def test_a_refusal_by_slurm_is_passed_on(monkeypatch, tmp_path):
    pytest.importorskip("dask_jobqueue")
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho 'invalid partition: nope' >&2; exit 1\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with pytest.raises(CounterdError, match="workers: invalid partition: nope"):
        Executor(1, slurm={"queue": "nope", "scheduler_options": loopback})
