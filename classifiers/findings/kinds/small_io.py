"""Very many reads or writes of a few bytes each."""

import re

from counterd.classifiers.findings.found import NOTABLE, Found, found_in
from counterd.classifiers.findings.profile import Profile

UNLESS = ("fsync", "many-files", "round-trips", "process-starts", "polling")

_SMALL_BYTES, _FEWEST_CALLS = 1024, 5000
_TRANSFER = re.compile(r"(^|_)p?(read|write)v?(64)?(_nocancel)?$")
_SEEK, _LEAST_SEEKING = re.compile(r"(^|_)lseek(64)?$"), 0.15
_MOST_A_CALL_S = 20e-6  # of the kernel's time; beyond it, something else takes that time


def find(job: Profile) -> Found | None:
    if job.io_calls < _FEWEST_CALLS:
        return None
    if job.moved_bytes > _SMALL_BYTES * job.io_calls:
        return _seeking(job)
    waiting = [
        s for s in job.spots if s.wait_kind == "file" and _TRANSFER.search(s.wait_call or "")
    ]
    calling = [s for s in job.spots if s.calls.ends_in(_TRANSFER) and s.state == "user"]
    in_kernel = [spot for spot in job.spots if spot.state == "kernel"]
    kernel_s = min(job.time.system, _MOST_A_CALL_S * job.io_calls)
    share = kernel_s / job.time.own + job.share(waiting + calling)
    if share < NOTABLE:
        return None
    figures = {"calls": job.io_calls, "bytes": job.moved_bytes / job.io_calls}
    found = found_in(job, in_kernel + waiting + calling, "", least=0, **figures)
    return (found or Found("", share, figures=figures))._replace(share=min(1.0, share))


def _seeking(job: Profile) -> Found | None:
    """A stream fills its whole buffer again after each seek, so its reads look large."""
    seeks = job.own_spots(lambda s: s.calls.ends_in(_SEEK))
    if job.share(seeks) < _LEAST_SEEKING:
        return None
    transfers = job.own_spots(lambda s: s.calls.ends_in(_TRANSFER))
    return found_in(job, transfers + seeks, "seeking", calls=job.io_calls)
