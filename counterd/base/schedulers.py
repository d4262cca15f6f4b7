"""What the schedulers' variables tell of a job, under names of our own.

The hooks start through here, so it imports nothing. `store/allocation.py` makes numbers of them.
"""

from collections.abc import Mapping

LONGEST_TEXT = 200
_JOB_IDS = {"slurm": "SLURM_JOB_ID", "pbs": "PBS_JOBID", "lsf": "LSB_JOBID"}
_VARIABLES = {
    "slurm": {
        "name": "SLURM_JOB_NAME",
        "account": "SLURM_JOB_ACCOUNT",
        "cluster": "SLURM_CLUSTER_NAME",
        "partition": "SLURM_JOB_PARTITION",
        "restart": "SLURM_JOB_RESTART_COUNT",
        "sluid": "SLURM_JOB_SLUID",
        "array": "SLURM_ARRAY_JOB_ID",
        "task": "SLURM_ARRAY_TASK_ID",
        "nodes": "SLURM_JOB_NUM_NODES",
        "tasks": "SLURM_NTASKS",
        "cpus_per_node": "SLURM_JOB_CPUS_PER_NODE",
        "mib_per_node": "SLURM_MEM_PER_NODE",
        "mib_per_cpu": "SLURM_MEM_PER_CPU",
        "gpus_here": "SLURM_JOB_GPUS",
        "gpus_per_node": "SLURM_GPUS_ON_NODE",
        "start": "SLURM_JOB_START_TIME",
        "deadline": "SLURM_JOB_END_TIME",
    },
    "pbs": {
        "name": "PBS_JOBNAME",
        "account": "PBS_ACCOUNT",
        "partition": "PBS_QUEUE",
        "cpus_per_node": "NCPUS",
    },
    "lsf": {
        "name": "LSB_JOBNAME",
        "account": "LSB_PROJECT_NAME",
        "partition": "LSB_QUEUE",
        "cpus": "LSB_DJOB_NUMPROC",
    },
}


def own_scheduler(env: Mapping[str, str]) -> str | None:
    return next((scheduler for scheduler, name in _JOB_IDS.items() if env.get(name)), None)


def job_id(scheduler: str, env: Mapping[str, str]) -> str | None:
    job, index = env.get(_JOB_IDS[scheduler]), env.get("LSB_JOBINDEX", "")
    if scheduler == "lsf" and job and index.isdecimal() and int(index):
        return f"{job}[{index}]"
    return job


def job_details(scheduler: str, env: Mapping[str, str]) -> dict[str, str]:
    found = {key: env.get(name, "") for key, name in _VARIABLES[scheduler].items()}
    if scheduler == "slurm":  # a job has another name for it than its hooks have
        found["restart"] = found["restart"] or env.get("SLURM_RESTART_COUNT", "")
    return {key: text[:LONGEST_TEXT] for key, text in found.items() if text}
