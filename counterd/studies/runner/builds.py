"""Which build of a program a run measured, so that a rebuilt program is measured anew.

A build is the content of the files that a command or its scripts name, of the programs that they
find on PATH, of their shared libraries outside the system's folders, of the Python modules that
they import, and of the packages in a program's environment.
"""

import functools
import hashlib
import math
import os
import re
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from counterd.base.outputs import words_in
from counterd.bootstrap import python_command
from counterd.store.experiments import FileStamp
from counterd.studies.runner import unnamed
from counterd.studies.runner.pythons import is_python, places_of
from counterd.studies.runner.runs import Result, Run
from counterd.studies.runner.unnamed import PACKAGE, SYSTEM_FOLDERS, locate

Stamps = Mapping[str, FileStamp]

_LARGEST_READ = 64 << 20  # a larger file is known by its size and its time
_DIGEST_DIGITS = 16
_PACKAGE_FOLDERS = ("lib/python3*/*-packages", "local/lib/python3*/*-packages", "conda-meta")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_CODE = re.compile(r"\w.*\.(py|so)$")
_LIBRARY = re.compile(r"=> (/.*) \(0x")
# A rebuild can fall within one run. A file that several runs wrote is their output.
_WRITES_OF_AN_OUTPUT = 2
# A large package is not looked through at every run, but once in so long for each of its files.
_SMALL_PACKAGE, _PAUSE_S = 50, 0.001

_large_packages: dict[Path, tuple[float, bytes]] = {}


def stamps_of(run: Run) -> dict[str, FileStamp]:
    names = _names(run)
    names |= unnamed.files_behind(names, run.cwd)
    return {name: stamp for name in names if (stamp := stamp_of(name, run.cwd))}


def stamps_after(run: Run, before: Stamps) -> dict[str, FileStamp]:
    """The files of a run that has just ended, marking those that changed while it ran."""
    return {
        name: stamp._replace(was_written=stamp != before.get(name))
        for name, stamp in stamps_of(run).items()
    }


def stamps_now(results: Sequence[Result]) -> dict[str, FileStamp]:
    """The present state of the files that these runs used."""
    unnamed.forget()
    _large_packages.clear()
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
    if not (path := locate(name, folder)):
        return None
    try:
        versions = [_version(path)]
        versions += map(_version, _libraries(*versions[0]))
        contents = [_content(*one) for one in versions]
        contents += _code_around(Path(path).absolute())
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


def _code_around(path: Path) -> Iterator[bytes]:
    """The rest of a package, or the packages of a Python or of a program's environment."""
    if path.name == PACKAGE:
        yield _source_package(path.parent)
    installed, prefix = set[Path](), path.parent.parent
    if path.parent.name == "bin" and any((prefix / mark).exists() for mark in _ENVIRONMENT_MARKS):
        installed.update(folder for pattern in _PACKAGE_FOLDERS for folder in prefix.glob(pattern))
    if is_python(path):
        places = places_of(path)
        installed.update(filter(Path.exists, places.installed))
        yield from map(os.fsencode, places.sources)
        yield from map(_source_package, places.packages)
    yield from (_packages(*_version(str(folder))) for folder in sorted(installed))


def _source_package(folder: Path) -> bytes:
    """All its code, since a program may choose at run time what it imports."""
    until, known = _large_packages.get(folder, (0.0, b""))
    if time.monotonic() < until:
        return known
    walk = sorted(os.walk(folder))
    files = [f"{at}/{one}" for at, _, names in walk for one in sorted(names) if _CODE.match(one)]
    digest = hashlib.sha256()
    for file in files:
        with suppress(OSError):
            status = os.stat(file)  # noqa: PTH116
            digest.update(_content(file, status.st_size, status.st_mtime_ns))
    if len(files) > _SMALL_PACKAGE:
        _large_packages[folder] = time.monotonic() + _PAUSE_S * len(files), digest.digest()
    return digest.digest()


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


@functools.lru_cache(maxsize=1 << 16)
def _content(path: str, size: int, modified_ns: int) -> bytes:
    if size > _LARGEST_READ:
        return f"{size} {modified_ns}".encode()
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@functools.lru_cache(maxsize=1024)
def _libraries(path: str, _size: int, _modified_ns: int) -> list[str]:
    if path.startswith(SYSTEM_FOLDERS) or not os.access(path, os.X_OK) or not shutil.which("ldd"):
        return []
    listed = subprocess.run(["ldd", path], capture_output=True).stdout
    found = _LIBRARY.findall(os.fsdecode(listed))
    return [library for library in found if not library.startswith(SYSTEM_FOLDERS)]
