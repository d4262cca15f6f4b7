"""Where the database of a running `counterd run` is: outside the folders that its job works in.

The file that the user named holds only a copy until the end. The live file's name follows from
that file, so a reader on the same machine finds it, also after the recorder was killed.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

# Not TMPDIR, which differs between the job and a reader, and which jobs pack up and clear.
PLACES = (Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"))
# A copy has this for its change counter, which SQLite keeps twice: sqlite.org/fileformat
COPY_MARK, COPY_MARK_OFFSETS = b"live", (24, 92)


def live_folder(place: Path, uid: int) -> Path:
    return place / f".counterd-{uid}"


def live_name(status: os.stat_result) -> str:
    return f"{status.st_dev}-{status.st_ino}"


def is_private_folder(folder: Path, uid: int) -> bool:
    """Anybody can take a name in /tmp."""
    status = folder.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == uid and not status.st_mode & 0o077


def is_copy(path: Path) -> bool:
    """Of a running job, and so it may be written over at any time."""
    with path.open("rb") as file:
        return os.pread(file.fileno(), len(COPY_MARK), COPY_MARK_OFFSETS[0]) == COPY_MARK


def link_back(live: Path) -> Path:
    """A link to the named file. Inode numbers are used again, so the name alone proves nothing."""
    return Path(f"{live}-for")


def _is_for(live: Path, path: Path, status: os.stat_result) -> bool:
    link = link_back(live)
    is_newer = not status.st_size and status.st_mtime_ns > link.lstat().st_mtime_ns
    return link.readlink() == path.resolve() and not is_newer and live.exists()


def live_file(path: Path) -> Path | None:
    """The database that `path` stands for, if there is one here that we may read."""
    with suppress(OSError):
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and (not status.st_size or is_copy(path)):
            for place in PLACES:
                folder = live_folder(place, status.st_uid)
                live = folder / live_name(status)
                with suppress(OSError):
                    if is_private_folder(folder, status.st_uid) and _is_for(live, path, status):
                        return live
    return None
