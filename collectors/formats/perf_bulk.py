"""Long interval files, where matching every line would take most of the time.

The syntax's pattern reads one interval, which shows where each line's value stands and what comes
before and after it. NumPy checks that the following intervals repeat all of that, and cuts out
their values. Whatever does not fit is left to the pattern. Running shares are taken from the one
interval, so in such a file the coverage is a mean over a sample.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.collectors.formats.perf_counts import Columns
from counterd.collectors.formats.perf_syntax import Syntax

Bytes = NDArray[np.uint8]
Positions = NDArray[np.intp]

_MARGIN = 512  # the longest start of a line, and the longest label
_VALUE_WIDTH = 32
_BEFORE_METRIC = re.compile(r"[^\d#\n-]*")


class Regular(NamedTuple):
    """Whole intervals from the start of a text."""

    lines: Columns  # `time` has an entry for each interval and `value` and `share` one for each
    # line; the other columns hold the first interval only
    skipped: str  # the lines between them that have no time
    length: int  # in characters


class _Template(NamedTuple):
    """The parts of a line that every interval repeats."""

    before: str  # from the end of the time to the value
    after: str  # from the value to the end of the label; empty in a line without a value


def regular_start(text: str, syntax: Syntax) -> Regular | None:
    """`text` starts with a line break, and then the first line of an interval."""
    sample = _first_interval(text, syntax)
    if not sample:
        return None
    templates = [_template(line, padded=syntax.format == "perf-text") for line in sample]
    time_end = sample[0].end("time") - sample[0].start()
    if max(len(part) for template in templates for part in template) + time_end > _MARGIN:
        return None
    encoded = text.encode() if text.isascii() else text.encode("ascii", "replace")  # one for one
    data = np.frombuffer(encoded + bytes(2 * _MARGIN), np.uint8)
    breaks = np.flatnonzero(data == ord("\n"))
    timed = (data[breaks + time_end - 10] == ord(".")) & _is_digit(data[breaks + time_end - 1])
    starts = breaks[timed]
    intervals = (len(starts) - 1) // len(sample)  # the last line may be followed by more of its own
    if intervals < 2 or starts[0]:
        return None
    following = starts[len(sample) :: len(sample)]
    starts = starts[: intervals * len(sample)].reshape(intervals, -1)

    times = _cut(data, starts, time_end).view(f"S{time_end}")[..., 0]
    fits = (times == times[:, :1]).all(axis=1)
    fits &= times[:, 0] != _cut(data, following[:intervals], time_end).view(times.dtype)[:, 0]
    fits &= _repeat(data, starts + time_end, [template.before for template in templates])
    value_starts = starts + np.array([time_end + len(template.before) for template in templates])
    values = _cut(data, value_starts, _VALUE_WIDTH)
    ends = _value_ends(values, next((t.after[0] for t in templates if t.after), "\n"))
    fits &= _repeat(data, value_starts + ends, [template.after for template in templates])
    fits[1:] &= times[1:, 0] > times[:-1, 0]  # of one width, they sort as text
    intervals = intervals if fits.all() else int(fits.argmin())
    if not intervals:
        return None

    length = int(following[intervals - 1])
    others = np.flatnonzero(~timed[:-1] & (breaks[:-1] < length))
    lines = Columns(*([line[group] for line in sample] for group in Columns._fields))
    time_starts = starts[:intervals, 0] + len(sample[0][0][:time_end].rstrip("0123456789. "))
    time_length = time_end - (time_starts[0] - starts[0, 0])
    lines = lines._replace(
        time=_texts(_cut(data, time_starts, time_length + 1), time_length),
        value=_texts(values[:intervals].reshape(-1, _VALUE_WIDTH), ends[:intervals].ravel()),
    )
    for index, line in enumerate(sample):
        if line["value"] is None:
            lines.value[index] = None
    # Top-down shares have no fixed place, and are few: the pattern reads their lines.
    shares = np.full((intervals, len(sample)), None) if any(lines.name) else None
    for index, name in enumerate(lines.name):
        if name and shares is not None:
            own = np.searchsorted(breaks, starts[:intervals, index])
            parts = syntax.line.split(_join(text, breaks, own))
            groups, stride = syntax.line.groupindex, syntax.line.groups + 1
            if parts[groups["name"] :: stride] != [name] * intervals:
                return None
            shares[:, index] = parts[groups["share"] :: stride]
    if shares is not None:
        lines = lines._replace(share=shares.ravel().tolist())
    return Regular(lines, _join(text, breaks, others), length)


def _join(text: str, breaks: Positions, lines: Positions) -> str:
    spans = map(slice, breaks[lines].tolist(), breaks[lines + 1].tolist())
    return "".join(map(text.__getitem__, spans))


def _first_interval(text: str, syntax: Syntax) -> list[re.Match[str]]:
    lines: list[re.Match[str]] = []
    for line in syntax.line.finditer(text):
        if not re.fullmatch(r"\d+\.\d{9}", line["time"] or ""):
            return []
        if lines and line["time"] != lines[0]["time"]:
            return lines
        lines.append(line)
    return []


def _template(line: re.Match[str], *, padded: bool) -> _Template:
    text, time_end = line.string, line.end("time")
    if line["value"] is None:
        found = _BEFORE_METRIC.match(text, max(time_end, line.end("place")))
        return _Template(text[time_end : found.end() if found else time_end], "")
    before = text[time_end : line.start("value")]
    # The character after the label shows that the event's name does not go on.
    after = text[line.end("value") : line.end("label") + 1]
    if padded:
        before = f"{before.rstrip()} " if line["place"] else before.rstrip()
        after = f"{after[:-1].rstrip()} "
        after = after if text.startswith(after, line.end("value")) else after[:-1] + "\n"
    return _Template(before, after)


def _cut(data: Bytes, starts: Positions, width: int) -> Bytes:
    """The `width` bytes at each start, along a new last axis."""
    windows = np.ndarray(len(data) - width, f"V{width}", data, strides=(1,))
    cut: Bytes = windows[starts.ravel()].view(np.uint8).reshape(*starts.shape, width)
    return cut


def _repeat(data: Bytes, starts: Positions, texts: list[str]) -> NDArray[np.bool_]:
    """For each interval, whether each of its lines has its text at its start."""
    width = max(map(len, texts)) // 8 * 8 + 8
    wanted = np.array([text.encode("ascii", "replace") for text in texts], f"S{width}")
    mask = (wanted.view(np.uint8) != 0) * np.uint8(255)
    found = _cut(data, starts, width).reshape(len(starts), -1).view(np.uint64)
    same: NDArray[np.bool_] = (found & mask.view(np.uint64) == wanted.view(np.uint64)).all(axis=1)
    return same


def _is_digit(data: Bytes) -> NDArray[np.bool_]:
    return data - np.uint8(ord("0")) < 10


def _value_ends(values: Bytes, terminator: str) -> Positions:
    """A value ends with a digit, or with the `>` of `<not counted>`."""
    flat = values.ravel()
    at_end = flat == ord(terminator)
    at_end[1:] &= _is_digit(flat[:-1]) | (flat[:-1] == ord(">"))
    at_end[::_VALUE_WIDTH] = False
    ends: Positions = at_end.reshape(values.shape).argmax(axis=-1)
    return ends


def _texts(rows: Bytes, ends: Positions | np.intp) -> list[str]:
    """Each row up to its end, without spaces."""
    rows = rows[:, : int(ends.max()) + 1]
    width = rows.shape[1]
    kept = rows * np.tri(width, k=-1, dtype=np.uint8)[ends]
    kept[:, -1] = ord("\n")
    return kept.tobytes().translate(None, b"\0 ").decode().split("\n")[:-1]
