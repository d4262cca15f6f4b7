"""Stacks for other viewers: folded, as flamegraph.pl takes them, or in speedscope's format."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import BinaryIO, NamedTuple

from counterd.base.errors import CounterdError
from counterd.base.escapes import terminal_safe
from counterd.store.queries.stacks import has_stacks
from counterd.store.reader import Job
from counterd.store.stacks import UNTIMED
from counterd.verdict.call_tree import Frame
from counterd.verdict.named import named
from counterd.verdict.stacks import timed_stacks

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


class _Place(NamedTuple):
    """As speedscope names the keys of a frame."""

    name: str
    file: str | None
    line: int | None


class Profile(NamedTuple):
    name: str
    seconds: dict[tuple[_Place, ...], float]  # by stack, outermost frame first
    is_timed: bool  # or else those are another profiler's counts


def profiles_of(jobs: Iterable[Job]) -> list[Profile]:
    profiles, place = [], cache(_place)
    for job in filter(has_stacks, jobs):
        seconds = defaultdict[tuple[_Place, ...], float](float)
        for stack in timed_stacks(named(job)):
            seconds[tuple(map(place, stack.frames))] += stack.seconds
        if seconds:
            profiles.append(Profile(job.info.name, seconds, not job.has(UNTIMED)))
    if not profiles:
        raise CounterdError(
            "none of these jobs has stacks; record one with `counterd run`, for a second or more"
        )
    return profiles


def _place(frame: Frame) -> _Place:
    """Only the user's own functions are split by line."""
    if frame.is_own and frame.file and frame.line:
        name = f"{frame.function} ({frame.file.rpartition('/')[2]}:{frame.line})"
        return _Place(name, frame.file, frame.line)
    return _Place(frame.function, frame.library or frame.file, None)


def _write_folded(profiles: Sequence[Profile], file: BinaryIO) -> int:
    """All jobs added up, in microseconds."""
    if len({profile.is_timed for profile in profiles}) > 1:
        raise CounterdError("imported counts and recorded times do not add up; export them apart")
    scale = 1e6 if profiles[0].is_timed else 1
    safe = cache(lambda place: terminal_safe(place.name).replace(";", ":"))
    microseconds = Counter[str]()
    for profile in profiles:
        for stack, seconds in profile.seconds.items():
            microseconds[";".join(map(safe, stack))] += round(scale * seconds)
    lines = [f"{stack} {amount}\n" for stack, amount in sorted(microseconds.items()) if amount]
    file.write("".join(lines).encode())
    return len(lines)


def _write_speedscope(profiles: Sequence[Profile], file: BinaryIO) -> int:
    numbers: dict[_Place, int] = {}
    written = []
    for name, seconds, is_timed in profiles:
        # A viewer that shows them in order then draws a flame graph, not a false timeline.
        stacks = sorted(seconds, key=lambda stack: [place.name for place in stack])
        weights = [seconds[stack] for stack in stacks]
        samples = [[numbers.setdefault(place, len(numbers)) for place in each] for each in stacks]
        span = {
            "unit": "seconds" if is_timed else "none",
            "startValue": 0,
            "endValue": sum(weights),
        }
        written.append(
            {"type": "sampled", "name": name, **span, "samples": samples, "weights": weights}
        )
    frames = [
        {key: value for key, value in place._asdict().items() if value is not None}
        for place in numbers
    ]
    document = {
        "$schema": _SCHEMA,
        "exporter": "counterd",
        "name": profiles[0].name,
        "shared": {"frames": frames},
        "profiles": written,
    }
    file.write(f"{json.dumps(document, separators=(',', ':'))}\n".encode())
    return sum(len(profile.seconds) for profile in profiles)


# Each returns the number of stacks that it wrote.
WRITERS: dict[str, Callable[[Sequence[Profile], BinaryIO], int]] = {
    "folded": _write_folded,
    "speedscope": _write_speedscope,
}
