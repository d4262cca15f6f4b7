"""Turns the timer's records into counts per site, keeping no address or register for long."""

import os
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from counterd.collectors.samples.code import CodeReader
from counterd.collectors.samples.maps import CodeMaps, Mapping, library_name, mapping_at, parse_maps
from counterd.collectors.samples.reach import LEAST_ADDRESSES, covered, extent
from counterd.collectors.samples.site import Access, Traits
from counterd.collectors.samples.symbols import Symbols
from counterd.collectors.samples.timer import Forked, Mapped, Record, Sample

if TYPE_CHECKING:
    from counterd.collectors.samples.x86 import Decoded

_SYSTEM_LIBRARIES = ("libc.so", "libc-", "libpthread", "[vdso]", "libevent")
_SITE_HISTORY, _THREAD_HISTORY = 24, 64
_LARGE_BYTES = 1 << 17
_NOTABLE_SHARE = 0.03
_LASTS_S_A_MAPPING = 0.002  # a thousand times what it takes to read
_HEAD_BYTES = 4096  # ELF headers and the build id, which tell one build of a file from another
_MOST_SITES, _MOST_HISTORIES, _MOST_SYMBOL_TABLES, _MOST_PROCESSES = 6000, 3000, 64, 1000


@dataclass(slots=True, eq=False)
class Site:
    library: str
    function: str | None
    caller: str | None  # the library that called into the C library
    offset: int
    is_on_disk: bool = False  # whether its file still holds the code that runs
    decoded: "Decoded | None" = None
    pattern: str | None = None
    samples: int = 0
    number: int | None = None  # for whoever stores it

    @property
    def traits(self) -> Traits:
        return self.decoded.traits if self.decoded else Traits()


class Hits(NamedTuple):
    site: Site
    samples: int
    reach: int | None  # bytes that its accesses range over
    reach_is_bound: bool
    is_news: bool  # whether the site is new, or more is known of it


class _Pending(NamedTuple):
    sample: Sample
    mapping: Mapping
    site: Site
    access: Access


class _Regions(NamedTuple):
    """All of a process's mappings. The more there are, the longer one reading of them must last."""

    mappings: list[Mapping]
    stale_at: float


