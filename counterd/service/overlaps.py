"""Noting which jobs shared the node with one that ends."""

from collections.abc import Iterable

from counterd.service.job import LiveJob
from counterd.store.service import NEIGHBOUR_COUNT, NeighbourCount, Overlap

_MOST_OVERLAPS = 32  # for a job; all of them would grow with the square of a node's jobs


def note_neighbours(job: LiveJob, others: Iterable[LiveJob]) -> None:
    if job.identity.unseen:
        return
    for other in others:
        job.neighbours += _note(job, other)
        other.neighbours += _note(other, job)
    if job.neighbours > job.overlaps:
        count = NeighbourCount(job.neighbours, job.neighbours_on_its_cpus)
        job.writer.set_fact(NEIGHBOUR_COUNT, count)


def _note(job: LiveJob, other: LiveJob) -> bool:
    """Whether they ran at the same time."""
    shared = (job.cpu_mask & other.cpu_mask).bit_count()
    if job.overlaps < _MOST_OVERLAPS:
        offset_s = other.identity.origin - job.identity.origin
        start_s, end_s = max(0.0, offset_s), min(job.age_s, offset_s + other.age_s)
        if end_s <= start_s or job.identity.boot != other.identity.boot:
            return False
        span = round(start_s * 1e6), round(end_s * 1e6)
        same_user = job.identity.uid == other.identity.uid
        row = Overlap(other.writer.info.uuid, *span, len(other.cpus), shared, same_user)
        job.writer.append("overlaps", [row])
        job.overlaps += 1
    job.neighbours_on_its_cpus += shared > 0
    return True
