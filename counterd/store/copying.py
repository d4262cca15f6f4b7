"""Copies of a database, in ways that RHEL 8's SQLite knows: it lacks VACUUM INTO and serialize."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from counterd.store.format import Connection, connect

# Below this, nearly every table is one page, and nothing can be packed more tightly.
_LEAST_PAGES_TO_PACK = 48


def copy_closed(source: Connection, draft: Path, *, pack: bool) -> None:
    """Fill an empty file, which nobody else uses yet, with what is committed."""
    # Without locks it also works on the network file systems that have none.
    with closing(connect(f"{draft.absolute().as_uri()}?mode=rw&vfs=unix-none")) as copy:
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
