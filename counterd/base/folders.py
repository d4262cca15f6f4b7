"""Walking a folder of jobs, quickly enough for an archive."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

Listing = tuple[Sequence[str], Sequence[str]]


def list_folder(folder: str) -> Listing:
    """The names of its files and of its folders, but for hidden ones and SQLite's own."""
    files, folders = [], []
    with os.scandir(folder) as entries:
        for entry in (entry for entry in entries if entry.name[0] != "."):
            with suppress(OSError):  # a link that leads nowhere
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.name)
                elif entry.is_file() and not entry.name.endswith(("-wal", "-shm")):
                    files.append(entry.name)
    return files, folders


def paths_below(
    folder: str,
    unreadable: Callable[[OSError], None] = lambda _: None,
    listing: Callable[[str], Listing] = list_folder,
) -> Iterator[str]:
    """In no order. Links to folders are not followed."""
    waiting = [folder]
    while waiting:
        try:
            files, folders = listing(folder := waiting.pop())
        except OSError as error:
            unreadable(error)
            continue
        folder = folder.rstrip("/")
        for name in folders:
            waiting.append(f"{folder}/{name}")
        for name in files:
            yield f"{folder}/{name}"
