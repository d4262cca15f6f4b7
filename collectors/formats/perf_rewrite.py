"""Brings perf's rarer layouts, and what people do to its output, into the usual lines.

The tables of `--topdown` and `--metric-only` become one line for each top-down share.
"""

import re
from collections.abc import Callable, Iterator
from itertools import chain

# Without white space of its own, so that it can stand in a verbose pattern.
SHARE_NAME = (
    r"(?:tma_(?!info)\w++|(?:front|back)end_bound\w*+|bad_speculation\w*+|retiring\w*+"
    r"|smt_contention|bad[ ]speculation|(?:frontend|backend|[Mm]emory|[Cc]ore)[ ]bound"
    r"|fetch[ ](?:latency|bandwidth)|(?:heavy|light)[ ]operations|branch[ ]mispredict"
    r"|machine[ ]clears|(?:llc|[di]tlb)_miss_rate)"
)
# What stands between a share and its name. Arm's metrics spell it out.
SHARE_UNIT = r"(?:%|percent[ ]of[ ]\w++)"
CSV_TABLE = re.compile(
    rf"\n(?:[ a-z%][^\n]{{0,300}}?[,;|\t])??(?:% +)?{SHARE_NAME}(?P<separator>[,;|\t])"
    rf"(?:% +)?{SHARE_NAME}(?P=separator)"
)
_TEXT_TABLE = re.compile(rf"{SHARE_NAME} ++(?:% +)?{SHARE_NAME}")
_TEXT_HEADING = re.compile(r"% +[\w.]+|[^\s%#]+(?: [^\s%]+)*")
_TEXT_ROW = re.compile(
    r"( *+(?:\d+\.\d{9}(?= ))?(?: *+(?:CPU\d+|[SN]\d[\w-]* +\d+))?)((?: *+-?\d[\d.,]*+%?)+) *"
)
_PIECES_SEARCHED = 16  # a file that has such tables has one in its first megabytes
_NOT_METRICS = {"time", "core", "cpus", "socket", "die", "node", "cpu", "core cpus", "socket cpus"}

# `srun --label`, `mpirun --tag-output`, a log's time stamps, comments and quoted mail.
_RANK = r" *(\d+):(?= |$)|\[\d+,(\d+)\]<std\w+>:"
_STAMP = r"\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,:+Z-]{0,17}\]?"
_TAGGED = re.compile(rf"^(?:{_RANK}|{_STAMP}|[ \t]*(?://|>+|#|\*))", re.M)
_TAGGED_HEADER = re.compile(_TAGGED.pattern + " +Performance counter stats", re.M)


def text_pieces(pieces: Iterator[str]) -> Iterator[str]:
    return _unfolded(_untagged(pieces), _is_text_table, _text_headings, _text_row)


def csv_pieces(separator: str, single: str, pieces: Iterator[str]) -> Iterator[str]:
    """Undo a spreadsheet's work, and make the separator one character."""

    def headings(line: str) -> list[str]:
        if not CSV_TABLE.match("\n" + line):
            return []
        # perf separates the leading headings by commas, whatever -x says.
        return [cell for cell in re.split(f"[,{single}]", line) if cell.strip()]

    def row(line: str, names: list[str]) -> list[str]:
        cells = line.split(single)
        lead = sum(name.strip() in _NOT_METRICS for name in names)
        if len(cells) < len(names) or not re.match(r" *(?:[\d.]+|CPU\d+|[SN]\d[\w-]*)$", cells[0]):
            return []
        start = "".join(cell + single for cell in cells[:lead]) + single * 4
        pairs = zip(cells[lead:], names[lead:], strict=False)
        return [f"{start}{value}{single}{name}" for value, name in pairs]

    def is_table(piece: str) -> bool:
        return "retiring" in piece and bool(CSV_TABLE.search("\n" + piece))

    plain = _unformatted(separator, pieces)
    if single != separator:
        plain = (piece.replace(separator, single) for piece in plain)
    return _unfolded(plain, is_table, headings, row)


