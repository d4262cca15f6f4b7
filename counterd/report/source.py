"""The text around a job's hot lines.

Pages get mailed, root reads other people's job files, and a job file can name any path. So text
comes only from a regular, unchanged source file that the caller owns.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from counterd.base.daemon.config import service_uid

_AROUND, _LONGEST_LINE, _LARGEST_BYTES = 3, 240, 1 << 24
_SOURCE_SUFFIXES = {
    *(".c", ".h", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".hh", ".hpp", ".hxx", ".h++"),
    *(".inc", ".inl", ".ipp", ".tcc", ".tpp", ".txx", ".cu", ".cuh", ".hip", ".s", ".asm"),
    *(".f", ".for", ".ftn", ".fpp", ".f77", ".f90", ".f95", ".f03", ".f08", ".f18", ".cuf"),
    *(".py", ".pyw", ".pyx", ".pxd", ".pxi", ".rs", ".go", ".zig", ".d", ".jl", ".js", ".java"),
}


class Excerpt(NamedTuple):
    file: str
    lines: dict[int, str]  # by number, in order
    withheld: str | None = None  # why there are none


class _Withheld(Exception):
    """Its text is the reason."""


def excerpts(
    places: Iterable[tuple[str, int]], as_run: Mapping[str, tuple[int, int]], job_file: Path
) -> list[Excerpt]:
    """One for each file among `places`. `as_run` has the size and time that each had in the job."""
    numbers = defaultdict[str, set[int]](set)
    for file, line in places:
        numbers[file].update(range(max(1, line - _AROUND), line + _AROUND + 1))
    found = []
    for file, wanted in numbers.items():
        try:
            if job_file.stat().st_uid not in (os.geteuid(), 0, service_uid()):
                raise _Withheld("the job file is somebody else's")
            lines = _read(Path(file), as_run.get(file)).split(b"\n")
        except _Withheld as reason:
            found.append(Excerpt(file, {}, str(reason)))
        except (OSError, ValueError):
            found.append(Excerpt(file, {}, "it cannot be read here"))
        else:
            shown = (number for number in sorted(wanted) if number <= len(lines))
            found.append(Excerpt(file, {number: _text(lines[number - 1]) for number in shown}))
    return found


def _read(path: Path, as_run: tuple[int, int] | None) -> bytes:
    if as_run is None or not path.is_absolute():
        raise _Withheld("it had changed or gone by the end of the job")
    _check(path.lstat(), as_run)  # before opening, which can have effects on a device
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    with os.fdopen(os.open(path, flags), "rb") as file:
        _check(os.fstat(file.fileno()), as_run)  # another file may have taken the name
        text = file.read(as_run[0])
    if path.suffix.lower() not in _SOURCE_SUFFIXES and not text.startswith(b"#!"):
        raise _Withheld("its name is not that of a source file")
    return text.removesuffix(b"\n")


def _check(status: os.stat_result, as_run: tuple[int, int]) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise _Withheld("it is not a regular file")
    if status.st_uid != os.geteuid():
        raise _Withheld("it is somebody else's")
    if (status.st_size, status.st_mtime_ns) != as_run:
        raise _Withheld("it has changed since the job ran")
    if status.st_size > _LARGEST_BYTES:
        raise _Withheld("it is too large")


def _text(line: bytes) -> str:
    return line[:_LONGEST_LINE].decode(errors="replace").rstrip()
