"""Which build of a program a run measured, so that a rebuilt program is measured anew.

A build is the content of the files that a command names, of the programs that it finds on PATH,
of their shared libraries outside the system's folders, of a Python script's own modules, and of
the packages in a program's environment.
"""

import functools
import hashlib
import math
import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from counterd.base.outputs import words_in
from counterd.bootstrap import python_command
from counterd.store.experiments import FileStamp
from counterd.studies.runner.modules import local_modules
from counterd.studies.runner.runs import Result, Run

Stamps = Mapping[str, FileStamp]

_LARGEST_READ = 64 << 20  # a larger file is known by its size and its time
_DIGEST_DIGITS = 16
_SYSTEM_FOLDERS = ("/lib", "/usr/lib", "/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")
_PACKAGE_FOLDERS = ("lib/python3*/*-packages", "local/lib/python3*/*-packages", "conda-meta")
_KERNEL_FOLDERS = ("/dev/", "/proc/", "/sys/")
_LIBRARY = re.compile(r"=> (/.*) \(0x")
# A rebuild can fall within one run. A file that several runs wrote is their output.
_WRITES_OF_AN_OUTPUT = 2


def stamps_of(run: Run) -> dict[str, FileStamp]:
    return {name: stamp for name in _names(run) if (stamp := stamp_of(name, run.cwd))}


def stamps_after(run: Run, before: Stamps) -> dict[str, FileStamp]:
    """The files of a run that has just ended, marking those that changed while it ran."""
    return {
        name: stamp._replace(was_written=stamp != before.get(name))
        for name, stamp in stamps_of(run).items()
    }


def stamps_now(results: Sequence[Result]) -> dict[str, FileStamp]:
    """The present state of the files that these runs used."""
    names = {name for one in results for name in (one.files or _names(one.run))}
    return {name: stamp for name in names if (stamp := stamp_of(name))}


def latest_stamps(results: Sequence[Result]) -> dict[str, FileStamp]:
    """Each file as the last of these runs to use it found it."""
    return {name: stamp for one in results for name, stamp in (one.files or {}).items()}


def outdated(results: Sequence[Result], stamps: Stamps) -> list[Result]:
    """The runs of other builds than the one that `stamps` describe."""
    writes = Counter(
        name for one in results for name, stamp in (one.files or {}).items() if stamp.was_written
    )
    inputs = {name: stamp for name, stamp in stamps.items() if writes[name] < _WRITES_OF_AN_OUTPUT}
    # Version 0.1.0 kept no stamps: its runs are outdated by a file that is newer than all of them.
    ends = [one.started_at + one.elapsed_s for one in results if one.files is None]
    last_end = max(ends, default=math.inf)
    newer = {name for name, stamp in inputs.items() if stamp.modified > last_end}
    newer = {name for name in newer if "/" in name or Path(name).is_file()}

    def is_outdated(result: Result) -> bool:
        if result.files is None:
            return not newer.isdisjoint(_names(result.run))
        return any(
            name in inputs and not then.was_written and inputs[name].digest != then.digest
            for name, then in result.files.items()
        )

    return list(filter(is_outdated, results))


def stamp_of(name: str, folder: str | None = None) -> FileStamp | None:
    """None unless the name is that of a file, or of a program on PATH, that can be read."""
    place = os.path.join(folder or "", name)  # noqa: PTH118
    path = place if os.path.isfile(place) else shutil.which(name)  # noqa: PTH113 (too long for Path)
    if not path or os.path.realpath(path).startswith(_KERNEL_FOLDERS):
        return None
    try:
        versions = [_version(path)]
        versions += map(_version, _libraries(*versions[0]))
        contents = [_content(*one) for one in versions]
        contents += (_packages(*_version(folder)) for folder in _package_folders(Path(path)))
    except OSError:
        return None
    digest = hashlib.sha256(b"".join(contents)).hexdigest()
    return FileStamp(digest[:_DIGEST_DIGITS], max(changed for *_, changed in versions) / 1e9)


def _names(run: Run) -> set[str]:
    """The words that may name its files. Our own programs have none that a user could change."""
    own = python_command("")[:-1]
    commands = [one for one in (run.command, run.beside) if list(one[: len(own)]) != own]
    words = words_in([*(str(word) for one in commands for word in one), *run.env.values()])
    return words - {""}


def _package_folders(program: Path) -> list[str]:
    """Those of a Python, or of the environment whose `bin` holds the program."""
    prefix = program.absolute().parent.parent
    is_environment = any((prefix / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
    if program.parent.name != "bin" or not (is_environment or program.name.startswith("python")):
        return []
    return sorted(str(folder) for pattern in _PACKAGE_FOLDERS for folder in prefix.glob(pattern))


@functools.lru_cache(maxsize=64)
def _packages(folder: str, _size: int, _modified_ns: int) -> bytes:
    """Installing changes the folder's time. A RECORD holds the hash of each file of a package."""
    digest = hashlib.sha256()
    for package in sorted(Path(folder).glob("*-*")):  # only these have a version in their name
        digest.update(os.fsencode(package.name))
        with suppress(OSError):
            digest.update((package / "RECORD").read_bytes())
    return digest.digest()


def _version(path: str) -> tuple[str, int, int]:
    status = Path(path).stat()
    return os.path.realpath(path), status.st_size, status.st_mtime_ns


@functools.lru_cache(maxsize=1024)
def _content(path: str, size: int, modified_ns: int) -> bytes:
    if size > _LARGEST_READ:
        return f"{size} {modified_ns}".encode()
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@functools.lru_cache(maxsize=1024)
def _libraries(path: str, _size: int, _modified_ns: int) -> list[str]:
    if path.endswith(".py"):
        return local_modules(Path(path))
    if path.startswith(_SYSTEM_FOLDERS) or not os.access(path, os.X_OK) or not shutil.which("ldd"):
        return []
    listed = subprocess.run(["ldd", path], capture_output=True).stdout
    found = _LIBRARY.findall(os.fsdecode(listed))
    return [library for library in found if not library.startswith(_SYSTEM_FOLDERS)]
