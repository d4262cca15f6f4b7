"""Threads that write to their own variables in one cache line, and so pass it to and fro."""

from counterd.classifiers.findings.found import NOTABLE, Found, found_in
from counterd.classifiers.findings.profile import Profile, is_most


def find(job: Profile) -> Found | None:
    sharing = job.own_spots(lambda s: s.instruction.sharing == "false")
    lines = {spot.calls.where for spot in sharing}
    spots = job.own_spots(lambda s: s.calls.where in lines and s.state == "user")
    return found_in(job, spots, "") if is_most(job.share(sharing), NOTABLE) else None
