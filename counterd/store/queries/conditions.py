"""Under what conditions a job was measured, to tell whether two jobs can be compared."""

from counterd.store.reader import Job


def gpu_names(job: Job) -> list[str]:
    query = "SELECT DISTINCT name FROM gpu_devices WHERE job = ?1 AND name NOT NULL ORDER BY name"
    return [name for (name,) in job.query(query)]


def has_reading_below(job: Job, coverage: float) -> bool:
    """Whether a counter ever ran for less than this share of the time that it was enabled."""
    query = "SELECT 1 FROM readings WHERE job = ?1 AND running_ns < enabled_ns * ?2 LIMIT 1"
    return any(job.query(query, coverage))
