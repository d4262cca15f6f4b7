"""Scheduler hooks. They tell the daemon what the scheduler knows, and never fail or linger.

The installed scripts run `python -I -m counterd.service.hooks SOCKET SECONDS HOOK [ARGUMENT...]`.
A hook opens no file, and uses no path or name that came from the job.
"""

import os
import sys
import time
from collections.abc import Mapping, Sequence

from counterd.base.daemon.client import ask
from counterd.base.schedulers import LONGEST_TEXT, job_details, job_id

HOOKS = (
    *("slurm-prolog", "slurm-epilog"),
    *("pbs-prologue", "pbs-epilogue"),
    *("lsf-pre-exec", "lsf-post-exec"),
)
_PBS_STATES = {-29: "TIMEOUT", -28: "TIMEOUT", -27: "OUT_OF_MEMORY", -26: "OUT_OF_MEMORY"}
_PBS_COUNTS = {"ncpus": "cpus", "ngpus": "gpus", "nodect": "nodes"}
_PBS_SIGNAL_BASE = 256
_MIB_IN = {"kb": 2**-10, "mb": 1, "gb": 2**10, "tb": 2**20}


def describe(hook: str, arguments: Sequence[str], env: Mapping[str, str]) -> dict[str, object]:
    """The request that a hook sends."""
    scheduler = hook.partition("-")[0]
    ended = HOOKS.index(hook) % 2 == 1
    # LSF passes on the job's own environment, so it is not trusted to name the owner.
    job, user, details = job_id(scheduler, env), None, job_details(scheduler, env)
    if scheduler == "slurm":
        job, user = job or env.get("SLURM_JOBID"), env.get("SLURM_JOB_UID")
        code = from_wait_status(env.get("SLURM_JOB_EXIT_CODE"))
        if ended:  # by now it is the time at which the job did end
            details.pop("deadline", None)
        if ended and "restart" in details:
            details["restart_at_end"] = details.pop("restart")
        if _first_host(env.get("SLURM_NODELIST", "")) == env.get("SLURMD_NODENAME"):
            details["is_first_node"] = "yes"
    elif scheduler == "pbs":
        given = dict(enumerate(arguments, 1))
        job, user, code = given.get(1), given.get(2), _number(given.get(10))
        details = _pbs_details(given, code)
        if code is not None and code > _PBS_SIGNAL_BASE:
            code = _PBS_SIGNAL_BASE - code
        elif code is not None and code < 0:  # PBS's own reasons, not signals
            code = None
    else:
        code = from_wait_status(env.get("LSB_JOBEXIT_STAT"))
    return {
        "do": "end" if ended else "begin",
        "scheduler": scheduler,
        "job": job,
        "user": user,
        "details": details,
        "exit_code": code if ended else None,
    }


def _first_host(hosts: str) -> str:
    """Of a list such as `node[07-09,12],big1`."""
    before, bracket, rest = hosts.partition("[")
    if "," in before or not bracket:
        return before.partition(",")[0]
    numbers, _, after = rest.partition("]")
    return before + numbers.partition(",")[0].partition("-")[0] + _first_host(after)


def _pbs_details(arguments: Mapping[int, str], code: int | None) -> dict[str, str]:
    limits = dict(item.partition("=")[::2] for item in arguments.get(6, "").split(","))
    memory, clock = limits.get("mem", "").lower(), limits.get("walltime", "").split(":")
    found: dict[str, object] = {
        "name": arguments.get(4),
        "partition": arguments.get(8),
        "account": None if arguments.get(9) == "null" else arguments.get(9),
        "restart": limits.get("restarts"),
        "state": _PBS_STATES.get(code or 0),
        "mib": round((_number(memory[:-2]) or 0) * _MIB_IN.get(memory[-2:], 0)),
        "time_limit_s": sum((_number(n) or 0) * 60**place for place, n in enumerate(clock[::-1])),
        **{ours: limits.get(theirs) for theirs, ours in _PBS_COUNTS.items()},
    }
    return {key: str(value)[:LONGEST_TEXT] for key, value in found.items() if value}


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


def from_wait_status(text: str | None) -> int | None:
    status = _number(text)
    if status is None or not 0 <= status <= 0xFFFF:
        return None
    return -(status & 0x7F) or status >> 8


if __name__ == "__main__":
    if verdict := run_hook(sys.argv[1], 0.7 * float(sys.argv[2]), sys.argv[3], sys.argv[4:]):
        sys.stdout.write(verdict + "\n")
