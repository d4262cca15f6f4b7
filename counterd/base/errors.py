"""The one exception that users are meant to see, and the words for any other."""

import os

from counterd.base.escapes import terminal_safe

TRACEBACK_VARIABLE = "COUNTERD_TRACEBACK"


class CounterdError(Exception):
    """A problem that the user can fix. The message is one line: the cause, then the way out."""


def internal_error(error: BaseException) -> str:
    """One line that owns up to an unexpected exception; with its traceback, if that is wanted."""
    import traceback  # slow to import, and seldom needed

    cause = terminal_safe(" ".join(f"{type(error).__name__}: {error}".split()))
    frames = traceback.extract_tb(error.__traceback__)
    package = f"{os.sep}counterd{os.sep}"
    for frame in [each for each in frames if package in each.filename][-1:]:
        cause += f", at {frame.filename.rpartition(package)[2]}:{frame.lineno}"
    words = f"internal error of counterd ({cause}); please report it"
    if os.environ.get(TRACEBACK_VARIABLE):
        lines = "".join(traceback.format_exception(error)).rstrip().split("\n")
        return "\n".join([words, *map(terminal_safe, lines)])
    return f"{words}, with what {TRACEBACK_VARIABLE}=1 prints"
