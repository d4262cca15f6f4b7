"""What a library or function belongs to: MPI, a runtime of threads, or an interpreter."""

import re
from functools import cache

_MPI_LIBRARY = re.compile(
    r"lib(p?mpi|mpich|impi|open-pal|open-rte|pmi[x2]?|hcoll|sharp|pami"
    r"|fabric|uc[cmpst]|psm[23]?|cxi|efa|mlx[45]|ibverbs|rdmacm|xpmem"  # transports
    r"|[nr]?ccl)([._-]|fort|cxx).*"  # collectives between GPUs
    r"|lib[\w.-]+-fi\.so.*"  # libfabric loads any provider that is named so
    r"|mca_\w+\.so|libmca_.*"
)
_MPI_FUNCTION = re.compile(
    r"P?MPI_[A-Z]|MPI(DI?U?|R|C|I)_|ompi_|opal_|mca_(btl|pml|coll)_|uc[pt]_|ofi_"
)
SYSTEM_LIBRARY = re.compile(r"libc[.-]|libpthread|libevent|\[vdso]")
_THREAD_LIBRARY = re.compile(r"lib(gomp|i?omp5?|nvomp|craymp|xlsmp|tbb)[.-].*")
_THREAD_FUNCTION = re.compile(
    r"_*(GI_+)?(pthread_(mutex|cond|barrier|spin|rwlock)|lll_lock|futex_|(new_)?sem_(wait|post))"
    r"|gomp_\w*(barrier|mutex|sem)|__kmp_\w*(wait|barrier|yield)|blas_thread_server|exec_blas_async_wait"
)

_GPU_DRIVER = re.compile(
    r"lib(cuda|cudart|nvidia-opencl|amdhip64|hsa-runtime64|ze_intel_gpu)[.-].*"
)
_MPI_CALL = re.compile(r"P?MPI_([A-Z][a-z_]+)|(?:p?mpi|ompi)_([a-z_]+?)_(?:f08_|f|_)?")
_INTERPRETERS = {
    "Python": re.compile(r"(lib)?python[\d.]*t?(\.so.*)?"),
    "R": re.compile(r"libR\.so"),
    "Octave": re.compile(r"liboctinterp\.so.*"),
    "Perl": re.compile(r"(lib)?perl[\d.]*(\.so.*)?"),
}
_SUPPORT_LIBRARY = re.compile(r"lib(c|m|stdc\+\+|gcc_s|pthread)[.-]|ld-|\[vdso]")


def is_mpi_library(library: str) -> bool:
    return ".so" in library and bool(_MPI_LIBRARY.fullmatch(library))


def is_thread_library(library: str) -> bool:
    return bool(_THREAD_LIBRARY.fullmatch(library))


def mpi_call(function: str) -> str | None:
    """The standard's name, from that of any binding."""
    found = _MPI_CALL.fullmatch(function)
    return found and f"MPI_{(found[1] or found[2]).capitalize()}"


@cache
def interpreter_of(library: str) -> str | None:
    return next((name for name, files in _INTERPRETERS.items() if files.fullmatch(library)), None)


@cache
def serves_any_code(library: str) -> bool:
    """Time in such a library says nothing of whose work it is."""
    return bool(_SUPPORT_LIBRARY.match(library))


@cache
def waiting_for(library: str, function: str | None, caller: str | None) -> str | None:
    """By the runtime that the code belongs to; a program's own name plays no part."""
    names = [name for name in (library, caller) if name and ".so" in name]
    if any(map(_MPI_LIBRARY.fullmatch, names)) or _MPI_FUNCTION.match(function or ""):
        return "communication"
    if any(map(_GPU_DRIVER.fullmatch, names)):
        return "gpu"
    if any(map(_THREAD_LIBRARY.fullmatch, names)) or _THREAD_FUNCTION.match(function or ""):
        return "sync"
    return "sync" if is_yield(function) else None


def is_yield(function: str | None) -> bool:
    return (function or "").endswith("sched_yield")
