"""Time that goes to opening, making and removing files, rather than to their data."""

import re

from counterd.classifiers.findings.found import Found, found_in
from counterd.classifiers.findings.profile import Profile

UNLESS = ("process-starts", "fsync")

_OPENING = re.compile(
    r"(^|_)(open(at)?|creat|unlink(at)?|rename(at)?|mkdir(at)?|rmdir|getdents)(64)?(_nocancel|_2)?$"
)
_BESIDE = re.compile(
    r"(^|_)(close|[lf]?x?stat(at|x)?|newfstatat|f?access(at)?|ioctl|lseek)(64)?(_nocancel)?$"
)
_TRANSFER = re.compile(r"(^|_)p?(read|write)v?(64)?(_nocancel)?$")
_IMPORT = re.compile(r"importlib")
_LEAST_SHARE = 0.25
_LEAST_OPENING, _LEAST_OF_CALLS, _FEWEST_SEEN = 0.08, 0.4, 3


def find(job: Profile) -> Found | None:
    own = job.script_or_own_spots(lambda s: not s.calls.any_function(_IMPORT))

    def seen(names: re.Pattern[str]) -> int:
        return sum(
            s.samples for s in own if s.calls.ends_in(names) or names.search(s.wait_call or "")
        )

    opening, beside, transfers = map(seen, (_OPENING, _BESIDE, _TRANSFER))
    calls = opening + beside + transfers
    if (
        opening + beside < max(_FEWEST_SEEN, _LEAST_OF_CALLS * calls)
        or opening < _LEAST_OPENING * calls
    ):
        return None
    spots = [spot for spot in own if spot.state == "kernel" or spot.wait_kind == "file"]
    return found_in(job, spots, "", least=_LEAST_SHARE)
