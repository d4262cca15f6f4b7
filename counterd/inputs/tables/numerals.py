"""What a cell may look like: a number under either decimal mark, a duration, or nothing."""

import re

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
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{thousands}{GROUPING}][0-9]{{3}})+|[0-9]+)"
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


def column_key(name: object) -> str:
    """What is left of a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()
