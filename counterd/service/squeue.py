"""Asking Slurm's controller about a job, for what no hook is told: its name, limits and state."""

import math
import subprocess
from typing import NamedTuple

from counterd.base.errors import CounterdError
from counterd.base.schedulers import LONGEST_TEXT
from counterd.inputs.sacct import values
from counterd.inputs.sacct.query import slurm_environment
from counterd.service.hooks import from_wait_status
from counterd.store.allocation import FINAL_STATES, Allocation

_PATIENCE_S = 20
_UNKNOWN_JOB = "Invalid job id"
_WAITING_STATES = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT")
# The name comes last, as it may hold anything.
_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "State", "Account", "Partition", "Cluster"),
    *("RestartCnt", "tres-alloc", "NumTasks", "TimeLimit", "StartTime", "EndTime", "UserID"),
    *("exit_code", "Name"),
)


class Answer(NamedTuple):
    """Of the job's latest attempt. Its `state` is None until it has one that lasts."""

    allocation: Allocation
    exit_code: int | None
    is_waiting: bool  # for another attempt
    uid: int | None


def ask_slurm(job: str) -> Answer | None:
    """None if there is no squeue, or if Slurm has forgotten the job or hides it from us."""
    layout = ",".join(f"{field}:|" for field in _FIELDS).removesuffix("|")
    try:
        done = subprocess.run(
            ["squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={layout}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=slurm_environment(),
            timeout=_PATIENCE_S,
            check=False,
        )
    except FileNotFoundError:
        return None
    except subprocess.TimeoutExpired as error:
        raise CounterdError(f"squeue did not answer in {_PATIENCE_S} s") from error
    if done.returncode and _UNKNOWN_JOB not in done.stderr:
        said = done.stderr.strip().rpartition("\n")[2]
        raise CounterdError(f"squeue failed: {said or f'status {done.returncode}'}")
    # An array's own id lists all its tasks.
    rows = (line.split("|", len(_FIELDS) - 1) for line in done.stdout.split("\n"))
    row = next((row for row in rows if len(row) == len(_FIELDS) and row[0] == job), None)
    return None if row is None else _answer(dict(zip(_FIELDS, row, strict=True)))


def _answer(row: dict[str, str]) -> Answer:
    cpus, memory, nodes, gpus = values.resources(row["tres-alloc"])
    start, end, state = values.moment(row["StartTime"]), values.moment(row["EndTime"]), row["State"]
    is_waiting = state in _WAITING_STATES or (state == "COMPLETING" and math.isnan(end))
    is_final, is_task = state in FINAL_STATES and not is_waiting, row["ArrayTaskID"].isdecimal()
    has_ended = (is_final or state == "COMPLETING") and end >= start
    allocation = Allocation(
        "slurm",
        row["JobID"],
        cluster=_text(row["Cluster"]),
        name=_text(row["Name"]),
        account=_text(row["Account"]),
        partition=_text(row["Partition"]),
        state=state if is_final else None,
        array=row["ArrayJobID"] if is_task else None,
        task=int(row["ArrayTaskID"]) if is_task else None,
        attempt=values.whole(values.number(row["RestartCnt"]) + 1),
        started_at=values.known(start),
        elapsed_s=end - start if has_ended else None,
        nodes=values.whole(nodes),
        tasks=values.whole(values.number(row["NumTasks"])) or None,
        cpus=values.whole(cpus),
        memory=values.whole(memory),
        gpus=values.whole(gpus),
        time_limit_s=values.known(values.time_limit(row["TimeLimit"])),
    )
    code = from_wait_status(row["exit_code"]) if is_final else None
    uid = int(row["UserID"]) if row["UserID"].isdecimal() else None
    return Answer(allocation, code, is_waiting, uid)


def _text(cell: str) -> str | None:
    return None if cell in ("", "(null)", "N/A") else cell[:LONGEST_TEXT]
