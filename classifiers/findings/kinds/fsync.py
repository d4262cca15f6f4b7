"""Waiting for the disk to confirm each of many small writes."""

import re

from counterd.classifiers.findings.found import Found, found_in
from counterd.classifiers.findings.profile import Profile, most_of

_SYNC = re.compile(r"fsync|fdatasync|msync|sync_file_range|syncfs")
_WRITE = re.compile(r"write")
_DATABASE = re.compile(r"(-journal|-wal|\.db|\.sqlite3?)$")
_FEWEST_WAITS = 100
_SMALL_BYTES = 1 << 16  # a wait; so a plain write waits only if its file was opened with O_SYNC


def find(job: Profile) -> Found | None:
    is_small = job.moved_bytes < _SMALL_BYTES * job.switches and job.time.storage_bytes > 0
    syncing = [
        spot
        for spot in job.spots
        if spot.wait_kind == "file"
        and (
            _SYNC.search(spot.wait_call or "") or (is_small and _WRITE.search(spot.wait_call or ""))
        )
    ]
    if job.switches < _FEWEST_WAITS or not syncing:
        return None
    # Half of such a loop can be the kernel's work for the same calls.
    lines = {spot.calls.where for spot in syncing}
    spots = syncing + [s for s in job.spots if s.state == "kernel" and s.calls.where in lines]
    is_database = most_of((s for s in syncing if _DATABASE.search(s.wait_target or "")), syncing)
    target = max(syncing, key=lambda spot: spot.seconds).wait_target or "a file"
    return found_in(job, spots, "database" if is_database else "", target=target)
