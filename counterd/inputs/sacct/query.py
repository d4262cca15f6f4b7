"""Asking sacct, where there is one."""

import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.inputs.sacct.table import FORMAT

_PATIENCE_FOR_JOB_S, _PATIENCE_FOR_PERIOD_S = 20, 1800


def has_sacct() -> bool:
    return shutil.which("sacct") is not None


def save_job(job: str, user: str | None, path: Path) -> None:
    """Every attempt of a job, or of an array's tasks."""
    _save([f"--jobs={job}", _whose(user)], path, _PATIENCE_FOR_JOB_S)


def save_period(since: float, until: float | None, user: str | None, path: Path) -> None:
    times = {"starttime": since, "endtime": until or time.time()}
    options = [
        f"--{name}={time.strftime('%Y-%m-%dT%H:%M:%S', time.localtime(moment))}"
        for name, moment in times.items()
    ]
    _save([_whose(user), *options], path, _PATIENCE_FOR_PERIOD_S)


def slurm_environment() -> dict[str, str]:
    """Without the user's own defaults, which change what Slurm's commands print."""
    own = {
        key: text for key, text in os.environ.items() if not key.startswith(("SACCT_", "SQUEUE_"))
    }
    return own | {"SLURM_TIME_FORMAT": "%s", "LC_ALL": "C"}


def _whose(user: str | None) -> str:
    return f"--user={user}" if user else "--allusers"


def _save(options: Sequence[str], path: Path, patience_s: float) -> None:
    command = [
        "sacct",
        "--parsable2",
        "--duplicates",
        "--noconvert",
        f"--format={FORMAT}",
        *options,
    ]
    try:
        with path.open("wb") as file:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.PIPE,
                env=slurm_environment(),
                timeout=patience_s,
                check=False,
            )
    except subprocess.TimeoutExpired as error:
        raise CounterdError(f"sacct did not answer in {patience_s} s") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CounterdError(f"sacct failed: {said or f'status {done.returncode}'}")
