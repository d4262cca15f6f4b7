"""What the recorder asks of the sampled sites that it has stored."""

from counterd.store.reader import Job


def last_site_number(job: Job) -> int:
    """Functions and sites are numbered from one counter, and a site after its function."""
    ((last,),) = job.query("SELECT coalesce(max(site), 0) FROM sites WHERE job = ?1")
    return int(last)


def largest_reach_kb(job: Job) -> int:
    ((reach,),) = job.query("SELECT coalesce(max(abs(reach_kb)), 0) FROM samples WHERE job = ?1")
    return int(reach)
