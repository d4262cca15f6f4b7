"""The block of results with which every NPB program ends, ours included."""

import math
import re
from typing import NamedTuple

from counterd.npb.problems import NpbError

HEADING = re.compile(r"\b([A-Z]{2}(?:-[A-Z]+)?) +Benchmark +Completed", re.IGNORECASE)
# MPI launchers may put a tag such as "[1,0]<stdout>:" or "0:" before each line.
FIELD = re.compile(r"([A-Za-z][A-Za-z/ \t]{0,40})=[ \t]*(.*)")


class Result(NamedTuple):
    kernel: str
    size_class: str
    verified: bool
    seconds: float | None  # None if too short for the program's two decimals
    mops: float | None
    threads: int | None = None
    processes: int | None = None


def read_output(text: str) -> Result:
    """The last result in the output of an official program, OpenMP or MPI."""
    headings = list(HEADING.finditer(text))
    if not headings:
        raise NpbError("its output has no 'Benchmark Completed' block")
    fields: dict[str, str] = {}
    for line in text[headings[-1].end() :].splitlines():
        if field := FIELD.search(line):
            fields.setdefault(" ".join(field[1].lower().split()), field[2].strip().upper())
    for name in ("class", "time in seconds", "verification"):
        if not fields.get(name):
            raise NpbError(f"its output is cut short: the results have no {name!r}")
    threads = _positive(fields.get("total threads", ""))
    processes = _positive(fields.get("total processes", ""))
    return Result(
        kernel=headings[-1][1].lower(),
        size_class=fields["class"],
        verified=fields["verification"] == "SUCCESSFUL",
        seconds=_positive(fields["time in seconds"]),
        mops=_positive(fields.get("mop/s total", "")),
        threads=int(threads) if threads else None,
        processes=int(processes) if processes else None,
    )


def format_output(result: Result) -> str:
    fields = {
        "Class": result.size_class,
        "Time in seconds": f"{result.seconds:.6f}",
        "Total threads": result.threads,
        "Mop/s total": f"{result.mops:.2f}",
        "Verification": "SUCCESSFUL" if result.verified else "UNSUCCESSFUL",
    }
    lines = "".join(f" {name:15} = {value:>24}\n" for name, value in fields.items())
    return f" {result.kernel.upper()} Benchmark Completed (counterd's version, in numba)\n{lines}"


def _positive(text: str) -> float | None:
    """Fortran writes exponents with D too, and stars where a number does not fit."""
    try:
        number = float(text.replace("D", "E"))
    except ValueError:
        return None
    return number if 0 < number < math.inf else None
