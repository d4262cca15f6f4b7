"""Source lines from debug information.

A process of its own reads it, since a large program takes much memory, and the recorder must live
to pass on the job's exit code.
"""

import json
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from counterd.bootstrap import python_command

if TYPE_CHECKING:
    from symbolic.symcache import SymCache

_LONGEST_S = 60
# The body of an OpenMP region. It begins at the directive's line, which its call may not have.
_OUTLINED = re.compile(r"\._omp_fn\.|\.omp_outlined")


class SourceLine(NamedTuple):
    symbol: str
    file: str | None
    line: int | None


def can_read_lines() -> bool:
    """The service can be installed without the reader."""
    return find_spec("symbolic") is not None


def lines_of(wanted: Mapping[str, Sequence[int]]) -> dict[str, list[list[SourceLine]]]:
    """For each file's addresses, counted from its load address: the inlined calls, outermost first.

    A file that could not be read is left out.
    """
    answer = b""
    with suppress(OSError):
        try:
            answer = subprocess.run(
                python_command(__name__),
                input=json.dumps(wanted).encode(),
                capture_output=True,
                timeout=_LONGEST_S,
            ).stdout
        except subprocess.TimeoutExpired as late:
            answer = late.stdout or b""
    files = map(json.loads, answer.split(b"\n")[:-1])
    return {path: [list(map(SourceLine._make, each)) for each in found] for path, found in files}


def _lines_at(cache: "SymCache", address: int) -> list[SourceLine]:
    calls = cache.lookup(address)
    if calls and _OUTLINED.search(calls[-1].symbol):
        calls += cache.lookup(calls[-1].sym_addr)[-1:]
    return [SourceLine(each.symbol, each.full_path, each.line or None) for each in reversed(calls)]


def _answer() -> None:
    from symbolic.debuginfo import Archive
    from symbolic.exceptions import SymbolicError

    for path, addresses in json.load(sys.stdin).items():
        with suppress(SymbolicError, UnicodeError, StopIteration):
            cache = next(Archive.open(path).iter_objects()).make_symcache()
            found = [_lines_at(cache, at) for at in addresses]
            sys.stdout.write(json.dumps([path, found]) + "\n")
            sys.stdout.flush()


if __name__ == "__main__":
    _answer()