def _unformatted(separator: str, pieces: Iterator[str]) -> Iterator[str]:
    """perf writes neither quotes nor digit groups. A run time in nanoseconds shows which mark."""
    first, s = next(pieces, ""), re.escape(separator)
    run_time = rf'{s}(?:"\d+(,)\d{{3}},\d{{3}}|"?\d+(?!{s})([.,\' \u00a0\u202f])\d{{3}}\2\d{{3}})'
    found = re.search(run_time, first[:20_000])
    mark = found[1] or found[2] if found else ""
    start = '"' if mark == separator else f'(?:^|{s}|")'
    for piece in chain([first], pieces):
        if mark:
            grouped = rf"(?m){start}[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?!\d)"
            piece = re.sub(grouped, lambda number: number[0].replace(mark, ""), piece)
        yield piece.replace('"', "") if '"' in piece else piece


def json_pieces(pieces: Iterator[str]) -> Iterator[str]:
    """Put each record on a line of its own, however it was indented or joined."""
    unfinished = ""
    for piece in pieces:
        piece, unfinished = unfinished + piece, ""
        if "{\n" in piece or "}, {" in piece or "},{" in piece:
            last = piece.rfind("{")
            if last > piece.rfind("}") and len(piece) - last < 10_000:
                piece, unfinished = piece[:last], piece[last:]
            piece = re.sub(r"\{[^{}]*+\}", lambda m: f"\n{' '.join(m[0].split())}\n", piece)
        if "%" in piece:  # a heading above shares, such as TopdownL1 (cpu_core), becomes a label
            piece = re.sub(
                r'("event-runtime"[^{}\n]{0,99})"metricgroup"(.{0,99}")', r'"event"\2, \1', piece
            )
        if '"counter-value"' not in piece:
            piece = re.sub(r'(?m)^\{.*"% .*', _json_row, piece)
        yield piece


def _json_row(row: re.Match[str]) -> str:
    shares = list(re.finditer(rf'"((?:% +)?{SHARE_NAME})" ?: ?"?(-?[\d.]+)', row[0]))
    lead = re.match(r'\{(?:"interval"[^"]*)?(?:"(?:cpu|core|socket)" ?: ?"[^"]*", )?', row[0])
    if not shares or not lead:
        return row[0]
    return "\n".join(
        f'{lead[0]}"metric-value" : {share[2]}, "metric-unit" : "{share[1]}"}}' for share in shares
    )


def _untagged(pieces: Iterator[str]) -> Iterator[str]:
    tagged = False
    for piece in pieces:
        if not tagged and "'" in piece and "Performance counter" in piece:  # the quick test first
            tagged = bool(_TAGGED_HEADER.search(piece))
        if tagged:  # Ranks write at the same time, so each one's lines are gathered.
            lines = sorted(piece.split("\n"), key=_rank)
            piece = _TAGGED.sub("", "\n".join(lines)) + "\n"
        yield piece


def _rank(line: str) -> tuple[int, str]:
    found = re.match(_RANK, line)
    digits = found[1] or found[2] if found else ""
    return len(digits), digits


def _unfolded(
    pieces: Iterator[str],
    is_table: Callable[[str], bool],
    headings: Callable[[str], list[str]],
    row: Callable[[str, list[str]], list[str]],
) -> Iterator[str]:
    names: list[str] = []
    for index, piece in enumerate(pieces):
        if names or (index < _PIECES_SEARCHED and is_table(piece)):
            lines: list[str] = []
            for line in piece.split("\n"):
                names = headings(line) or names
                lines += (names and row(line, names)) or [line]
            piece = "\n".join(lines)
        yield piece


def _is_text_table(piece: str) -> bool:
    return "retiring" in piece and bool(_TEXT_TABLE.search(piece))


def _text_headings(line: str) -> list[str]:
    if not _TEXT_TABLE.search(line):
        return []
    return [name for name in _TEXT_HEADING.findall(line) if name not in _NOT_METRICS]


def _text_row(line: str, names: list[str]) -> list[str]:
    row = _TEXT_ROW.fullmatch(line)
    values = row[2].replace("%", "").split() if row else []
    if not row or len(values) != len(names):  # with a blank cell, nothing says which it is
        return []
    pairs = zip(values, names, strict=True)
    return [f"{row[1]} # {value} % {name.lstrip('% ')}" for value, name in pairs]
