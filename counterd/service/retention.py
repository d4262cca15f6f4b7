"""Keeping a node's own files within their limits."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from counterd.base.atomic import write_whole
from counterd.service import archive

_REFILLED_SHARE = 0.9


class Expiry(NamedTuple):
    room: float  # the bytes that are left
    lost: list[str]  # the files that had not been published
    lost_records: int  # all that ever were


class _File(NamedTuple):
    is_unpublished: bool
    modified: float
    size: int
    root: Path
    path: Path


def expire(state: archive.State, days: float, megabytes: float) -> Expiry:
    """Remove the files that are too old, then the oldest until the rest fits.

    One that still waits to be published goes only for want of room, and after all others.
    """
    files = sorted(_closed_files(state), reverse=True)
    room = left = megabytes * 1e6
    if sum(file.size for file in files) > left:
        room *= _REFILLED_SHARE  # so that the next file does not call for another walk
    oldest, lost = time.time() - days * 86400, []
    for file in files:
        room -= file.size
        if file.size <= left if file.is_unpublished else room >= 0 and file.modified >= oldest:
            left -= file.size
            continue
        place = file.path.relative_to(file.root)
        archive.remove(file.path, file.root)
        if file.is_unpublished:
            lost.append(str(place))
            archive.remove(archive.summary_path(state.outbox / place), state.outbox)
            archive.remove(state.outbox / place, state.outbox)
    return Expiry(left, lost, _count_losses(state, len(lost)))


def _count_losses(state: archive.State, new: int) -> int:
    total = new
    with suppress(OSError, ValueError):
        total += int(state.lost.read_text())
    if new:
        with suppress(OSError):  # the disk is full; the journal has them
            write_whole(state.lost, f"{total}\n")
    return total


def _closed_files(state: archive.State) -> Iterator[_File]:
    waiting = {path.relative_to(state.outbox) for path in state.outbox.glob("*/*/*.db")}
    for root, glob in ((state.jobs, "*/*/*.db"), (state.node, "*.sqlite")):
        for path in root.glob(glob):
            status, is_unpublished = path.stat(), path.relative_to(root) in waiting
            yield _File(is_unpublished, status.st_mtime, status.st_size, root, path)
