"""What the scheduler gave a command, as its environment tells. The daemon learns it elsewhere."""

import os

from counterd.base.schedulers import job_details, job_id, own_scheduler
from counterd.recording.subjects import Subject


def open_source(job: Subject) -> None:
    """There is nothing to read on a tick."""
    scheduler = own_scheduler(os.environ) if job.is_held else None  # else it has not our variables
    if scheduler and (name := job_id(scheduler, os.environ)):
        from counterd.store.allocation import ALLOCATION, from_details

        details = {"restart": "0"} if scheduler == "slurm" else {}
        details |= job_details(scheduler, os.environ)
        job.recording.writer.set_fact(ALLOCATION, from_details(scheduler, name, details))
