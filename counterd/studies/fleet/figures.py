"""The fleet's amounts and names, as its text, its page and its messages write them."""

from counterd.report.pieces import cut_to

_LONGEST_NAME = 40
_LEAST_HOURS, _ROUNDS_TO_10 = 0.0001, 9.95


def name_text(name: str | None) -> str:
    return "(not known)" if name is None else cut_to(name, _LONGEST_NAME)


def hours_text(hours: float | None) -> str | None:
    if hours is None:
        return None
    if 0 < hours < _LEAST_HOURS:
        return f"<{_LEAST_HOURS}"
    return f"{hours:,.0f}" if hours >= _ROUNDS_TO_10 else f"{hours:.2g}"
