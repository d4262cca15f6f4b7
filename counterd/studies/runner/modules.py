"""The modules that Python code imports from given folders, found without running it."""

import ast
import functools
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

_IMPORTERS = ("import_module", "__import__", "run_module")


def imported_modules(scripts: set[Path], roots: Sequence[Path]) -> set[Path]:
    """Also those that they import in turn."""
    found = set(scripts)
    unread, files_of = list(found), functools.cache(module_files)
    while unread:
        module = unread.pop()
        for level, dotted in _imports(module):
            folders = module.parents[level - 1 : level] if level else roots
            fresh = {file for folder in folders for file in files_of(folder, dotted)} - found
            found |= fresh
            unread += fresh
    return found - scripts


def module_files(folder: Path, dotted: str) -> list[Path]:
    """What `import a.b` would load from this folder."""
    found = list[Path]()
    for name in filter(str.isidentifier, dotted.split(".")):
        if not os.access(folder, os.R_OK | os.X_OK):
            break
        forms = folder / f"{name}.py", folder / name / "__init__.py", *folder.glob(f"{name}.*so")
        found += filter(Path.is_file, forms)
        folder /= name
    return found


def _imports(module: Path) -> Iterator[tuple[int, str]]:
    """Each with its number of leading dots."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(b"" if module.suffix == ".so" else module.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module=parent, names=names, level=level):
                yield from ((level, f"{parent or ''}.{alias.name}") for alias in names)
            case ast.Call(
                func=ast.Name(id=called) | ast.Attribute(attr=called),
                args=[ast.Constant(value=str(name)), *_],
            ) if called in _IMPORTERS:
                yield 0, name
