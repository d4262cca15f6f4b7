"""The files that a command uses without naming them, as far as its scripts tell."""

import functools
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import product, takewhile
from pathlib import Path

from counterd.base.outputs import words_in
from counterd.studies.runner.modules import imported_modules, module_files
from counterd.studies.runner.pythons import is_python, places_of

SYSTEM_FOLDERS = ("/lib", "/usr/lib", "/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")
PACKAGE = "__init__.py"

_KERNEL_FOLDERS = ("/dev/", "/proc/", "/sys/")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".R", ".jl", ".pl")
_LONGEST_SCRIPT = 1 << 18  # bytes that are read of it
_COMMENT = re.compile(r"(?m)(^|\s)#(?!!).*")
_PYTHON_TEXT = re.compile(r"""^#!.*|"[^"\n]*"|'[^'\n]*'""")
_MODULE = re.compile(r"-m|[A-Za-z_][\w.]{0,200}")
_OWN_FOLDER = re.compile(r"^(\$\{?\w+\}?)?/")  # as in $HERE/solver and $(dirname $0)/solver


def locate(name: str, folder: str | None = None) -> str | None:
    """The file of that name, or the program on PATH."""
    place = os.path.join(folder or "", name)  # noqa: PTH118
    path = place if os.path.isfile(place) else shutil.which(name)  # noqa: PTH113 (too long for Path)
    if not path or path.startswith(_KERNEL_FOLDERS):  # /dev/stderr may lead to our own log
        return None
    return None if os.path.realpath(path).startswith(_KERNEL_FOLDERS) else path


def files_behind(words: Collection[str], folder: str | None) -> frozenset[str]:
    """What the scripts among these words name in turn, and the modules that Python will import.

    A package goes by the name of its `__init__.py`.
    """
    try:
        cwd = Path(folder or "").absolute()
    except FileNotFoundError:  # the current folder has been removed
        return frozenset()
    # Not the words that differ from run to run, such as numbers.
    names = (w for w in words if _MODULE.fullmatch(w) or os.path.exists(cwd / w) or locate(w))  # noqa: PTH110
    return _files_behind(frozenset(names), cwd)


def forget() -> None:
    _files_behind.cache_clear()
    places_of.cache_clear()


@functools.lru_cache(maxsize=256)
def _files_behind(named: frozenset[str], cwd: Path) -> frozenset[str]:
    words, unread, files = set(named), list(named), set[Path]()
    while unread:
        if (found := locate(unread.pop(), str(cwd))) and (path := cwd / found) not in files:
            files.add(path)
            fresh = set(_mentioned(path)) - words
            words |= fresh
            unread += fresh
    # A word such as `test` or `time` need not mean the system's program.
    on_path = {word for word in words - named if "/" not in word and not _is_in(cwd, word)}
    programs = {word: Path(found) for word in on_path if (found := locate(word))}
    names = {word for word, path in programs.items() if is_python(path) or not _is_system(path)}
    names |= {word for word in words - named - on_path if locate(word, str(cwd))}
    names |= {str(_outermost(module)) for module in _modules(words, files, cwd)}
    return frozenset(name.removeprefix(f"{cwd}/") for name in names)  # a study may be moved


def _is_in(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name)  # noqa: PTH113


def _is_system(path: Path) -> bool:
    return str(path).startswith(SYSTEM_FOLDERS)


def _text_of(script: Path) -> str:
    """Empty for what is no script. Of the system's own, only the line with the interpreter."""
    with suppress(OSError), script.open("rb") as file:
        if (start := file.read(2)) == b"#!" or script.suffix in _SCRIPT_SUFFIXES:
            read = file.readline if _is_system(script) else file.read
            return os.fsdecode(start + read(_LONGEST_SCRIPT))
    return ""


def _is_python_script(path: Path) -> bool:
    return path.suffix == ".py" or bool(re.match("#!.*python", _text_of(path)))


def _mentioned(script: Path) -> Iterator[str]:
    if script.name == "activate":
        yield str(script.with_name("python"))
    text = _COMMENT.sub("", _text_of(script))
    parts = _PYTHON_TEXT.findall(text) if _is_python_script(script) else [text]
    for word in words_in(" ".join(parts).removeprefix("#!").split()):
        if word.strip("/") and "\0" not in word:
            yield os.path.expandvars(os.path.expanduser(word))  # noqa: PTH111
            if _OWN_FOLDER.match(word):
                yield str(script.parent / _OWN_FOLDER.sub("", word))


def _modules(words: Collection[str], files: Collection[Path], cwd: Path) -> set[Path]:
    pythons, scripts = list(filter(is_python, files)), set(filter(_is_python_script, files))
    # Any folder that it names may be one for PYTHONPATH or sys.path.
    roots = {cwd / word for word in words if os.path.isdir(cwd / word)}  # noqa: PTH112
    roots |= {cwd, *(script.resolve().parent for script in scripts)}
    roots |= {root for python in pythons for root in places_of(python).sources}
    started = set[Path]()
    if pythons and ("-m" in words or "import" in words):
        for root, word in product(roots, filter(_MODULE.fullmatch, words)):
            started.update(module_files(root, f"{word}.__main__"))
    return started | imported_modules(scripts | started, list(roots))


def _outermost(module: Path) -> Path:
    packages = list(takewhile(Path.is_file, (folder / PACKAGE for folder in module.parents)))
    return packages[-1] if packages else module