class Profiler:
    def __init__(self, reader: CodeReader) -> None:
        self.maps = CodeMaps()
        self._reader = reader
        self._sites: dict[tuple[object, ...], Site] = {}
        self._symbols: dict[tuple[str, int], Symbols] = {}
        self._builds: dict[int, dict[str, int]] = {}  # of each process's files, when first seen
        self._histories: dict[tuple[int, Site | None], deque[int]] = {}
        self._counts: Counter[Site] = Counter()
        self._pending: list[_Pending] = []
        self._regions: dict[int, _Regions] = {}

    def take(self, records: Iterable[Record]) -> None:
        now = time.monotonic()
        self._regions = {pid: kept for pid, kept in self._regions.items() if kept.stale_at > now}
        for record in records:
            if isinstance(record, Sample):
                self._count(record)
            elif isinstance(record, Mapped):
                self.maps.add(record.pid, record.mapping)
                self._builds.get(record.pid, {}).pop(record.mapping.path, None)
            elif isinstance(record, Forked):
                self.maps.fork(record.pid, record.parent)
            else:
                self.maps.forget(record.pid)
                self._builds.pop(record.pid, None)
                self._regions.pop(record.pid, None)

    def flush(self) -> tuple[list[Hits], int]:
        """The counts since the last call, and the bytes that their accesses cover together."""
        reaches: dict[Site, list[tuple[int, bool]]] = defaultdict(list)
        extents: dict[int, set[tuple[int, int]]] = defaultdict(set)
        news = {site for site in self._counts if site.number is None}
        notable = _NOTABLE_SHARE * self._counts.total()
        for sample, mapping, site, access in self._pending:
            reach = access.at_most
            if access.address is not None:
                span, is_own = self._extent(sample.tid, site, access.address)
                if span is None:
                    continue
                reach = span[1] - span[0]
                if is_own and self._counts[site] >= notable:
                    extents[sample.pid].add(span)
            if reach is not None:
                reaches[site].append((reach, access.address is None))
            if site.pattern is None and (
                site.samples >= LEAST_ADDRESSES if reach is None else reach >= _LARGE_BYTES
            ):
                state, read = sample.state(), partial(self._around, sample.pid, mapping, site)
                assert site.decoded is not None and state is not None
                site.pattern = site.decoded.pattern(read, state[0])
                news.add(site)
        hits = [
            Hits(site, count, *_middle(reaches[site]), site in news)
            for site, count in self._counts.items()
        ]
        self._counts.clear()
        self._pending.clear()
        for cache, most in (
            (self._sites, _MOST_SITES),
            (self._histories, _MOST_HISTORIES),
            (self._symbols, _MOST_SYMBOL_TABLES),
            (self._builds, _MOST_PROCESSES),
        ):
            _trim(cache, most)
        return hits, sum(map(covered, extents.values()))

    def _count(self, sample: Sample) -> None:
        mapping = self.maps.find(sample.pid, sample.ip)
        if mapping is None and (sample.pid not in self._regions or sample.pid not in self.maps):
            self.maps.replace(sample.pid, [m for m in self._all_maps(sample) if m.is_code])
            mapping = self.maps.find(sample.pid, sample.ip)
        state = sample.state()
        site = self._site(sample, mapping, state[1] if state else None)
        self._counts[site] += 1
        site.samples += 1
        access = site.decoded.access(state[0]) if site.decoded and state else None
        if access is None or mapping is None:
            return
        if access.address is not None:
            self._history(sample.tid, site, _SITE_HISTORY).append(access.address)
            self._history(sample.tid, None, _THREAD_HISTORY).append(access.address)
        elif access.table is not None:
            access = Access(at_most=self._room_after(sample, access.table))
        self._pending.append(_Pending(sample, mapping, site, access))

    def _site(self, sample: Sample, mapping: Mapping | None, stack: Sequence[int] | None) -> Site:
        library, caller = library_name(mapping), None
        if stack and library.startswith(_SYSTEM_LIBRARIES):
            found = (self.maps.find(sample.pid, word) for word in stack)
            names = map(library_name, filter(None, found))
            caller = next((name for name in names if not name.startswith(_SYSTEM_LIBRARIES)), None)
        key: tuple[object, ...]
        if mapping is None:
            key, offset = (), 0
        elif mapping.is_file:
            offset = sample.ip - mapping.start + mapping.offset
            builds = self._builds.setdefault(sample.pid, {})
            if mapping.path not in builds:
                builds[mapping.path] = self._build(sample.pid, mapping)
            key = mapping.path, builds[mapping.path], offset, caller
        else:
            key, offset = (sample.pid, sample.ip, caller), sample.ip
        site = self._sites.pop(key, None)
        if site is None:
            site = Site(library, None, caller, offset)
            if mapping is not None:
                self._explain(site, sample.pid, mapping, decode=stack is not None)
        self._sites[key] = site
        return site

    def _build(self, pid: int, mapping: Mapping) -> int:
        """0 for a file that cannot be read."""
        return hash(self._reader.read(pid, mapping, 0, _HEAD_BYTES))

    def _explain(self, site: Site, pid: int, mapping: Mapping, *, decode: bool) -> None:
        function = None
        build = self._build(pid, mapping) if mapping.is_file else 0
        if build and build == self._builds[pid][mapping.path]:
            read, key = partial(self._reader.read, pid, mapping), (mapping.path, build)
            self._symbols[key] = symbols = self._symbols.pop(key, None) or Symbols(read)
            function = symbols.find(site.offset, read)
            site.function, site.is_on_disk = function.name if function else None, True
        if decode:
            from counterd.collectors.samples.x86 import (
                Decoded,  # 4 MB that a sleeping job never needs
            )

            around = partial(self._around, pid, mapping, site)
            site.decoded = Decoded(site.offset, around, function.offset if function else None)

    def _around(self, pid: int, mapping: Mapping, site: Site, size: int) -> tuple[int, bytes]:
        first = mapping.offset if mapping.is_file else mapping.start
        start = max(first, site.offset - size)
        size = min(first + mapping.end - mapping.start, site.offset + size) - start
        if site.is_on_disk:
            return start, self._reader.read(pid, mapping, start, size)
        address = start - first + mapping.start
        return start, self._reader.read(pid, mapping._replace(path=""), address, size)

    def _history(self, tid: int, site: Site | None, length: int) -> deque[int]:
        history = self._histories.pop((tid, site), None) or deque(maxlen=length)
        self._histories[tid, site] = history
        return history

    def _extent(self, tid: int, site: Site, address: int) -> tuple[tuple[int, int] | None, bool]:
        """From the site's own addresses (True) or, while those are few, from its thread's."""
        for owner in (site, None):
            history = self._histories[tid, owner]
            if len(history) >= LEAST_ADDRESSES:
                known = history if address in history else [*history, address]
                return extent(known, address), owner is site
        return None, False

    def _all_maps(self, sample: Sample) -> list[Mapping]:
        if sample.pid not in self._regions:
            # Once its first thread has ended, a process shows its memory only through the others.
            mappings = parse_maps(self._reader.maps(sample.pid) or self._reader.maps(sample.tid))
            lasts_s = len(mappings) * _LASTS_S_A_MAPPING
            self._regions[sample.pid] = _Regions(mappings, time.monotonic() + lasts_s)
        return self._regions[sample.pid].mappings

    def _room_after(self, sample: Sample, address: int) -> int | None:
        # Allocators that ask for huge pages split an array's first page from the rest.
        inside = address + os.sysconf("SC_PAGE_SIZE")
        mapping = mapping_at(self._all_maps(sample), inside)
        return mapping.end - address if mapping else None


def _middle(reaches: list[tuple[int, bool]]) -> tuple[int | None, bool]:
    return sorted(reaches)[len(reaches) // 2] if reaches else (None, False)


def _trim(cache: dict[Any, Any], most: int) -> None:
    """Drop the entries that were used longest ago."""
    for key in list(islice(cache, max(0, len(cache) - most))):
        del cache[key]
