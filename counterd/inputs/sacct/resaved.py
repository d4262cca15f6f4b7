"""Undoing what a spreadsheet does to the numbers in sacct's output."""

import re

from counterd.collectors.formats.numerals import GROUPING
from counterd.collectors.formats.result import FormatError
from counterd.inputs.sacct.layouts import ONLY_OF_JOBS, Cells

# sacct writes no bare fraction in these, so `1.024` is a thousand and twenty-four.
_WHOLE = (
    *("elapsedraw", "timelimitraw", "cputimeraw", "alloccpus", "ncpus", "reqcpus", "nnodes"),
    *("allocnodes", "reqnodes", "ntasks", "uid", "maxrss", "reqmem", "start", "end", "submit"),
)
_HAS_GROUP = re.compile(rf"[,.{GROUPING}][0-9]{{3}}")
_GROUPED = re.compile(rf"([1-9]\d{{0,2}}([,.{GROUPING}])\d{{3}}(?:\2\d{{3}})*)(?:[.,](\d+))?")
_OTHER_DATE = re.compile(
    r"(\d+[/.]\d+[/.]\d+|\d\d?[- ]\w+\.?[- ]\d{4}|[A-Z][a-z]+\.? \d\d?, \d{4})\b.*|\d{5}[.,]\d+"
)
_NOT_DATES = ("", "Unknown", "None")
_WAY_OUT = "use sacct's own output"


def restored(cells: Cells) -> Cells:
    for name in _WHOLE:
        if _HAS_GROUP.search("\n".join(cells.get(name, ()))):
            cells[name] = list(map(_whole, cells[name]))
    for name in ("start", "end"):
        first = next((text for text in cells.get(name, ()) if text not in _NOT_DATES), "")
        if _OTHER_DATE.fullmatch(first):
            raise FormatError(f"{first!r} is no date such as 2026-03-01T10:00:00; {_WAY_OUT}")
    marks = next((cells[name] for name in ONLY_OF_JOBS if name in cells), None)
    for name in ("jobid", "jobidraw"):
        if _HAS_GROUP.search("\n".join(cells.get(name, ()))):
            cells[name] = _ids(cells[name], marks)
    return cells


def _whole(text: str) -> str:
    found = _GROUPED.fullmatch(text)
    return found[1].replace(found[2], "") if found else text


def _ids(ids: list[str], marks: list[str] | None) -> list[str]:
    """`12.345` may be a step of job 12, and `12_345` is always a task."""
    mended = list(ids)
    for row, found in enumerate(map(_GROUPED.fullmatch, ids)):
        if not found or found[2] == "_":
            continue
        job = found[1].replace(found[2], "")
        may_be_step = found[2] == "." and ids[row].count(".") == 1 and found[3] is None
        is_job = bool(marks[row]) if marks else f"{job}.batch" in ids[row + 1 : row + 2]
        if is_job or not may_be_step:
            is_step = not is_job if marks else found[3] is not None
            mended[row] = f"{job}.{found[3] or 0}" if is_step else job
    return mended
