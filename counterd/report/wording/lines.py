"""Lines, waits and workers in words."""

from collections import Counter
from collections.abc import Iterable, Sequence

from counterd.base.words import percent, plural, size
from counterd.classifiers.core.labels import Family, belongs_to
from counterd.verdict.parts import Line, ProcessShare, ThreadShare, Vectors, Wait

_MOST_SHOWN, _LEAST_SHOWN, _LONGEST_NAME = 4, 0.03, 60
_WAITING = {
    "file": "waiting for a file",
    "socket": "waiting for the network",
    "pipe": "waiting for a pipe",
    "lock": "waiting for a lock",
    "sleep": "sleeping",
    "child": "waiting for a child",
    "gpu": "waiting for the GPU",
}


def shortened(name: str) -> str:
    """Template arguments go first."""
    if len(name) > _LONGEST_NAME:
        depth, kept = 0, []
        for letter in name:
            depth -= letter == ">" and depth > 0
            kept.append(letter if not depth else "")
            depth += letter == "<"
        name = name if depth else "".join(kept).replace("<>", "<...>")
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def source_place(file: str | None, line: int | None) -> str | None:
    return file and f"{file.rpartition('/')[2]}:{line or '?'}"


def line_sentences(lines: Sequence[Line]) -> list[str]:
    shown = [line for line in lines[:_MOST_SHOWN] if line.share >= _LEAST_SHOWN]
    return [_line_sentence(line) for line in shown]


def _line_sentence(line: Line) -> str:
    function = None if line.function == "<module>" else shortened(line.function)
    words = filter(None, [source_place(line.file, line.line), function, percent(line.share)])
    parts = [" ".join(words)]
    if line.calls:
        package, _, called = line.calls.partition(": ")
        parts[0] += f" in `{shortened(called)}` of {package}"
    if line.waits_for:
        parts.append(_WAITING[line.waits_for])
    elif not belongs_to(line.label, Family.UNCLEAR):
        parts.append(line.label)
    if line.interpreter is not None and not belongs_to(line.label, Family.OUTSIDE_OWN_CODE):
        is_native = line.interpreter < 1 / 2
        share = percent(1 - line.interpreter if is_native else line.interpreter)
        parts.append(f"{share} in {'native code' if is_native else 'the interpreter'}")
    return ", ".join(parts)


def wait_sentences(waits: Sequence[Wait]) -> list[str]:
    return [_wait_sentence(wait) for wait in waits[:_MOST_SHOWN] if wait.share >= _LEAST_SHOWN]


def _wait_sentence(wait: Wait) -> str:
    text = f"{percent(wait.share)} {_WAITING[wait.kind]}"
    text += f": {wait.target}" if wait.target else ""
    text += f" ({wait.file_system})" if wait.file_system else ""
    text += f", in {wait.call}" if wait.call and wait.kind == "file" else ""
    if place := source_place(wait.file, wait.line):
        text += f", at {place}"
    if wait.calls and wait.mean_bytes:
        text += f"; about {wait.calls:,} reads and writes of {size(wait.mean_bytes)}"
    return text


def vector_sentence(vectors: Vectors | None) -> str:
    if vectors is None:
        return ""
    text = f"{percent(vectors.scalar_share)} of its floating-point time is scalar"
    text += f"; its vectors have {vectors.width_used} bits" if vectors.width_used else ""
    available = vectors.width_available
    return text + (f"; the processor has vectors of {available} bits" if available else "")


def shares_in_a_row(shares: Iterable[tuple[str, float]]) -> str:
    shown = [f"{name} {percent(share)}" for name, share in shares if share >= _LEAST_SHOWN]
    more = len(shown) - 2 * _MOST_SHOWN
    return " | ".join([*shown[: 2 * _MOST_SHOWN], *([f"{more} more"] if more > 0 else [])])


def process_sentence(processes: Sequence[ProcessShare]) -> str:
    notable = [(each.name, each.share) for each in processes if each.share >= _LEAST_SHOWN]
    return shares_in_a_row(notable) if len(notable) > 1 else ""


def thread_sentence(threads: Sequence[ThreadShare]) -> str:
    """Of the busiest process, if it has several that work."""
    by_process = Counter[int]()
    for each in threads:
        by_process.update({each.pid: each.share})
    own = [each for each in threads if each.pid == by_process.most_common(1)[0][0]]
    if len(own) < 2 or own[1].share < _LEAST_SHOWN * own[0].share:
        return ""
    if len(own) > 2 * _MOST_SHOWN:
        span = f"from {percent(own[0].share)} down to {percent(own[-1].share)}"
        return f"{plural(len(own), 'thread')} of {own[0].name} worked, {span} of the CPU time each"
    return shares_in_a_row((f"{each.name} {each.tid}", each.share) for each in own)
