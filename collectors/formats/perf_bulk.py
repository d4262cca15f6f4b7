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

from counterd.collectors.formats.numerals import numbers
from counterd.collectors.formats.perf_counts import Columns, is_by_thread
from counterd.collectors.formats.perf_syntax import Syntax

Bytes = NDArray[np.uint8]
Positions = NDArray[np.intp]

_MARGIN = 512  # the longest start of a line, and the longest label
_VALUE_WIDTH, _TEXT_VALUE_WIDTH = 32, 18
_BEFORE_METRIC = re.compile(r"[^\d#\n-]*")


class Regular(NamedTuple):
    """Whole intervals from the start of a text."""

    lines: Columns  # `time` has an entry for each interval and `value` and `share` one for each
    # line; the other columns hold the first interval only
    skipped: str  # the lines between them that have no time
    length: int  # in characters
    width: int  # the lines of the first interval


class _Template(NamedTuple):
    """The parts of a line that every interval repeats."""

    before: str  # from the end of the time to the value
    after: str  # from the value to the end of the label; empty in a line without a value


class _Lines(NamedTuple):
    data: Bytes
    breaks: Positions
    timed: NDArray[np.bool_]  # for each break, whether a time follows
    time_end: int  # from the break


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
    if not timed[0]:
        return None
    first = Columns(*([line[group] for line in sample] for group in Columns._fields))
    read = _summed if is_by_thread(first, 0, len(sample)) else _repeated
    return read(_Lines(data, breaks, timed, time_end), sample, first, templates, syntax)


def _repeated(
    cut_up: _Lines,
    sample: list[re.Match[str]],
    lines: Columns,
    templates: list[_Template],
    syntax: Syntax,
) -> Regular | None:
    data, breaks, timed, time_end = cut_up
    text, starts = sample[0].string, breaks[timed]
    intervals = (len(starts) - 1) // len(sample)  # the last line may be followed by more of its own
    if intervals < 2:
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
    lines = lines._replace(
        time=_times(cut_up, starts[:intervals, 0], sample[0]),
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
    return Regular(lines, _skipped(cut_up, text, length), length, len(sample))


def _summed(
    cut_up: _Lines,
    sample: list[re.Match[str]],
    first: Columns,
    templates: list[_Template],
    syntax: Syntax,
) -> Regular | None:
    """Under --per-thread each interval has other lines, so each event gets one with their sum."""
    data, breaks, timed, time_end = cut_up
    starts = breaks[timed]
    times = _cut(data, starts, time_end).view(f"S{time_end}")[:, 0]
    firsts = np.flatnonzero(np.r_[True, times[1:] != times[:-1]])
    value_starts = _starts_after_threads(data, starts, sample[0], syntax)
    values = _cut(data, value_starts, _VALUE_WIDTH)
    ends = _value_ends(values, templates[0].after[0])
    labels = {label.rstrip(): label for label in first.label}
    numbered = {key: event for event, key in enumerate(labels)}
    events = [numbered[label.rstrip()] for label in first.label]
    afters = {each.after: event for each, event in zip(templates, events, strict=True)}
    kinds = _which(data, value_starts + ends, afters)
    found = np.array(syntax.numbers(_texts(values, ends)))

    wrong = (
        (kinds < 0)
        | (ends == 0)
        | (np.isnan(found) & (values[np.arange(len(ends)), ends - 1] != ord(">")))
    )
    wrong[1:] |= times[1:] < times[:-1]
    if syntax.format == "perf-text":
        wrong |= data[value_starts - 1] != ord(" ")
    stop = wrong.argmax() if wrong.any() else len(starts) - 1  # the last interval may go on
    intervals = int(np.searchsorted(firsts, stop, "right")) - 1
    if not intervals:
        return None
    taken = firsts[intervals]
    cells = np.repeat(np.arange(intervals) * len(labels), np.diff(firsts[: intervals + 1]))
    counted = ~np.isnan(found[:taken])
    cells, size = (cells + kinds[:taken])[counted], intervals * len(labels)
    sums = np.bincount(cells, found[:taken][counted], size)
    # As text, since a clock's decimals tell its unit.
    totals = np.array([f"{total:.6f}" for total in sums.tolist()], object)
    missing = np.tile(
        np.array([first.value[events.index(n)] for n in range(len(labels))], object), intervals
    )
    is_missing = np.bincount(cells, minlength=size) == 0
    totals[is_missing] = [text if "<" in text else "nan" for text in missing[is_missing]]
    running = np.bincount(events, numbers([each or "100" for each in first.running])) / np.bincount(
        events
    )
    nothing = [None] * len(labels)
    lines = Columns(
        _times(cut_up, starts[firsts[:intervals]], sample[0]),
        nothing,
        totals.tolist(),
        list(labels.values()),
        [str(share) if any(first.running) else None for share in running.tolist()],
        nothing,
        nothing,
    )
    length = int(starts[taken])
    return Regular(lines, _skipped(cut_up, sample[0].string, length), length, len(sample))


def _starts_after_threads(
    data: Bytes, starts: Positions, line: re.Match[str], syntax: Syntax
) -> Positions:
    """Text has fixed columns. Otherwise a value follows so many separators or quotes."""
    if syntax.format == "perf-text":
        return starts + (line.end("value") - line.start() - _TEXT_VALUE_WIDTH)
    before = line.string[line.start() : line.start("value")]
    marks = np.flatnonzero(data == ord(before[-1]))
    last = np.searchsorted(marks, starts) + before.count(before[-1]) - 1
    return marks.take(last, mode="clip") + 1


def _which(data: Bytes, starts: Positions, texts: dict[str, int]) -> Positions:
    """The number of the text that stands at each start, or -1."""
    width = max(map(len, texts)) // 8 * 8 + 8
    words = _cut(data, starts, width).view(np.uint64).T.copy()
    kinds = np.full(len(starts), -1)
    for text, kind in texts.items():
        wanted = np.array([text.encode("ascii", "replace")], f"S{width}").view(np.uint8)
        masks = ((wanted != 0) * np.uint8(255)).view(np.uint64)
        same = np.ones(len(starts), bool)
        for found, mask, word in zip(
            words, masks[masks != 0], wanted.view(np.uint64), strict=False
        ):
            same &= found & mask == word
        kinds[same] = kind
    return kinds


def _times(cut_up: _Lines, starts: Positions, line: re.Match[str]) -> list[str]:
    start = len(line[0][: cut_up.time_end].rstrip("0123456789. "))
    length = cut_up.time_end - start
    return _texts(_cut(cut_up.data, starts + start, length + 1), np.intp(length))


def _skipped(cut_up: _Lines, text: str, length: int) -> str:
    _, breaks, timed, _ = cut_up
    return _join(text, breaks, np.flatnonzero(~timed[:-1] & (breaks[:-1] < length)))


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
