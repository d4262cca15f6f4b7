"""Keeping text from files and jobs as text, in a terminal and in a spreadsheet."""

import re

# A cell also begins after a semicolon or a tab, where a spreadsheet takes that for the separator.
_FORMULA_START = (
    r'^{mark}(?=[\t\r])|(?:^|(?<=[;\t\r\n])){mark}(?=[ "]*+[=+\-@\uff1d\uff0b\uff0d\uff20])'
)
_FORMULA = _FORMULA_START.format(mark="")
_ESCAPED_FORMULA = _FORMULA_START.format(mark="'")


def spreadsheet_safe(cell: str) -> str:
    """What a spreadsheet would run as a formula, it shows as text after an apostrophe."""
    return re.sub(_FORMULA, "'", cell)


def without_spreadsheet_escapes(cell: str) -> str:
    return re.sub(_ESCAPED_FORMULA, "", cell)


def terminal_safe(text: str) -> str:
    """With control characters spelt out, so that text cannot move the cursor or set colours."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
