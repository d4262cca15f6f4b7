"""The jobs that shared a node with this one."""

from counterd.store.reader import Job


def neighbours_on_other_cpus(job: Job) -> list[str]:
    """The uuids of those that were never allowed on its CPUs."""
    query = "SELECT neighbour FROM overlaps WHERE job = ?1 GROUP BY 1 HAVING max(shared_cpus) = 0"
    return [uuid for (uuid,) in job.query(query)]
