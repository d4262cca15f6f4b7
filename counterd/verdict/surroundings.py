"""What a job may have read although its command does not name it: files nearby, and variables."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from counterd.collectors.mounts import is_local

_MOST_ENTRIES, _ENTRIES_ALWAYS, _LONGEST_S = 200, 50, 0.05  # a network file system may be slow
_MOST_LISTED = 5000
_NAME_DIGITS, _STATE_DIGITS = 5, 3  # few, so that the history stays small
_NO_INPUT = re.compile(r"^\.|__pycache__|\.(db(-wal|-shm)?|log|out|err|[oe]\d+|md|html|pdf|svg)$")
_NUMBER = re.compile(r"[-+]?\d[\d.,x]*(e[-+]?\d+|[kmg])?", re.IGNORECASE)
# These differ from one login or batch job to the next, and say nothing of the work.
_OF_A_SESSION = re.compile(
    r"(_?_?(SLURM|SBATCH|SRUN|PBS|LS[BF]|SGE|PMIX?|OMPI|HYDRA|SSH|XDG|COUNTERD|LMOD|TERM|VSCODE"
    r"|CI|GITHUB).*|.*(ID|PORT|FD|TIME|VERSION|SHLVL)|COLUMNS|LINES|WINDOW)"
)
_ARRAY_INDEX = re.compile(r"SLURM_ARRAY_TASK_ID|PBS_ARRAY_?(ID|INDEX)|LSB_JOBINDEX|SGE_TASK_ID")


def surroundings(words: Sequence[str], started_at: float, history: Path) -> str:
    """For each, a hash of its name and one of its state. Files that the job wrote are no input."""
    deadline = time.monotonic() + _LONGEST_S
    states: dict[str, object] = {"variables": _settings()}
    shows_reads: dict[int, bool] = {}  # by device
    streams = [status for stream in (1, 2) if (status := _status(stream))]
    entries = _entries([".", *filter(None, map(_folder_of, words))], history)
    for count, path in enumerate(chain(["/dev/stdin"], islice(entries, _MOST_ENTRIES))):
        if count > _ENTRIES_ALWAYS and time.monotonic() > deadline:
            break
        file = _status(path)
        if not file or any(os.path.samestat(file, stream) for stream in streams):
            continue
        if not (stat.S_ISREG(file.st_mode) and file.st_mtime < started_at):
            continue
        if file.st_dev not in shows_reads:
            shows_reads[file.st_dev] = _shows_reads(Path(path))
        if file.st_atime_ns > file.st_mtime_ns or not shows_reads[file.st_dev]:
            states[path] = file.st_size, file.st_mtime_ns
    return "".join(_hash(n, _NAME_DIGITS) + _hash(s, _STATE_DIGITS) for n, s in states.items())


def have_changed(earlier: str, now: str) -> bool:
    """A file that is new may be an earlier run's output, so only those of both times count."""
    pairs = f"(.{{{_NAME_DIGITS}}})(.{{{_STATE_DIGITS}}})"
    first, second = (dict(re.findall(pairs, each)) for each in (earlier, now))
    return any(second.get(name, state) != state for name, state in first.items())


def _shows_reads(path: Path) -> bool:
    """Even under `relatime`, the first read after a change moves a file's time of access."""
    with suppress(OSError):
        return is_local(path) and not os.statvfs(path).f_flag & (os.ST_NOATIME | os.ST_RDONLY)
    return False


def _settings() -> list[tuple[str, str]]:
    return sorted(
        (name, value)
        for name, value in os.environ.items()
        if _NUMBER.fullmatch(value)
        and (_ARRAY_INDEX.fullmatch(name) or not _OF_A_SESSION.fullmatch(name))
    )


def _folder_of(word: str) -> str | None:
    """A named folder, or that of a named input. Not one that all users share, such as /tmp."""
    if not (named := _status(word)):
        return None
    is_input = stat.S_ISREG(named.st_mode) and not named.st_mode & stat.S_IXUSR
    folder = _status(name := str(Path(word).parent) if is_input else word)
    return name if folder and not folder.st_mode & stat.S_ISVTX else None


def _entries(folders: Sequence[str], history: Path) -> Iterator[str]:
    """The nearest first."""
    unread = list(dict.fromkeys(folders))
    for folder in unread:
        if Path(folder).absolute() == history:
            continue
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, _MOST_LISTED):
                if not _NO_INPUT.search(entry.name):
                    unread += [entry.path] if entry.is_dir(follow_symlinks=False) else []
                    yield entry.path


def _status(file: str | int) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return os.stat(file)  # noqa: PTH116
    return None


def _hash(value: object, digits: int) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:digits]
