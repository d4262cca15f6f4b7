"""Lines that only read a CPU clock.

Such a call settles the thread's account with the scheduler, which switches there if its turn is
over. So a thread that is off its CPU stands on these lines far more often than it runs them.
"""

import re
from functools import lru_cache

from counterd.collectors.python.codes import PythonFrame
from counterd.collectors.scripts import script_text

_CLOCK = r"\b(?:(?:process|thread)_time(?:_ns)?|getrusage|os\.times)\("
_NO_CALL = r"(?:[^(]|(?<![\w)\]])\()*"
_ONLY_A_CLOCK = re.compile(f"{_NO_CALL}(?:{_CLOCK}{_NO_CALL})+")
_LONGEST_LINE = 200


def only_reads_cpu_clock(frame: PythonFrame) -> bool:
    return frame.line in _clock_lines(frame.file)


@lru_cache(maxsize=256)
def _clock_lines(file: str) -> set[int]:
    source = script_text(file)
    lines = source.split("\n") if re.search(_CLOCK, source) else []
    return {n for n, line in enumerate(lines, 1) if _ONLY_A_CLOCK.fullmatch(line[:_LONGEST_LINE])}
