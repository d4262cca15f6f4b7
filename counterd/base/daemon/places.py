"""What readers of an archive may know of the folders that the daemon writes."""

import os
from pathlib import Path

# Beside the jobs of one node. A folder that has it lacks the other nodes' parts of a job.
WORK_FOLDER = ".work"
# A job's folder that has been quiet this long gets no further file, unless the daemon first
# names it, as `UID.FOLDER`, in the archive's `REOPENED`. So a report need not look into old ones.
SEALED_AFTER_S = 86_400
REOPENED = ".reopened"
_LEVELS_BELOW_STATE = 3  # jobs/UID/JOB


def is_archived(path: str) -> bool:
    """Whether it lies as `UID/JOB/JOB.*.db`, where a file is replaced but never changed."""
    uid, folder, name = f"//{path}".rsplit("/", 3)[-3:]
    is_the_jobs = name.startswith(f"{folder.partition('.')[0]}.") and name.endswith(".db")
    return uid.isdecimal() and is_the_jobs


def is_one_nodes(path: str) -> bool:
    """Whether a job file lies among those of a single node."""
    folders = Path(path).absolute().parents[: _LEVELS_BELOW_STATE + 1]
    return any(os.path.lexists(folder / WORK_FOLDER) for folder in folders)
