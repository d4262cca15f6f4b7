"""What the recorder asks of the sampled sites that it has stored."""

from counterd.store.reader import Job


def largest_reach_kb(job: Job) -> int:
    ((reach,),) = job.query("SELECT coalesce(max(abs(reach_kb)), 0) FROM samples WHERE job = ?1")
    return int(reach)
