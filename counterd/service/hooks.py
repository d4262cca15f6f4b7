"""Scheduler hooks. They tell the daemon what the scheduler knows, and never fail or linger.

The installed scripts run `python -I -m counterd.service.hooks SOCKET SECONDS HOOK [ARGUMENT...]`.
A hook opens no file, and uses no path or name that came from the job.
"""

import os
import sys
import time
from collections.abc import Mapping, Sequence

from counterd.base.daemon.client import ask

HOOKS = (
    *("slurm-prolog", "slurm-epilog"),
    *("pbs-prologue", "pbs-epilogue"),
    *("lsf-pre-exec", "lsf-post-exec"),
)
LONGEST_TEXT = 200
_SLURM_DETAILS = {
    "account": "SLURM_JOB_ACCOUNT",
    "cluster": "SLURM_CLUSTER_NAME",
    "partition": "SLURM_JOB_PARTITION",
    "nodes": "SLURM_JOB_NUM_NODES",
    "restart": "SLURM_JOB_RESTART_COUNT",
    "sluid": "SLURM_JOB_SLUID",
    "name": "SLURM_JOB_NAME",
}


def describe(hook: str, arguments: Sequence[str], env: Mapping[str, str]) -> dict[str, object]:
    """The request that a hook sends."""
    scheduler = hook.partition("-")[0]
    ended = HOOKS.index(hook) % 2 == 1
    if scheduler == "slurm":
        job, user = env.get("SLURM_JOB_ID") or env.get("SLURM_JOBID"), env.get("SLURM_JOB_UID")
        details = {key: env.get(name) for key, name in _SLURM_DETAILS.items()}
        code = _from_wait_status(env.get("SLURM_JOB_EXIT_CODE"))
    elif scheduler == "pbs":
        given = dict(enumerate(arguments, 1))
        job, user = given.get(1), given.get(2)
        details = {"name": given.get(4), "partition": given.get(8), "account": given.get(9)}
        code = _number(given.get(10))
        if code is not None and code > 256:  # PBS adds 256 to a signal
            code = 256 - code
        elif code is not None and code < 0:  # PBS's own reasons, not signals
            code = None
    else:
        # LSF passes on the job's own environment, so it is not trusted to name the owner.
        job, user = env.get("LSB_JOBID"), None
        if job and _number(env.get("LSB_JOBINDEX")):
            job += f"[{env['LSB_JOBINDEX']}]"
        details = {"name": env.get("LSB_JOBNAME"), "partition": env.get("LSB_QUEUE")}
        code = _from_wait_status(env.get("LSB_JOBEXIT_STAT"))
    return {
        "do": "end" if ended else "begin",
        "scheduler": scheduler,
        "job": job,
        "user": user,
        "details": {key: value[:LONGEST_TEXT] for key, value in details.items() if value},
        "exit_code": code if ended else None,
    }


def run_hook(socket: str, wait_s: float, hook: str, arguments: Sequence[str]) -> str | None:
    """After a job, its verdict in one line, if the daemon has it in time. Never raises."""
    try:
        request = describe(hook, arguments, os.environ)
        deadline = time.monotonic() + wait_s
        line = ask(socket, {**request, "deadline": deadline - 0.05}, wait_s).get("line")
    except Exception:
        return None
    return line if isinstance(line, str) and line.isprintable() else None


def _number(text: str | None) -> int | None:
    try:
        return int(text or "")
    except ValueError:
        return None


def _from_wait_status(text: str | None) -> int | None:
    status = _number(text)
    if status is None or not 0 <= status <= 0xFFFF:
        return None
    return -(status & 0x7F) or status >> 8


if __name__ == "__main__":
    if verdict := run_hook(sys.argv[1], 0.7 * float(sys.argv[2]), sys.argv[3], sys.argv[4:]):
        sys.stdout.write(verdict + "\n")
