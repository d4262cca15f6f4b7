"""Linear algebra in the reference BLAS, which is not tuned for any processor."""

import re

from counterd.classifiers.findings.found import Found, found_in, gain
from counterd.classifiers.findings.profile import Profile, most_of

# A tuned library spends its time in kernels below these routines, and never in them.
_ROUTINE = re.compile(
    r"^(cblas_)?[sdcz](gemm|gemv|syrk|syr2k|symm|symv|trsm|trmm|ger|herk|hemm)(?(1)|_)$"
)
_LIBRARY = re.compile(r"lib(R?blas|R?lapack|gslcblas)")


def find(job: Profile) -> Found | None:
    in_blas = [spot for spot in job.spots if _LIBRARY.match(spot.calls.library or "")]
    in_gsl = most_of((spot for spot in in_blas if "gsl" in (spot.calls.library or "")), in_blas)
    in_routines = [spot for spot in in_blas if spot.calls.ends_in(_ROUTINE)]
    found = found_in(job, in_routines, "gsl" if in_gsl else "")
    return found and found._replace(gain_at_most=gain(job, job.share(in_blas)))
