"""Where counterd keeps what outlives a command, following the XDG base directories."""

import os
import tempfile
from pathlib import Path


def cache_folder() -> Path:
    """What can be measured or built again."""
    return _folder("XDG_CACHE_HOME", "~/.cache")


def data_folder() -> Path:
    """What a user would miss: calibrations, references, history."""
    return _folder("XDG_DATA_HOME", "~/.local/share")


def _folder(variable: str, default: str) -> Path:
    # Unlike Path.expanduser, this does not raise for a user who has no home.
    return Path(os.environ.get(variable) or os.path.expanduser(default), "counterd")  # noqa: PTH111


def write_whole(path: Path, text: str) -> None:
    """Replace a private file in one step, so that no reader sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, path.name)
        draft.touch(0o600)
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
