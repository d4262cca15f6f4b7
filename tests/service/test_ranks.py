import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.programs import build
from counterd.recording.ranks import own_rank
from counterd.report.judging import judge_together
from counterd.report.wording.sections import sections_of
from counterd.store.rows import JobInfo, TickEnd, Usage
from counterd.store.service import PART, Part
from counterd.store.writer import Store
from counterd.verdict.judge import judge_job
from counterd.verdict.ranks import judged, merge_parts

BATCH = {"SLURM_JOB_ID": "9", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}
STEP = {**BATCH, "SLURM_STEP_ID": "2", "SLURM_STEP_NUM_TASKS": "11", "SLURM_PROCID": "9"}
PLACE = {"SLURM_LOCALID": "1", "SLURM_NODEID": "2", "SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}
SHELL = {**STEP, "SLURM_PROCID": "0", "SLURM_PTY_PORT": "40405"}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "4", "PMIX_NAMESPACE": "a/b@1"}


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, None),
        (BATCH, None),
        (SHELL, None),
        ({**SHELL, "PMI_RANK": "0", "PMI_SIZE": "11", "PMIX_RANK": "0"}, None),
        (
            {**SHELL, "PMI_RANK": "0", "PMI_SIZE": "2", "MPI_LOCALRANKID": "0"},
            ("9.mpi", 0, 2, 0, None),
        ),
        ({**SHELL, "SLURM_PROCID": "1"}, ("9.2", 1, 11, None, None)),
        ({**STEP, "SLURM_STEP_NUM_TASKS": "1", "SLURM_PROCID": "0"}, None),
        ({**STEP, **PLACE}, ("9.2", 9, 11, 1, 3)),
        ({**STEP, **OPEN_MPI}, ("9.a_b_1", 3, 4, None, None)),
        ({"PMI_RANK": "1", "PMI_SIZE": "2", "MPI_LOCALRANKID": "0"}, ("mpi", 1, 2, 0, None)),
    ],
)
def test_ranks_come_from_the_launcher(env, expected):
    assert own_rank(env) == expected


def test_only_a_task_with_a_terminal_is_sruns_shell():
    keyboard, terminal = os.openpty()
    for stdin, is_rank in ((terminal, False), (subprocess.PIPE, True)):
        with subprocess.Popen(["sleep", "60"], stdin=stdin) as task:
            rank = own_rank({**SHELL, "SLURM_TASK_PID": str(task.pid)})
            task.kill()
        assert bool(rank) == is_rank
    assert own_rank({**SHELL, "SLURM_TASK_PID": str(os.getpid())}).size == 11
    os.close(keyboard)
    os.close(terminal)


def parts(*members):
    """Each is a part, its host, its start, and the share of ten seconds in which it worked."""
    store = Store(Path("made-up"))
    for part, host, start, busy in members:
        info = JobInfo("app", "run", host=host, started_at=start, elapsed_s=10.0, finished=True)
        writer = store.add_job(info)
        writer.set_fact(PART, part)
        writer.append("ticks", [TickEnd(0, 10**7)])
        writer.append("usage", [Usage(0, round(busy * 1e7), 0, 0, 0)])
    return store.jobs()


def test_missing_ranks_imbalance_and_the_straggler_are_named():
    jobs = parts(*((Part("a", "rank", n, 8), "h", 1, 0.9 if n == 5 else 0.3) for n in (0, 1, 5)))
    (verdict,) = judge_together([*jobs, *jobs])
    assert (verdict.ranks.missing, verdict.ranks.straggler) == ([2, 3, 4, 6, 7], 5)
    assert verdict.ranks.imbalance == pytest.approx(1.8) and verdict.cpu_seconds == pytest.approx(
        15
    )
    assert "rank 2-4, 6-7" in verdict.sections["Ranks"][1]


@pytest.mark.parametrize(("spinning", "straggler"), [(0.7, 1), (0.0, 0)])
def test_a_rank_that_sleeps_while_another_spins_holds_it_up(spinning, straggler):
    jobs = parts((Part("a", "rank", 0, 2), "h", 1, 1.0), (Part("a", "rank", 1, 2), "h", 1, 0.3))
    (merged,) = merge_parts(
        judged(job, replace(judge_job(job), spinning_share=share))
        for job, share in zip(jobs, (spinning, 0.0), strict=True)
    )
    assert merged.ranks.straggler == straggler
    assert merged.ranks.load_balance == pytest.approx(0.65)
    assert sections_of(merged)["Verdict"] == (
        f"Its work is uneven: rank {straggler} on h has the most.",
    )


def test_nodes_merge_but_other_jobs_and_later_runs_stay_apart():
    node = Part("slurm 1", "node", size=3)
    runs = [(node, host, start, 0.5) for start in (1, 100) for host in "ab"]
    verdicts = judge_together(parts(*runs, (Part("slurm 2", "node"), "a", 1, 0.5)))
    assert [verdict.ranks and verdict.ranks.found for verdict in verdicts] == [2, 2, None]
    assert verdicts[0].ranks.straggler is None
    assert verdicts[0].sections["Nodes"][0].startswith("2 of 3 nodes")


@pytest.mark.skipif(not (shutil.which("mpirun") and shutil.which("mpicc")), reason="no Open MPI")
def test_a_real_mpi_job(tmp_path, cli, perf_events):
    program = build("uneven_mpi", tmp_path / "uneven", "-O1", compiler="mpicc")
    env = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", **os.environ}
    launcher = ["mpirun", "-n", "2", "--oversubscribe", "--mca", "btl", "self,vader"]
    wrapper = [sys.executable, "-m", "counterd", "run", "-o", "out", "--"]
    done = subprocess.run(
        [*launcher, *wrapper, program], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stderr.count("Verdict") == 1, done.stderr
    (verdict,) = json.loads(cli("classify", "out", "--json").stdout)["jobs"]
    assert (verdict["ranks"]["found"], verdict["ranks"]["straggler"]) == (2, 1)
    next((tmp_path / "out").glob("*.rank1.*")).unlink()
    assert "missing, and in none of these figures: rank 1" in cli("classify", "out").stdout
