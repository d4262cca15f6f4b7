import re
import shutil
import sys
import sysconfig

import pytest

import counterd

STUDY = """
from counterd.studies.runner.runs import Run
from counterd.studies.runner.launch import execute
from counterd.studies.runner.executor import Executor

runs = [Run(["sh", "-c", "echo job $SLURM_JOB_ID"], repeat=n, record=False) for n in range(6)]
slurm = {"memory": "1GB", "death_timeout": 600}
slurm["scheduler_options"] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
with Executor(1, slurm=slurm) as executor:
    for _, result in executor.one_per_worker(execute, runs, execute):
        print(result.stdout, end="")
"""
NOT_NEEDED = ("numpy*", "pandas*", "scipy*", "sklearn", "stats*", "pyarrow*", "llvmlite", "mypy*")


def test_runs_go_to_real_slurm_jobs(x86_guest, tmp_path):
    pytest.importorskip("dask_jobqueue")
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the guest's Python 3.11 cannot load this one's packages")
    opt, share = tmp_path / "opt", tmp_path / "share"
    ignore = shutil.ignore_patterns(*NOT_NEEDED)
    shutil.copytree(
        sysconfig.get_path("purelib"),
        opt,
        ignore=lambda at, names: ignore(at, names) if at == sysconfig.get_path("purelib") else (),
    )
    shutil.copytree(counterd.__path__[0], opt / "counterd", dirs_exist_ok=True)
    share.mkdir()
    (opt / "study.py").write_text(STUDY)
    script = """
        export PYTHONPATH=/opt
        cd /tmp
        timeout 1200 python3 /opt/study.py || cat slurm-*.out
    """
    outcome = x86_guest(share, script, opt=opt, timeout=1500)
    assert len(re.findall(r"^job \d+$", outcome.output, re.MULTILINE)) == 6, outcome.output
