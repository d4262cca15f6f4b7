"""Finding an archive's files without looking into the folders of jobs from before the period."""

import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from counterd.base.daemon.places import REOPENED, SEALED_AFTER_S, is_archived
from counterd.base.folders import Listing, list_folder
from counterd.inputs.jobs import Skipped, find_files
from counterd.store.fleet_cache import CachedFolder, FleetCache

_CLOCK_STEP_S = 2  # of the coarsest file systems
_CLOCKS_DIFFER_S, _DAY_S = 3600, 86_400


class Walk:
    """The daemon writes a job's file after all that it tells of, and gives each job a folder."""

    def __init__(self, cache: FleetCache, since: float) -> None:
        self.has_older = False
        self._cache, self._oldest, self._now = cache, since - _CLOCKS_DIFFER_S, time.time()
        self._known: dict[bytes, CachedFolder] = {}
        self._listed: list[CachedFolder] = []
        self._gone: list[bytes] = []
        self._reopened: dict[str, set[str] | None] = {}  # by archive

    def stamps(self, roots: Sequence[Path], skipped: Skipped) -> dict[str, int]:
        """For each file's path, a number that changes when the file does."""
        self._recall([os.fsencode(root) for root in roots])
        found = find_files(roots, skipped, listing=self._listing)
        stamps = {file.path: _stamp(file.status) for file in found}
        self._cache.keep_folders(self._listed)
        self._cache.forget_below(self._gone)
        return stamps

    def _listing(self, folder: str) -> Listing:
        status = os.stat(key := os.fsencode(folder))  # noqa: PTH116
        if (row := self._known.pop(key, None)) and row.stamp == _stamp(status):
            files, folders = _names(row.files), _names(row.folders)
        else:
            files, folders = list_folder(folder)
            is_settled = status.st_ctime < self._now - _CLOCK_STEP_S  # or a change may not show
            stamp = _stamp(status) if is_settled else None
            self._listed.append(CachedFolder(key, stamp, _joined(files), _joined(folders)))
            if row:
                gone = {*_names(row.files), *_names(row.folders)}.difference(files, folders)
                self._gone += _paths(key, gone)
        if folders:
            folders = self._without_sealed(folder, folders)
            self._recall(_paths(key, folders))
        elif status.st_mtime < self._oldest and all(is_archived(f"{folder}/{f}") for f in files):
            self.has_older |= bool(files)
            return (), ()
        return files, folders

    def _recall(self, folders: Sequence[bytes]) -> None:
        self._known.update((row.path, row) for row in self._cache.folders(folders))

    def _without_sealed(self, owner: str, folders: Sequence[str]) -> Sequence[str]:
        """Of one user's jobs in a daemon's archive. An old one costs only its name."""
        archive, _, uid = owner.rpartition("/")
        if self._oldest < 0 or not uid.isdecimal() or (reopened := self._read(archive)) is None:
            return folders
        key, present = os.fsencode(owner), set(folders)
        own = {name.removeprefix(f"{uid}.") for name in reopened if name.startswith(f"{uid}.")}
        before = {day: set(_names(names)) for day, names in self._cache.sealed(key).items()}
        days = {day: (names & present) - own for day, names in before.items()}
        for name in present.difference(own, *days.values()):
            with suppress(OSError):  # the walk will tell
                changed_at = os.stat(f"{owner}/{name}").st_mtime  # noqa: PTH116
                if changed_at < self._now - SEALED_AFTER_S:
                    days.setdefault(int(changed_at // _DAY_S), set()).add(name)
        changed = {day: names for day, names in days.items() if names != before.get(day)}
        self._cache.keep_sealed(key, {day: _joined(names) for day, names in changed.items()})
        wanted = present.difference(
            *(n for d, n in days.items() if (d + 1) * _DAY_S < self._oldest)
        )
        self.has_older |= len(wanted) < len(present)
        return list(wanted)

    def _read(self, archive: str) -> set[str] | None:
        """None unless a daemon keeps the promise of `SEALED_AFTER_S` here."""
        if archive not in self._reopened:
            self._reopened[archive] = None
            with suppress(OSError):
                self._reopened[archive] = set(list_folder(f"{archive}/{REOPENED}")[0])
        return self._reopened[archive]


def _stamp(status: os.stat_result) -> int:
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))  # equal in every process


def _paths(folder: bytes, names: Collection[str]) -> list[bytes]:
    start = folder.rstrip(b"/") + b"/"
    return [start + name for name in _joined(names).split(b"/") if name]


def _names(joined: bytes) -> Sequence[str]:
    return os.fsdecode(joined).split("/") if joined else ()


def _joined(names: Collection[str]) -> bytes:
    return os.fsencode("/".join(names))
