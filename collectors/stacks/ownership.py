"""Whether code is the user's own, or the system's or an installed package's."""

import re
from functools import lru_cache
from pathlib import Path

_PACKAGES = r"/(site|dist)-packages/|/lib(64)?/python\d[\d.]*t?(/|\.zip)|/node_modules/"
_INSTALLED_SOURCE = re.compile(
    rf"{_PACKAGES}|^<(?!string>|stdin>|ipython-)|^/usr/(local/)?(include|lib|lib64|bin|share)/"
    r"|/include/c\+\+/|/lib/(gcc|clang)/|/sysroot/|^/rustc/|^/rust/deps/|/\.cargo/(registry|git)/"
    r"|^/?library/(std|core|alloc)/|/rustlib/src/|^/opt/(intel|nvidia|rocm|cray)|/cuda[^/]*/include/"
)
_INSTALLED_MODULE = re.compile(
    rf"{_PACKAGES}|^/(usr/(local/)?)?(lib|lib32|lib64|libexec|bin|sbin)/|^/(snap|nix|gnu)/"
    r"|^/opt/(intel|nvidia|rocm|cray)|/\.rustup/|/R/.*/libs/|^\["
    # Wherever they are installed.
    r"|/(ld-|(python|perl)[\d.]*$|lib(c|m|stdc\+\+|gcc_s|gfortran|i?omp5?|gomp|mpi\w*|R|perl|jvm)[.-]"
    r"|lib(python|openblas|mkl))[^/]*$"
)
_LIBRARY_FUNCTION = re.compile(
    r"<?(std|core|alloc|__gnu_cxx|boost|Eigen)::|_[_a-zA-Z]|operator (new|delete)"
)
_COPIES_AN_OBJECT = re.compile(r"_ZN.*(C[1-5]|aS)E(RK|O)S\d*_$")
_MARKS_OF_A_MANAGER = ("conda-meta", ".spack", "easybuild")
_PARTS_OF_A_PREFIX = re.compile(r"/(bin|lib|lib64|libexec|include)/")


@lru_cache(maxsize=1024)
def is_own_source(path: str) -> bool:
    """By its name alone, so that the recorder never waits for a file system."""
    return not _INSTALLED_SOURCE.search(path)


@lru_cache(maxsize=1024)
def is_installed_by_name(path: str) -> bool:
    return bool(_INSTALLED_MODULE.search(path))


def is_own_module(path: str) -> bool:
    return not (is_installed_by_name(path) or is_managed(path))


def is_own_function(name: str) -> bool:
    """For a program without debug information, into which templates and libraries are linked."""
    return not _LIBRARY_FUNCTION.match(name)


def copies_an_object(symbol: str) -> bool:
    """C++ mostly writes these itself, on the line of the class. The line that copies says more."""
    return bool(_COPIES_AN_OBJECT.match(symbol))


def is_managed(path: str) -> bool:
    """Whether conda, Spack or EasyBuild has installed it."""
    return any(_is_prefix(path[: part.start()]) for part in _PARTS_OF_A_PREFIX.finditer(path))


@lru_cache(maxsize=1024)
def _is_prefix(folder: str) -> bool:
    try:
        return any(Path(f"{folder}/{mark}").exists() for mark in _MARKS_OF_A_MANAGER)
    except OSError:
        return False
