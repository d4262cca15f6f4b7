"""Which sources gave data, and in which ticks."""

from counterd.store.reader import Job

_TICKS = {
    "accounting": "SELECT tick FROM usage WHERE job = ?1 AND user_us IS NOT NULL",
    "samples": "SELECT tick FROM samples WHERE job = ?1",
    "stacks": "SELECT tick FROM stack_samples WHERE job = ?1",
    "node": "SELECT tick FROM node WHERE job = ?1",
    "gpu": "SELECT tick FROM gpu_samples WHERE job = ?1",
}


def ticks_by_source(job: Job) -> dict[str, set[int]]:
    return {source: {tick for (tick,) in job.query(query)} for source, query in _TICKS.items()}


def has_gpu(job: Job) -> bool:
    return any(job.query("SELECT 1 FROM gpu_devices WHERE job = ?1 LIMIT 1"))
