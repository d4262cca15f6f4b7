"""The C library's routines that exist once for each kind of processor.

A stripped library names none of them. If it is the one that we run on, our loader has chosen the
same ones as the job's.
"""

import ctypes
import os
from functools import cache

from counterd.collectors.samples.code import CodeReader
from counterd.collectors.samples.elf import build_of
from counterd.collectors.samples.maps import mapping_at, parse_maps
from counterd.collectors.samples.modules import place_of

_NAMES = ("memcpy", "memmove", "memset", "memcmp", "memchr", "strlen", "strcmp", "strchr", "strcpy")


def chosen_routines(build: str) -> dict[int, str]:
    """By their offsets in the file. Empty for any other module."""
    own_build, routines = _of_our_library()
    return routines if build == own_build else {}


@cache
def _of_our_library() -> tuple[str | None, dict[int, str]]:
    reader, library, build, routines = CodeReader(), ctypes.CDLL(None), None, {}
    mappings = parse_maps(reader.maps(os.getpid()))
    for name in _NAMES:
        address = ctypes.cast(library[name], ctypes.c_void_p).value or 0
        if (mapping := mapping_at(mappings, address)) and "/libc" in mapping.path:
            build = build or build_of(reader.head(os.getpid(), mapping))
            routines[place_of(address, mapping)] = name
    return build, routines
