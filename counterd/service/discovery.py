"""Finding job cgroups, as soon as they are made."""

import logging
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from counterd.collectors import inotify
from counterd.service.layouts import CgroupName, Pattern, identify

_NOT_JOBS = ("system",)  # slurmstepd's own

log = logging.getLogger(__name__)


class Discovery:
    """Scans the patterns, and has the kernel report each change that calls for a new scan."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = patterns
        self.watches = inotify.Watches()
        self.is_watched = False  # if not, only the next scan finds a new job
        self.strangers: set[str] = set()  # where only jobs should be, but named like none
        self._known: dict[str, tuple[int, CgroupName | None]] = {}

    def scan(self) -> dict[str, tuple[int, CgroupName]]:
        """Each job's folder, with its inode: a cgroup that was made again has a new one."""
        before, self._known = self._known, {}
        listings: dict[str, list[os.DirEntry[str]]] = {}
        for pattern in self.patterns:
            for entry in self._walk(str(pattern.root), pattern.levels, listings):
                known = before.get(entry.path)
                identity = known[1] if known else None
                identity = identity or identify(Path(entry.path), pattern.scheduler)
                if identity or entry.path not in self._known:
                    self._known[entry.path] = (entry.inode(), identity)
        jobs = {path: (inode, job) for path, (inode, job) in self._known.items() if job}
        others = {path for path in self._known.keys() - jobs if Path(path).name not in _NOT_JOBS}
        for path in others - self.strangers:
            log.warning("%r is named like no job; add it to `cgroups` if it is one", path)
        self.strangers = others
        self.is_watched = all(folder in self.watches for folder in listings)
        self.watches.keep_only({*listings, *(f"{path}/cgroup.events" for path in jobs)})
        return jobs

    def watch_population(self, folder: str) -> bool:
        """Report when a cgroup gains its first process or loses its last. Version 1 cannot."""
        self.watches.add(f"{folder}/cgroup.events", inotify.MODIFIED)
        return f"{folder}/cgroup.events" in self.watches

    def _walk(
        self, folder: str, levels: Sequence[str], listings: dict[str, list[os.DirEntry[str]]]
    ) -> Iterator[os.DirEntry[str]]:
        if folder not in listings:
            self.watches.add(folder, inotify.ENTRIES_CHANGED)  # first, so that nothing slips by
            try:
                with os.scandir(folder) as entries:
                    listings[folder] = [e for e in entries if e.is_dir(follow_symlinks=False)]
            except (FileNotFoundError, PermissionError):
                listings[folder] = []
        for entry in listings[folder]:
            if fnmatchcase(entry.name, levels[0]):
                if len(levels) == 1:
                    yield entry
                else:
                    yield from self._walk(entry.path, levels[1:], listings)
