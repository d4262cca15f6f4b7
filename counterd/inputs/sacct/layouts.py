"""sacct's text, parsable or of fixed width, as columns of cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations_with_replacement, islice
from operator import itemgetter, methodcaller
from typing import NamedTuple

from counterd.collectors.formats.result import FormatError

Cells = dict[str, list[str]]  # by the column's name in lower case

READ = (
    *("jobid", "jobidraw", "jobname", "cluster", "user", "uid", "account", "partition", "state"),
    *("exitcode", "restarts", "start", "end", "submit", "elapsed", "elapsedraw", "timelimit"),
    *(
        "timelimitraw",
        "alloccpus",
        "ncpus",
        "reqcpus",
        "nnodes",
        "allocnodes",
        "reqnodes",
        "ntasks",
    ),
    *("alloctres", "reqtres", "allocgres", "reqmem", "totalcpu", "usercpu", "systemcpu", "avecpu"),
    *("cputime", "cputimeraw", "maxrss", "tresusageintot"),
)
ONLY_OF_JOBS = ("partition", "user", "timelimit", "timelimitraw")  # a step leaves them empty
STEP_NAMES = ("batch", "extern", "interactive")  # those that srun did not start
# Headings that no other table has.
_TELLING = re.compile(
    r"\b(JobIDRaw|AllocCPUS|NCPUS|ReqCPUS|NNodes|(Alloc|Req)TRES|ReqMem|TotalCPU|MaxRSS|Timelimit"
    r"|ElapsedRaw|CPUTimeRAW|JobID\W+(JobName|State|User|Account|Partition|Elapsed|Start))\b",
    re.IGNORECASE,
)
_FREE_TEXT = (
    *("jobname", "submitline", "comment", "workdir", "constraints", "admincomment", "extra"),
    *("stdout", "stderr", "nodelist", "alloctres", "reqtres", "tresusageintot"),
)
_TIME, _AMOUNT = r"(\d+-)?\d+:[\d:.]+|[A-Za-z_]*", r"[\d.]*[KMGTP]?[cn?]?"
_SHAPES = {
    "jobid": r"\d[\w.+\[\],%-]*",
    "state": r"[A-Z_]+( by \d+)?",
    "exitcode": r"\d+:\d+",
    **dict.fromkeys(("start", "end", "submit"), r"[\dT:-]+|Unknown|None"),
    **dict.fromkeys(("elapsed", "timelimit", "totalcpu", "usercpu"), _TIME),
    **dict.fromkeys(("alloccpus", "ncpus", "nnodes", "reqmem", "maxrss"), _AMOUNT),
}
_WORD = re.compile(r"[^\W_]")
_MOST_GUESSES, _MOST_LINES_IN_ROW, _MOST_PREAMBLE_LINES = 500, 200, 20


class Layout(NamedTuple):
    header: str
    names: list[str]
    delimiter: str | None = None
    spans: Sequence[slice] = ()  # of fixed width


def find_layout(text: str) -> Layout | None:
    """From the start of a file, in which a prompt may come before the headings."""
    lines = text.split("\n", _MOST_PREAMBLE_LINES)[:_MOST_PREAMBLE_LINES]
    for header, below in zip(lines, [*lines[1:], ""], strict=True):
        if not _TELLING.search(header) or "sacct" in header:
            continue
        if not (re.search(_TELLING.pattern, header) or "jobid" in header.lower()):
            continue  # other tables have a `maxrss` too
        if re.fullmatch(r"-+( -+)* *", below):
            spans = [slice(*dashes.span()) for dashes in re.finditer("-+", below)]
            return Layout(header, [_whole_name(header[span]) for span in spans], spans=spans)
        bare = re.sub(r'[" ]', "", header).lower()
        parts = re.fullmatch(r"\w+(\W+)(?:\w+\1)*\w*", bare)
        if parts and ("jobid" in bare or parts[1] == "|"):
            return Layout(header, bare.split(parts[1]), parts[1])
    return None


def read_cells(layout: Layout, pieces: Iterable[str]) -> Iterator[Cells]:
    """Piece by piece. Files that were joined repeat their headings."""
    wanted = {name: at for at, name in enumerate(layout.names) if name in READ}
    has_begun, unfinished = False, list[str]()
    for piece in pieces:
        lines = piece.removesuffix("\n").split("\n")
        if not has_begun:
            has_begun, lines = True, lines[lines.index(layout.header) :]
        if layout.header in piece:
            lines = [line for line in lines if line != layout.header]
        if layout.delimiter is None:
            lines = [line for line in lines if line.strip("- ")]
            yield {
                name: list(map(str.strip, map(itemgetter(layout.spans[at]), lines)))
                for name, at in wanted.items()
            }
            continue
        delimiter, width = layout.delimiter, len(layout.names)
        is_resaved = " " in layout.header or '"' in layout.header  # as by a spreadsheet
        if len(delimiter) == 1 and (is_resaved or (delimiter != "|" and f'{delimiter}"' in piece)):
            cells = _unquoted(lines, delimiter, width)
        elif not unfinished and set(map(methodcaller("count", delimiter), lines)) == {width - 1}:
            cells = delimiter.join(lines).split(delimiter)
        else:
            cells = [cell for row in _mended(layout, delimiter, lines, unfinished) for cell in row]
        cells = _without_rules(cells, width)
        yield {name: cells[at::width] for name, at in wanted.items()}


def _without_rules(cells: list[str], width: int) -> list[str]:
    """People part rows by empty ones, or by lines of dashes."""
    doubtful = (row * width for row, cell in enumerate(cells[::width]) if not cell[:1].isalnum())
    rules = {at for at in doubtful if not _WORD.search("".join(cells[at : at + width]))}
    if not rules:
        return cells
    rows = (cells[at : at + width] for at in range(0, len(cells), width) if at not in rules)
    return list(chain.from_iterable(rows))


def _unquoted(lines: list[str], delimiter: str, width: int) -> list[str]:
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise FormatError(f"its quotes do not match ({error}); use sacct's own output") from error
    if odd := next((row for row in rows if len(row) > width), None):
        raise FormatError(f"job {odd[0]} has too many cells; save it again with `sacct -P`")
    return [cell.strip() for row in rows if len(row) == width for cell in row]


def _whole_name(heading: str) -> str:
    """A narrow column cuts its heading too."""
    name = heading.strip().lower()
    longer = [each for each in READ if name and each.startswith(name)]
    return longer[0] if len(longer) == 1 else name


def _mended(
    layout: Layout, delimiter: str, lines: list[str], unfinished: list[str]
) -> Iterator[list[str]]:
    """sacct quotes nothing, so a job's name or command may hold delimiters and line ends."""
    width = len(layout.names)
    for line in lines:
        if line.count(delimiter) >= width - 1 or len(unfinished) > _MOST_LINES_IN_ROW:
            unfinished.clear()  # what came before was no row
        unfinished.append(line)
        cells = " ".join(unfinished).split(delimiter)
        if len(cells) >= width:
            unfinished.clear()
            row = cells if len(cells) == width else _with_texts_joined(layout, delimiter, cells)
            if row:
                yield row


def _with_texts_joined(layout: Layout, delimiter: str, cells: list[str]) -> list[str] | None:
    """Of the ways to give the surplus to columns of text, the first in which the others fit."""
    names = layout.names
    texts = [names.index(name) for name in _FREE_TEXT if name in names]
    for takers in islice(
        combinations_with_replacement(texts, len(cells) - len(names)), _MOST_GUESSES
    ):
        rest = iter(cells)
        row = [delimiter.join(islice(rest, 1 + takers.count(at))) for at in range(len(names))]
        if all(
            re.fullmatch(_SHAPES[n], c) for n, c in zip(names, row, strict=True) if n in _SHAPES
        ):
            return row
    return None
