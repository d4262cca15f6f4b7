"""Numbers under either decimal mark, and durations: for tables and for every tool's output."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice

# fmt: off
MISSING = (
    "", "na", "n/a", "#n/a", "nan", "null", "-", "\N{EN DASH}", "\N{EM DASH}",
    "<not counted>", "<not supported>",  # pasted from perf
)
# fmt: on
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
GROUPING = f"{_SPACES}'\N{RIGHT SINGLE QUOTATION MARK}_"
PLAIN = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"


def _spelling(decimal: str, thousands: str) -> str:
    indian = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}|" if thousands == "," else ""
    whole = rf"(?:{indian}[1-9][0-9]{{0,2}}(?:[{thousands}{GROUPING}][0-9]{{3}})+|[0-9]+)"
    fraction = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return "[-+\N{MINUS SIGN}]?" + fraction + r"(?:[eE][-+]?[0-9]+)?"


SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
NUMBER = re.compile("|".join(SPELLINGS.values()))
# As Slurm, GNU time and the shell's `time` print them. Two parts are minutes and seconds.
DURATION = re.compile(
    r"(?:(?:(?P<days>[0-9]+)-)?(?P<hours>[0-9]+)[:h])?(?P<minutes>[0-9]+)[:m]"
    r"(?P<seconds>[0-5]?[0-9](?:[.,][0-9]+)?)s?"
)
SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
QUANTITY = re.compile(f"{NUMBER.pattern}|{DURATION.pattern}")
NO_FRACTIONS = ""  # as a mark: points and commas both group digits

_UNDER = {mark: re.compile(spelling) for mark, spelling in SPELLINGS.items()}
_ENOUGH_VOTES = 99
_BEYOND_ANY_COUNT = 1e30
# The Arabic mark, and one in an encoding that could not be read.
RARE_GROUPING = "\u066c\ufffd"


def decimal_mark(texts: Iterable[str], default: str) -> str:
    """By the vote of the first numbers that can be read in only one way."""
    fits = ([mark for mark, spelt in _UNDER.items() if spelt.fullmatch(text)] for text in texts)
    votes = list(islice((marks[0] for marks in fits if len(marks) == 1), _ENOUGH_VOTES))
    return max(".,", key=votes.count) if votes else default


def plain(text: str, mark: str) -> str:
    """One number, or one a line, as Python writes it."""
    for grouping in f".,{GROUPING}{RARE_GROUPING}":
        if grouping != mark:
            text = text.replace(grouping, "")
    return text.replace(",", ".").replace("\N{MINUS SIGN}", "-")


def number(text: str, mark: str | None = None) -> float:
    """NaN for anything else. With no `mark`, a lone point or comma is the decimal one."""
    if mark in (None, ".") or text.isdecimal():
        try:
            value = float(text if mark else text.replace(",", "."))
        except ValueError:
            pass
        else:
            return value if abs(value) < _BEYOND_ANY_COUNT else math.nan
    if not _UNDER.get(mark or "", NUMBER).fullmatch(text):
        return math.nan
    value = float(plain(text, decimal_mark([text], ".") if mark is None else mark))
    return value if abs(value) < _BEYOND_ANY_COUNT else math.nan


def numbers(texts: Sequence[str], mark: str | None = None) -> list[float]:
    """As `number`, and much faster, for texts that are numbers or perf's `<not counted>`."""
    if mark is not None:
        texts = plain("\n".join(texts), mark).split("\n")
    try:
        return list(map(float, texts))
    except ValueError:
        joined = "\n".join(texts).replace(",", ".")
    try:
        return list(map(float, re.sub("<.*", "nan", joined).split("\n")))
    except ValueError:
        return list(map(number, texts))


def seconds(text: str) -> float:
    """Of a duration, or else NaN."""
    found = DURATION.fullmatch(text)
    if not found:
        return math.nan
    return sum(number(part) * SECONDS_IN[unit] for unit, part in found.groupdict("0").items())
