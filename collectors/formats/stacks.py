"""Sampled stacks as `perf script` prints them, folded as for flamegraph.pl, or for speedscope."""

import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from counterd.collectors.formats.result import FormatError

MAX_STACKS, _MOST_JSON_BYTES = 1_000_000, 128 << 20
_LINES_TO_TELL, _LONGEST_HEAD = 20, 400
_HEAD = re.compile(
    r"\s{0,16}(?P<program>\S.{0,63}?) +-?\d+(?:/\d+)? +(?:\[\d+] +)?\d+\.\d+: +"
    r"(?:(?P<period>\d+) +)?(?P<event>\S+):(?: +(?P<frame>.*))?"
)
_PERFS_FRAME = re.compile(r"\s*[0-9a-f]+ (.+?)(?:\+0x[0-9a-f]+)? \(((?:/|\[|inlined).*)\)")
_FOLDED_LINE = re.compile(r"(\S.*) (\d{1,15})")
_WITH_A_LINE = re.compile(r"(.*) \(([^()]+):(\d{1,9})\)")
_SPEEDSCOPE = re.compile(r"\s*\{.*speedscope\.app/file-format", re.DOTALL)
_MICROSECONDS = {"seconds": 1e6, "milliseconds": 1e3, "nanoseconds": 1e-3}


class Called(NamedTuple):
    function: str
    module: str | None = None
    file: str | None = None
    line: int | None = None


Stacks = Counter[tuple[Called, ...]]  # outermost first
Reader = Callable[[Iterable[str]], Stacks]


def detect(text: str) -> tuple[str, Reader] | None:
    if _SPEEDSCOPE.match(text):
        return "speedscope", _speedscope
    lines = [line for line in text.split("\n")[:-1] or [text] if line.strip() and line[0] != "#"]
    first = lines[:_LINES_TO_TELL]
    if any(_HEAD.fullmatch(line[:_LONGEST_HEAD].rstrip()) for line in first):
        return "perf script", read_perf_script
    is_folded = all(_FOLDED_LINE.fullmatch(line.rstrip()) for line in lines)
    return ("folded stacks", _folded) if is_folded and any(";" in each for each in lines) else None


def read_perf_script(lines: Iterable[str]) -> Stacks:
    """Of the event with most samples. Each weighs by its period, as in `perf report`."""
    by_event, counts = defaultdict[str, Stacks](Counter), Counter[str]()
    head, frames = None, list[Called]()

    def add() -> None:
        if head and frames:
            stack = (Called(head["program"]), *_with_modules(frames))
            _add(by_event[head["event"]], stack, int(head["period"] or 1))
            counts[head["event"]] += 1

    for line in lines:
        if line[:1] == "\t":
            frames += filter(None, [_perfs_frame(line)])
        elif found := _HEAD.fullmatch(line.rstrip()):
            add()
            head, frames = found, list(filter(None, [_perfs_frame(found["frame"] or "")]))
    add()
    for event, count in counts.most_common(1):
        each = by_event[event].total() / count or 1
        return +Counter({stack: round(sum_ / each) for stack, sum_ in by_event[event].items()})
    return Counter()


@lru_cache(maxsize=1 << 16)
def _perfs_frame(line: str) -> Called | None:
    if (found := _PERFS_FRAME.fullmatch(line.rstrip())) is None:
        return None
    function, module = found[1], found[2].removesuffix(" (deleted)")
    is_nameless = function == "[unknown]" and module != function
    return Called(f"[{module.rpartition('/')[2]}]" if is_nameless else function, module)


def _with_modules(frames: list[Called]) -> list[Called]:
    """perf names no module for an inlined function."""
    return [each._replace(module=None) if each.module == "inlined" else each for each in frames][
        ::-1
    ]


def _folded(lines: Iterable[str]) -> Stacks:
    stacks = Stacks()
    for number, line in enumerate(map(str.strip, lines), 1):
        if found := _FOLDED_LINE.fullmatch(line):
            _add(stacks, tuple(map(_folded_frame, found[1].split(";"))), int(found[2]))
        elif line and line[0] != "#":
            raise FormatError(f"line {number} does not end in a count; write the stacks again")
    return +stacks


@lru_cache(maxsize=1 << 16)
def _folded_frame(text: str) -> Called:
    found = _WITH_A_LINE.fullmatch(text)
    return Called(found[1], None, found[2], int(found[3]) or None) if found else Called(text)


def _speedscope(lines: Iterable[str]) -> Stacks:
    """Its profiles added up: in samples if all weigh the same, and else in microseconds."""
    stacks, text = Stacks(), io.StringIO()
    for line in lines:
        if text.write(line) and text.tell() > _MOST_JSON_BYTES:
            raise FormatError(f"it is over {_MOST_JSON_BYTES >> 20} MiB; give folded stacks")
    try:
        document = json.loads(text.getvalue())
        frames = list(map(_speedscope_frame, document["shared"]["frames"]))
        samples = [
            (stack, weight * _MICROSECONDS.get(profile["unit"], 1))
            for profile in document["profiles"]
            for stack, weight in zip(profile["samples"], profile["weights"], strict=True)
            if stack
        ]
        weights = {weight for _, weight in samples}
        unit = min(weights) if len(weights) == 1 < len(samples) else 1
        counted = [(tuple(frames[n] for n in stack), round(w / unit)) for stack, w in samples]
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        problem = "it is a speedscope file that is damaged, or has events in place of samples"
        raise FormatError(f"{problem}; give folded stacks") from error
    for stack, weight in counted:
        _add(stacks, stack, weight)
    return +stacks


def _speedscope_frame(frame: dict[str, Any]) -> Called:
    """Without a line, its `file` may as well be a library."""
    function = _folded_frame(str(frame["name"])).function
    file = str(frame["file"]) if frame.get("file") else None
    line = int(frame.get("line") or 0)
    return Called(function, None, file, line) if 0 < line < 1e9 else Called(function)


def _add(stacks: Stacks, stack: tuple[Called, ...], weight: int) -> None:
    stacks[stack] += weight
    if len(stacks) > MAX_STACKS:
        raise FormatError(f"it holds over {MAX_STACKS:,} different stacks; record a shorter time")
