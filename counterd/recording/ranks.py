"""Which rank of a parallel job this process is, as its launcher's environment says."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from counterd.store.service import LOCAL_RANKS, PART, RANK, Part
from counterd.store.writer import JobWriter

_SLURM = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "")
# Rank, size, rank on this node, ranks on this node. MPI's own come first, since all the ranks of
# an mpirun can inherit one SLURM_PROCID. A batch script has no SLURM_STEP_NUM_TASKS.
_LAUNCHERS = (
    tuple(f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    _SLURM,
    ("PALS_RANKID", "", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"),
    ("PMIX_RANK", "", "", ""),
)
_LAUNCH_IDS = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PALS_APID")
_JOB_IDS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")


class Rank(NamedTuple):
    launch: str
    rank: int
    size: int | None
    local_rank: int | None
    local_size: int | None

    @property
    def is_first_on_node(self) -> bool:
        return (self.rank if self.local_rank is None else self.local_rank) == 0

    @property
    def file_stem(self) -> str:
        digits = len(str((self.size or 1) - 1))
        return f"{self.launch}.rank{self.rank:0{digits}}.{_plain(os.uname().nodename)}"

    def describe(self, writer: JobWriter) -> None:
        writer.set_fact(PART, Part(self.launch, "rank", self.rank, self.size))
        writer.set_fact(RANK, self.rank)
        if self.local_size:
            writer.set_fact(LOCAL_RANKS, self.local_size)


def own_rank(env: Mapping[str, str] = os.environ) -> Rank | None:
    """None for a process that was launched alone."""
    for names in _LAUNCHERS:
        rank, size, local_rank, local_size = (_number(env.get(name, "")) for name in names)
        if rank is None or (names[1] and size is None):
            continue
        # Slurm sets PMI's and PMIx's variables too, but no local rank among them.
        if (names == _SLURM or local_rank is None) and rank == 0 and _is_in_srun_shell(env):
            continue
        if size == 1:
            return None
        launch = next((env[name] for name in _JOB_IDS if name in env), "")
        if size is not None and _number(env.get("SLURM_STEP_NUM_TASKS", "")) == size:
            launch += f".{env.get('SLURM_STEP_ID', '')}"
            if local_rank is None:
                local_rank = _number(env.get("SLURM_LOCALID", ""))
            local_size = local_size or _slurm_tasks_here(env)
        else:
            launch += f".{next((env[name] for name in _LAUNCH_IDS if name in env), 'mpi')}"
        return Rank(_plain(launch.strip(".")), rank, size, local_rank, local_size)
    return None


def _is_in_srun_shell(env: Mapping[str, str]) -> bool:
    """`srun --pty -n8 bash` makes the shell task 0 of 8, and what is typed there runs only once.

    The tasks of an srun that is typed there inherit SLURM_PTY_PORT, but have no terminal.
    """
    task = _number(env.get("SLURM_TASK_PID", ""))
    if "SLURM_PTY_PORT" not in env or env.get("SLURM_PROCID") != "0" or task == os.getpid():
        return False
    with suppress(OSError):
        return str(Path(f"/proc/{task}/fd/0").readlink()).startswith("/dev/pts/")
    return True


def _slurm_tasks_here(env: Mapping[str, str]) -> int | None:
    """From a list such as `4(x2),3`."""
    node = _number(env.get("SLURM_NODEID", ""))
    for tasks, nodes in re.findall(
        r"(\d+)(?:\(x(\d+)\))?", env.get("SLURM_STEP_TASKS_PER_NODE", "")
    ):
        if node is not None and (node := node - int(nodes or 1)) < 0:
            return int(tasks)
    return None


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


def _plain(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text, flags=re.ASCII)[:80]
