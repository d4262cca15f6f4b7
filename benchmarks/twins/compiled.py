"""The C programs of programs/twins.c, at several sizes and with several flags."""

import ctypes
import tempfile
import weakref
from functools import cache, partial
from itertools import product

from benchmarks.programs import build
from counterd.studies.calibration.twins.bench import REAL, Program

KIB, MIB = 1 << 10, 1 << 20
SMALL, TINY = 256 * KIB, 64 * KIB
FLAGS = {
    "O2": ["-O2"],
    "native": ["-O3", "-march=native"],
    "fast": ["-O3", "-march=native", "-ffast-math"],
    "O1": ["-O1"],
    "O0": ["-O0"],
}
# By family: its programs, and the two sizes in MiB beyond a core's own cache that they run at.
SIZED = {
    "stencil": ("jacobi heat seidel wave blur diffuse poisson red_black", 6, 192),
    "sparse": ("csr csr_banded coordinates ellpack csc gradients", 8, 160),
    "fft": ("radix2 split_parts stockham recursive_fft by_frequency", 4, 32),
    "n-body": ("gravity planets stars lennard_jones coulomb", 2, 64),
    "dense": ("product_ijk product_ikj product_tiled matrix_vector eliminate cholesky_row", 8, 150),
    "stream": ("triad total scale prefix copy integer_sum one_field", 5, 192),
    "slow stream": ("exponentials norms series checksum", 4, 64),
    "columns": ("transpose column_sums", 6, 128),
    "chase": ("linked_list walk", 4, 64),
    "table": ("histogram table_sum permute shuffle interpolate few_entries", 8, 192),
}
BRANCHING = {
    "sort": "quicksort partition_sort merge_sort heap_sort shell_sort library_sort",
    "search": "bisect hash_probe tree_descent",
    "choice": "filter rare_filter clamp classes bit_lengths alignment",
    "dispatch": "machine virtual_calls",
    "chance": "collatz euclid metropolis darts",
}
ARITHMETIC = "mandelbrot lorenz quadrature sines mixing recursion"
LOCKING = "busy_mutex rare_mutex busy_atomic rare_atomic busy_spin_lock rare_spin_lock"


@cache
def folder():
    return tempfile.TemporaryDirectory()


@cache
def library(flags):
    options = ["-shared", "-fPIC", "-fno-semantic-interposition", *FLAGS[flags]]
    loaded = ctypes.CDLL(build("twins", f"{folder().name}/{flags}.so", *options))
    loaded.begin.restype, loaded.step.restype = ctypes.c_void_p, ctypes.c_double
    return loaded


def step_of(name, flags, size, repeats=False):
    code = library(flags)
    state = ctypes.c_void_p(code.begin(ctypes.c_long(size), ctypes.c_long(repeats)))
    step = partial(code.step, state, getattr(code, name))
    weakref.finalize(step, code.end, state)
    step()  # which makes its data
    return step


def prepare(name, flags, size, repeating):
    steps = {REAL: step_of(name, flags, size)}
    if size > SMALL:
        steps["data"] = step_of(name, flags, SMALL)
    if repeating:
        steps[repeating] = step_of(name, flags, size, repeats=True)
    return steps


def program(family, name, flags, size, repeating=None, untested=()):
    made = partial(prepare, name, flags, size, repeating)
    return Program(f"{name}-{flags}-{size >> 10}k", family, made, untested)


def programs():
    found = []
    for family, (names, middle, large) in SIZED.items():
        for number, name in enumerate(names.split()):
            other = ("O1", "O0")[number % 2]
            sizes = {
                "O2": (SMALL, middle * MIB, large * MIB),
                "native": (middle * MIB // 2 * 3, large * MIB),
                "fast": (SMALL, large * MIB // 2),
                other: (large * MIB // 2,),
            }
            found += [program(family, name, f, size) for f in sizes for size in sizes[f]]
    for family, names in BRANCHING.items():
        for name in names.split():
            found += [program(family, name, f, TINY, "branch") for f in FLAGS if f != "fast"]
    # A repeated input would also fit the cache, so large data leaves the branches untested.
    for family, sizes in (("sort", [4 * MIB]), ("search", [8 * MIB, 192 * MIB])):
        for name in BRANCHING[family].split():
            for flags, size in product(("O2", "native"), sizes):
                found.append(program(family, name, flags, size, untested=("branch",)))
    for flags, size in product(("O2", "native"), (SMALL, 8 * MIB, 64 * MIB)):
        found.append(program("sort", "radix_sort", flags, size))
    for name, flags in product(ARITHMETIC.split(), ("O2", "fast", "O0")):
        found.append(program("arithmetic", name, flags, TINY))
    return found


def threaded():
    """The twin of one that locks has a lock for each thread."""
    found = []
    for flags in ("O2", "native"):
        found += [program("locks", name, flags, TINY, "sync") for name in LOCKING.split()]
        for name, size in product(("two_streams", "two_roots"), (SMALL, 192 * MIB)):
            found.append(program("two threads", name, flags, size))
    return found
