"""Paths that users give, and the XDG folders where counterd keeps what outlives a command."""

import os
from collections.abc import Iterable
from pathlib import Path

from counterd.base.atomic import write_whole as write_whole

AnyPath = str | os.PathLike[str]


class NoHomeError(OSError):
    """There is nowhere to keep anything: HOME is not set, and the user has no passwd entry."""


def as_paths(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def cache_folder() -> Path:
    """What can be measured or built again. Raises NoHomeError."""
    return _folder("XDG_CACHE_HOME", ".cache")


def data_folder() -> Path:
    """What a user would miss: calibrations, references, history. Raises NoHomeError."""
    return _folder("XDG_DATA_HOME", ".local/share")


def _folder(variable: str, below_home: str) -> Path:
    try:
        return Path(os.environ.get(variable) or Path.home() / below_home, "counterd")
    except RuntimeError as error:
        raise NoHomeError(f"this user has no home folder; set HOME or {variable}") from error
