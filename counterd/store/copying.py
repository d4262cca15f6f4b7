"""Copies of a database, in ways that RHEL 8's SQLite knows: it lacks VACUUM INTO and serialize."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from counterd.base.atomic import PRIVATE, cleaning_up, replacing
from counterd.store.format import Connection, cannot_write, connect

# Below this, nearly every table is one page, and nothing can be packed more tightly.
_LEAST_PAGES_TO_PACK = 48


def save_copy(
    source: Connection, path: Path, mode: int = PRIVATE, *, pack_in: Path | None = None
) -> None:
    """Replace `path`, in one step, by a closed file of what is committed.

    Rows that arrived a few at a time leave gaps. `pack_in` is a local folder to close them in.
    """
    draft = (pack_in or path.parent).absolute() / f".counterd-{os.urandom(6).hex()}"

    def remove_draft() -> None:
        for suffix in ("", "-journal", "-wal"):
            Path(f"{draft}{suffix}").unlink(missing_ok=True)

    try:
        with cleaning_up(remove_draft):
            draft.touch(PRIVATE, exist_ok=False)
            _fill(draft, source, pack=pack_in is not None)
            with draft.open("rb") as closed, replacing(path, mode) as file:
                shutil.copyfileobj(closed, file)
    except (OSError, sqlite3.OperationalError) as error:
        raise cannot_write(path, error) from error


def _fill(draft: Path, source: Connection, *, pack: bool) -> None:
    # Nobody else knows the draft, so it needs no locks, which some network file systems lack.
    with closing(connect(f"{draft.as_uri()}?mode=rw&vfs=unix-none")) as copy:
        for setting in ("locking_mode = EXCLUSIVE", "synchronous = OFF", "cache_size = -256"):
            copy.execute(f"PRAGMA {setting}")
        copy.execute("PRAGMA journal_mode = OFF")
        source.backup(copy)
        (pages,) = copy.execute("PRAGMA page_count").fetchone()
        copy.execute("PRAGMA journal_mode = DELETE")  # the source's write-ahead mode came along
        if pack and pages >= _LEAST_PAGES_TO_PACK:
            # Packing needs room for two more copies. Without that room, the copy stays as it is.
            with suppress(sqlite3.OperationalError):
                copy.execute("VACUUM")
                return
            copy.execute("PRAGMA page_count")  # finishes the rollback, or fails
