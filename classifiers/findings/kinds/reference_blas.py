"""Linear algebra in the reference BLAS, which is not tuned for any processor."""

import re

from counterd.classifiers.findings.found import Found, found_in, gain
from counterd.classifiers.findings.profile import Profile

# A tuned library spends its time in kernels below these routines, and never in them.
_ROUTINE = re.compile(r"^[sdcz](gemm|gemv|syrk|syr2k|symm|symv|trsm|trmm|ger|herk|hemm)_$")
_LIBRARY = re.compile(r"lib(R?blas|lapack)")


def find(job: Profile) -> Found | None:
    in_blas = [spot for spot in job.spots if _LIBRARY.match(spot.calls.library or "")]
    found = found_in(job, [spot for spot in in_blas if spot.calls.ends_in(_ROUTINE)], "")
    return found and found._replace(gain_at_most=gain(job, job.share(in_blas)))
