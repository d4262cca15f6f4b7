"""The modules that a Python script imports from its own folder, found without running it."""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path


def local_modules(script: Path) -> list[str]:
    """Also those that they import in turn."""
    found, unread = {script}, [script]
    while unread:
        fresh = set(_imported(unread.pop(), script.parent)) - found
        found |= fresh
        unread += fresh
    return sorted(map(str, found - {script}))


def _imported(module: Path, root: Path) -> Iterator[Path]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(module.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files(root, alias.name)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(module.parents):
            folder = module.parents[node.level - 1] if node.level else root
            for alias in node.names:
                yield from _files(folder, f"{node.module or ''}.{alias.name}")


def _files(folder: Path, dotted: str) -> Iterator[Path]:
    for name in filter(str.isidentifier, dotted.split(".")):
        forms = folder / f"{name}.py", folder / name / "__init__.py", *folder.glob(f"{name}.*so")
        yield from filter(Path.is_file, forms)
        folder /= name
