"""Users' own references on disk, one JSON file for each application."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from counterd.base.atomic import write_whole
from counterd.base.errors import CounterdError
from counterd.base.paths import NoHomeError, data_folder
from counterd.classifiers.core.resemblance import Reference, pack, unpack

MOST_VARIANTS = 50  # of one name; the oldest give way
_LONGEST_NAME = 60


def own_references() -> list[Reference]:
    """A file that cannot be read is left out, so that it never stands in the way of a verdict."""
    try:
        files = sorted((data_folder() / "references").glob("*.json"))
    except NoHomeError:
        return []
    references = []
    for file in files:
        try:
            references += _read(file, file.stat().st_mtime_ns, file.stat().st_ino)
        except (OSError, ValueError):
            continue
    return references


def keep_references(new: Sequence[Reference]) -> list[Reference]:
    """Save runs of one application beside its earlier ones, and return them all."""
    name = new[0].name
    runs = [*(each for each in own_references() if each.name == name), *new]
    title = next((each.title for each in reversed(runs) if each.title), "")
    rounded = unpack(pack([replace(each, title=title) for each in runs]))
    distinct = {frozenset(each.profile.items()): each for each in rounded}
    kept = list(distinct.values())[-MOST_VARIANTS:]
    write_whole(reference_path(name), json.dumps(pack(kept)))
    return kept


def remove_reference(name: str) -> None:
    try:
        reference_path(name).unlink()
    except (FileNotFoundError, NoHomeError):
        raise CounterdError(
            f"you have no reference {name!r}; `counterd reference list` shows yours"
        ) from None


def reference_path(name: str) -> Path:
    if not name.strip() or not name.isprintable() or len(name.encode()) > _LONGEST_NAME:
        raise CounterdError(f"a reference's name is 1 to {_LONGEST_NAME} bytes of plain text")
    return data_folder() / "references" / f"{quote(name, safe='')}.json"


@lru_cache(maxsize=1024)
def _read(file: Path, *_version: int) -> list[Reference]:
    return unpack(json.loads(file.read_bytes()))
