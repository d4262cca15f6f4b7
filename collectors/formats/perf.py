"""`perf stat` output: where its blocks begin and end, and what stands around the counts."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress, count

from counterd.collectors.formats.numerals import number
from counterd.collectors.formats.perf_counts import Columns, Counts
from counterd.collectors.formats.perf_syntax import HEADER, Syntax
from counterd.collectors.formats.result import Result, known
from counterd.collectors.formats.source import Source

_BULK_CHARACTERS = 500_000  # little enough to stay in the cache; a smaller file needs no NumPy
_BULK_ATTEMPTS = 3
_LANDMARK = re.compile(
    rf"""(?m)\#\ started\ on\ (?P<started>[\w :]+)
    | {re.escape(HEADER)}\ (?P<target>.*)
    | ^[ \t]*+(?P<seconds>\d++[.,]\d++)(?:\ ++\+-\ ++(?P<error>[\d.,]++))?[ \t]++
        seconds\ (?P<kind>time\ elapsed|user|sys)
    | ^(?P<key>(?i:model\ name|vendor[ _]id|cpu\ family)|Model|model\t)[ \t]*+:(?P<processor>.+)
    """,
    re.VERBOSE | re.ASCII,
)
# A count that follows the program's own unfinished line.
_GLUED = re.compile(
    r"(?<=\S) {2,}+(?=\d++\.\d{9}(?:[,;]|  | CPU))"
    r'|(?<=[^\s\[]) *+(?=\{"(?:interval|counter-value)")'
)
_LIKE_A_COUNT = re.compile(r"[,;][a-z][\w./:-]{2,80}+[,;]\d++[,;]\d++\.\d\d(?![\d.])")
_PROCESSOR_KEYS = {
    "model name": "name",
    "vendor id": "vendor",
    "cpu family": "family",
    "model": "model",
}
_TARGET = re.compile(r"((?:process|thread) id )?'?(.*?)'?(?: \((\d{1,9}) runs\))?:?")


def read(source: Source, syntax: Syntax) -> Iterator[Result]:
    """One result for each block of the file, and for each cgroup in a block."""
    blocks, waiting, size, is_long = _Blocks(syntax), list[str](), 0, False
    for piece in syntax.rewrite(source.pieces()):
        waiting.append("\n" + piece.removesuffix("\n"))
        size += len(piece)
        if size > blocks.bulk_size:
            waiting, size, is_long = [_read_in_bulk("".join(waiting), syntax, blocks)], 0, True
            yield from blocks.take()
    rest = "".join(waiting)
    _match(_read_in_bulk(rest, syntax, blocks) if is_long else rest, syntax, blocks)
    blocks.close()
    yield from blocks.take(everything=True)


def _match(text: str, syntax: Syntax, blocks: "_Blocks") -> None:
    stride = syntax.line.groups + 1
    groups = [syntax.line.groupindex[name] for name in Columns._fields]
    parts = syntax.line.split(text)
    between, first = parts[::stride], 0
    for index in [*compress(count(), between[:-1]), len(between) - 1]:
        start, stop = first * stride, index * stride
        blocks.counts(Columns(*(parts[start + group : stop : stride] for group in groups)))
        unglued, glued = _GLUED.subn("\n", between[index])
        if glued:
            _match(unglued, syntax, blocks)
        else:
            blocks.other_text(unglued)
        first = index


def _read_in_bulk(text: str, syntax: Syntax, blocks: "_Blocks") -> str:
    """Read what can be read, and return the rest, which begins with an interval."""
    for _ in range(_BULK_ATTEMPTS):
        start = blocks.next_interval(text)
        if start is None:
            break
        from counterd.collectors.formats.perf_bulk import regular_start

        _match(text[:start], syntax, blocks)
        text = text[start:]
        regular = regular_start(text, syntax)
        if not regular or not _is_noise(regular.skipped, syntax):
            break
        blocks.regular(regular.lines, regular.width)
        text = text[regular.length :]
        if len(text) < 2 * regular.length // len(regular.lines.time):
            return text
    _match(text, syntax, blocks)
    return ""


def _bulk_size(width: int) -> int:
    """Wide intervals need more text, for each line of the layout has a cost of its own."""
    return _BULK_CHARACTERS * min(1 + width // 40, 32)


def _is_noise(text: str, syntax: Syntax) -> bool:
    counts = (line for line in syntax.line.finditer(text) if line["time"] or not syntax.headed)
    return not (_LANDMARK.search(text) or _GLUED.search(text) or any(counts))


class _Blocks:
    def __init__(self, syntax: Syntax) -> None:
        self._line, self._headed = syntax.line, syntax.headed
        self.bulk_size = _BULK_CHARACTERS
        self._time: str | None = None
        self._counts = Counts(syntax)
        self._runs: list[list[Result]] = []
        self._target: str | None = None  # set from a header to its footer
        self._started_at: float | None = None
        self._processor: dict[str, str] = {}
        self._remarks: list[str] = []
        self._interrupted = False
        self._may_be_summary = False

    def counts(self, lines: Columns) -> None:
        if self._headed and self._target is None and None in lines.time:
            # Outside a block, a line without a time is the program's own, however it looks.
            lines = Columns(*(list(compress(column, lines.time)) for column in lines))
        if not lines.time:
            return
        if self._interrupted and not self._headed and self._counts.starts_like(lines):
            self.close()
        self._interrupted = False
        self._counts.extend(lines)
        self._time = lines.time[-1]
        if self._time:
            width = max(map(lines.time.count, (lines.time[0], self._time)))
            self.bulk_size = max(self.bulk_size, _bulk_size(width))

    def regular(self, lines: Columns, width: int) -> None:
        self._counts.extend_regular(lines)
        self.bulk_size = _bulk_size(width)
        self._time = None

    def next_interval(self, text: str) -> int | None:
        """Where the first interval begins that no earlier text had a part of."""
        fresh = (m for m in self._line.finditer(text) if m["time"] != self._time or not m["time"])
        line = next(fresh, None)
        return line.start() if line and line["time"] else None

    def other_text(self, text: str) -> None:
        self._interrupted |= bool(text)
        if not self._headed and (found := _LIKE_A_COUNT.search(text)):
            line = text[text.rfind("\n", 0, found.start()) + 1 : found.end()].strip()[-100:]
            self._remarks = [f"a damaged line of the file was left out: {line}"]
        for mark in _LANDMARK.finditer(text):
            if mark["processor"]:  # from lscpu or /proc/cpuinfo, which job scripts often print
                key = _PROCESSOR_KEYS[mark["key"].strip().lower().replace("_", " ")]
                self._processor.setdefault(key, mark["processor"].strip())
            elif mark["seconds"]:
                self._footer(mark["kind"], known(number(mark["seconds"])), mark["error"] or "")
            elif mark["started"]:
                self.close()
                self._may_be_summary = False
                with suppress(ValueError, OverflowError):
                    self._started_at = time.mktime(time.strptime(mark["started"].strip()))
            else:
                self.close()
                self._target = mark["target"].strip()

    def close(self) -> list[Result]:
        """End the block, and return its last run."""
        last: list[Result] = []
        for run in self._counts.finish():
            if self._may_be_summary and _is_summary(run, self._runs[-1]):
                last = self._runs[-1]
            else:
                last = run
                self._runs.append(run)
                for result in run:
                    result.started_at, result.processor = self._started_at, self._processor
                    result.remarks += self._remarks
            self._started_at = None
            self._may_be_summary = last is run and bool(run[0].ends_s)
            for result in last if self._target is not None else ():
                _describe(result, self._target or "")
        self._target, self._remarks = None, []
        return last

    def take(self, *, everything: bool = False) -> list[Result]:
        """The finished results. The last run's footer or summary may be still to come."""
        stop = len(self._runs) if everything else -1
        taken = [result for run in self._runs[:stop] for result in run]
        del self._runs[:stop]
        return taken

    def _footer(self, kind: str, seconds: float | None, error: str) -> None:
        if kind == "time elapsed":
            target, run = self._target, self.close()
            if target is not None and not run:  # --null or --metric-only: a time is all there is
                run = [Result(remarks=["perf printed a run time but no counts"])]
                _describe(run[0], target)
                self._runs.append(run)
            for result in run:
                result.elapsed_s, result.elapsed_error_s = seconds, known(number(error))
        elif self._runs and self._target is None:
            for result in self._runs[-1]:
                if kind == "user" and result.user_s is None:
                    result.user_s = seconds
                elif kind == "sys" and result.system_s is None:
                    result.system_s = seconds


def _describe(result: Result, target: str) -> None:
    found = _TARGET.fullmatch(target)
    assert found  # every part is optional
    attached, what, runs = found.groups("")
    result.runs = int(runs or 1)
    if what == "system wide" or what.startswith("CPU(s) "):
        result.shared = result.name is None
    elif not attached:
        result.command = what


def _is_summary(run: list[Result], intervals: list[Result]) -> bool:
    """Whether this is what `--summary` prints after the intervals, and not another run."""
    if run[0].ends_s or len(run) != len(intervals):
        return False
    pairs = list(zip(run[0].series, intervals[0].series, strict=False))
    return all(total.name == parts.name for total, parts in pairs) and any(
        math.isclose(total.values[0], sum(v for v in parts.values if v == v), rel_tol=0.01)
        for total, parts in pairs
    )
