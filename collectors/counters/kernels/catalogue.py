"""The kernels for one core: each loop, with a buffer that suits the core's caches."""

import mmap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from counterd.collectors.counters.kernels import arm64, x86
from counterd.collectors.counters.kernels.loops import Loop
from counterd.collectors.machine import Cache

ARCHITECTURES = {"x86_64": x86, "aarch64": arm64}

_BEYOND = 4  # times a cache's size, so that it cannot keep much of the buffer
_LEAST_MEMORY = 256 << 20  # some last-level caches are not advertised
_PAGES_BEYOND_TLB = 16384
_SMALL_BUFFER = 8192


class Kernel(NamedTuple):
    """Kernels of one `kind` are held to the same expectations."""

    name: str
    kind: str
    loop: Loop
    buffer: int = _SMALL_BUFFER  # bytes, a power of two
    huge_pages: bool = True
    warm_turns: int = 1
    seconds: float = 0.02  # of one run


def kernels(
    architecture: str, cpuinfo: Mapping[str, str], caches: Sequence[Cache], line: int
) -> list[Kernel]:
    code, sizes = ARCHITECTURES[architecture], [cache.size for cache in caches]
    plain = ("additions", "branches", "loads", "stores", "coin_flips", "jumps", "products")
    found = [Kernel(kind.replace("_", " "), kind, getattr(code, kind)()) for kind in plain]
    for name, loop in code.arithmetic(cpuinfo).items():
        found.append(Kernel(name, "scalar" if loop.flops == 1 else "vector", loop))
    chase = code.chase(line)
    for level, inner, own in zip((2, 3), sizes, sizes[1:], strict=False):
        # Other cores use the third level too, so less of it is ours.
        if (buffer := _beyond(inner)) <= own // (2 if level == 2 else _BEYOND):
            kind = f"chase_l{level}"
            found.append(Kernel(f"chase in L{level}", kind, chase, buffer, True, buffer // line))
    memory = max(_beyond(max(sizes, default=1)), _LEAST_MEMORY)
    pages = max(_PAGES_BEYOND_TLB * mmap.PAGESIZE, _LEAST_MEMORY)
    return [
        *found,
        Kernel("chase in memory", "chase_memory", chase, memory),
        Kernel("chase over pages", "chase_pages", chase, pages, huge_pages=False),
        # A whole pass first writes back the lines that the page faults left dirty.
        Kernel("stream", "stream", code.stream(line), memory, warm_turns=memory // line),
    ]


def _beyond(size: int) -> int:
    return 1 << (_BEYOND * size - 1).bit_length()
