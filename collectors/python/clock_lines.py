"""Lines that only read a CPU clock.

Such a call settles the thread's account with the scheduler, which switches there if its turn is
over. So a thread that is off its CPU stands on these lines far more often than it runs them.
"""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from counterd.collectors.python.codes import PythonFrame

_LARGEST_SOURCE = 1 << 20
_CLOCK = rb"\b(?:(?:process|thread)_time(?:_ns)?|getrusage|os\.times)\("
_NO_CALL = rb"(?:[^(]|(?<![\w)\]])\()*"
_ONLY_A_CLOCK = re.compile(rb"%b(?:%b%b)+" % (_NO_CALL, _CLOCK, _NO_CALL))
_LONGEST_LINE = 200


def only_reads_cpu_clock(frame: PythonFrame) -> bool:
    return frame.line in _clock_lines(frame.file)


@lru_cache(maxsize=256)
def _clock_lines(file: str) -> set[int]:
    lines = []
    with suppress(OSError, ValueError):
        if (path := Path(file)).is_file() and 0 < path.stat().st_size <= _LARGEST_SOURCE:
            source = path.read_bytes()
            lines = source.splitlines() if re.search(_CLOCK, source) else []
    return {n for n, line in enumerate(lines, 1) if _ONLY_A_CLOCK.fullmatch(line[:_LONGEST_LINE])}
