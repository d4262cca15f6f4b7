"""The kinds of sample that the fitted model weighs. docs/labels.md describes each."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache

from counterd.classifiers.core.evidence import Caches

# Bytes a cycle that a stream would move in the nearest cache; cycles between scattered accesses.
_PACES, _GAPS = (4, 8, 16, 32, 64), (1, 4, 16)
_USUAL_PACES = {"light": 1.0, "strided": 16.0}  # where the loop was not seen
_LINE_BYTES = 64
_USABLE_PART = 0.5  # of a shared cache's advertised size
# In doublings of a cache's size: from where data starts to leave it, to where nearly all has.
_LEAVES_PRIVATE, _LEAVES_LAST = (-0.5, 2.0), (-1.0, 2.0)

_ACCESSES = (
    "chained",
    *(f"scattered_every_{cycles}" for cycles in _GAPS),
    "scattered_outside_loop",
    "long_stride",
    "one_field",
    "stream_with_lookups",
    "unplaced",
    *(f"stream_at_{pace}" for pace in _PACES),
)
DATA = tuple(f"{level}_{access}" for level in ("cache", "memory") for access in _ACCESSES)
BRANCH = (
    "both_sides",
    "both_sides_of_count",
    "many_targets",
    "test_then_integer",
    "test_then_move",
    "test_then_float",
    "test_then_second",
    "test_then_third",
    "after_count",
    "after_loop",
    "indirect",
    "on_branch",
    "busiest_landing",
    "in_interpreter",
)


def levels(reach: float, caches: Caches) -> tuple[float, float]:
    """The parts of so many bytes that the shared cache serves, and main memory."""
    last = caches.last if caches.probed else _USABLE_PART * caches.last
    beyond_private = _along(math.log2(reach / caches.private), *_LEAVES_PRIVATE)
    memory = min(beyond_private, _along(math.log2(reach / last), *_LEAVES_LAST))
    return beyond_private - memory, memory


@cache
def access_kinds(
    pattern: str,
    stride: int | None,
    moved: int | None,
    cycles: int | None,
    chained: bool | None,
    lookups: int | None,
) -> tuple[tuple[str, float], ...]:
    """With parts that add up to 1."""
    if pattern != "irregular":
        if lookups:
            return (("stream_with_lookups", 1.0),)
        if (
            stride
            and moved == _LINE_BYTES <= stride
            and (cycles or 0) < _GAPS[-1]
            and pattern == "strided"
        ):
            return (("one_field", 1.0),)
        pace = moved / cycles if moved and cycles else _USUAL_PACES.get(pattern, 1.0)
        return tuple(_between("stream_at", pace, _PACES))
    if chained or stride:
        return (("chained" if chained else "long_stride", 1.0),)
    if not cycles:
        return (("scattered_outside_loop", 1.0),)
    return tuple(_between("scattered_every", cycles, _GAPS))


def landing_kind(kind: str | None, depth: int, *, follows_test: bool, is_indirect: bool) -> str:
    """After a misprediction the first instruction retires alone, and so draws the samples."""
    if is_indirect or not follows_test:
        return "indirect" if is_indirect else "after_count"
    if depth:
        return "test_then_second" if depth == 1 else "test_then_third"
    return f"test_then_{kind if kind in ('move', 'float') else 'integer'}"


def _between(name: str, value: float, marks: tuple[int, ...]) -> Iterator[tuple[str, float]]:
    upper = min(max(bisect_left(marks, value), 1), len(marks) - 1)
    along = _along(math.log2(value), math.log2(marks[upper - 1]), math.log2(marks[upper]))
    yield f"{name}_{marks[upper - 1]}", 1 - along
    yield f"{name}_{marks[upper]}", along


def _along(value: float, low: float, high: float) -> float:
    return min(1.0, max(0.0, (value - low) / (high - low)))
