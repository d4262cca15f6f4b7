"""The text of a job's scripts."""

from contextlib import suppress
from pathlib import Path

_LARGEST_SCRIPT = 1 << 20


def script_text(name: str) -> str:
    """Empty for what can be no script: a pipe, a kernel file, a large file, or no file at all."""
    with suppress(OSError, ValueError):
        if (path := Path(name)).is_file() and 0 < path.stat().st_size <= _LARGEST_SCRIPT:
            return path.read_text(encoding="latin-1")
    return ""
