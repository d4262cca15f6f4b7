"""Naming the frames of a job whose recorder could not: the daemon's, or one that was killed."""

import os
import pwd
from contextlib import suppress

from counterd.store.queries.stacks import has_native_frames
from counterd.store.reader import Job
from counterd.store.stacks import NAMING


def named(job: Job) -> Job:
    """A copy in memory. Naming opens the paths that the job used, so only its owner may."""
    if job.has(NAMING) or not has_native_frames(job) or not _is_the_callers(job):
        return job
    from counterd.recording.naming import name_frames
    from counterd.store.writer import Store

    job.check()
    writer = Store(job.path).merge(job)
    name_frames(writer)
    return writer.job()


def _is_the_callers(job: Job) -> bool:
    uid = os.getuid()
    with suppress(KeyError, OSError):
        is_trusted = uid != 0 or job.path.stat().st_uid == 0  # any user can write "root" in a file
        return is_trusted and (
            job.info.user == str(uid) or job.info.user == pwd.getpwuid(uid).pw_name
        )
    return False
