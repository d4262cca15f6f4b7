"""Turns the timer's records into counts per site, keeping no address or register for long."""

import os
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from counterd.collectors.samples.code import CodeReader
from counterd.collectors.samples.maps import CodeMaps, Mapping, library_name, mapping_at, parse_maps
from counterd.collectors.samples.modules import Module, Modules, place_of
from counterd.collectors.samples.reach import LEAST_ADDRESSES, Revisits, covered, extent
from counterd.collectors.samples.sharing import SharedLines, Sharing
from counterd.collectors.samples.site import Access, Traits, Turn
from counterd.collectors.samples.timer import Forked, Mapped, Record, Sample
from counterd.collectors.stacks.reader import Stack, StackReader

if TYPE_CHECKING:
    from counterd.collectors.samples.x86 import Decoded
    from counterd.collectors.stacks.generated import RegisteredCode

_SYSTEM_LIBRARIES = ("libc.so", "libc-", "libpthread", "[vdso]", "libevent")
_SITE_HISTORY, _THREAD_HISTORY = 24, 64
_LARGE_BYTES = 1 << 17
_NOTABLE_SHARE = 0.03
_LASTS_S_A_MAPPING = 0.002  # a thousand times what it takes to read
_MOST_SITES, _MOST_HISTORIES, _MOST_COMPILERS, _MOST_THREADS = 6000, 3000, 64, 128


@dataclass(slots=True, eq=False)
class Site:
    library: str
    function: str | None
    caller: str | None  # the library that called into the C library, or MPI's if it is further out
    offset: int
    is_on_disk: bool = False  # whether its file still holds the code that runs
    decoded: "Decoded | None" = None
    pattern: str | None = None
    sharing: Sharing | None = None
    samples: int = 0
    number: int | None = None  # for whoever stores it

    @property
    def traits(self) -> Traits:
        return self.decoded.traits if self.decoded else Traits()

    @property
    def turn(self) -> Turn:
        return self.decoded.turn if self.decoded else Turn()


class Hits(NamedTuple):
    site: Site
    samples: int
    reach: int | None  # bytes that its accesses touch
    reach_is_bound: bool
    is_news: bool  # whether the site is new, or more is known of it


class _Pending(NamedTuple):
    tid: int
    pid: int
    registers: Sequence[int]
    mapping: Mapping
    site: Site
    access: Access


class _Regions(NamedTuple):
    """All of a process's mappings. The more there are, the longer one reading of them must last."""

    mappings: list[Mapping]
    stale_at: float


class Profiler:
    """`is_mpi` tells by a library's name whether all that it calls is waiting for other ranks."""

    def __init__(self, reader: CodeReader, is_mpi: Callable[[str], bool]) -> None:
        self.maps, self._modules = CodeMaps(), Modules(reader)
        self.stacks = StackReader(self._modules)
        self.stack_counts = Counter[tuple[int, int, Stack, Site]]()  # with the pid and the tid
        self._reader, self._is_mpi = reader, is_mpi
        self._mpi_names: dict[Module, str | None] = {}
        self._compilers: dict[int, RegisteredCode] = {}
        self._sites: dict[tuple[object, ...], Site] = {}
        self._histories: dict[tuple[int, Site | None], deque[int]] = {}
        self._revisits: dict[int, Revisits] = {}
        self._lines, self._news = SharedLines[Site](), set[Site]()
        self._counts: Counter[Site] = Counter()
        self._pending: list[_Pending] = []
        self._regions: dict[int, _Regions] = {}

    def take(self, records: Iterable[Record]) -> None:
        now = time.monotonic()
        self._regions = {pid: kept for pid, kept in self._regions.items() if kept.stale_at > now}
        try:
            self._follow(records)
        finally:
            self._modules.close_files()

    def _follow(self, records: Iterable[Record]) -> None:
        for record in records:
            if isinstance(record, Sample):
                self._count(record)
            elif isinstance(record, Mapped):
                self.maps.add(record.pid, record.mapping)
                self._modules.forget(record.pid, record.mapping.path)
                self.stacks.has_new_code(record.pid)
            elif isinstance(record, Forked):
                self.maps.fork(record.pid, record.parent)
                self.stacks.fork(record.pid, record.parent)
            else:
                self.maps.forget(record.pid)
                self._modules.forget(record.pid)
                self.stacks.renew(record.pid, record.program)
                self._regions.pop(record.pid, None)
                self._compilers.pop(record.pid, None)

    def forget_processes(self) -> None:
        """While no timer is open, nothing tells us of their changes."""
        self.maps.forget()
        self._modules.forget_all()
        self.stacks.forget_all()

    def flush(self) -> tuple[list[Hits], int]:
        """The counts since the last call, and the bytes that their accesses cover together."""
        reaches: dict[Site, list[tuple[int, bool]]] = defaultdict(list)
        extents: dict[int, set[tuple[int, int]]] = defaultdict(set)
        news = {site for site in self._counts if site.number is None or site in self._news}
        self._news -= news
        notable = _NOTABLE_SHARE * self._counts.total()
        for tid, pid, registers, mapping, site, access in self._pending:
            reach = access.at_most
            if access.address is not None:
                span, is_own = self._extent(tid, site, access.address)
                if span is None:
                    continue
                reach = span[1] - span[0]
                if reach >= _LARGE_BYTES:
                    known = self._histories[tid, site if is_own else None]
                    reach = round(min(reach, self._revisits[tid].touched(known)))
                    span = span[0], span[0] + reach
                if is_own and self._counts[site] >= notable:
                    extents[pid].add(span)
            if reach is not None:
                reaches[site].append((reach, access.address is None))
            if site.pattern is None and (
                site.samples >= LEAST_ADDRESSES if reach is None else reach >= _LARGE_BYTES
            ):
                assert site.decoded is not None
                read = partial(self._around, pid, mapping, site)
                site.pattern = site.decoded.pattern(read, registers)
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
            (self._revisits, _MOST_THREADS),
            (self._compilers, _MOST_COMPILERS),
            (self._mpi_names, _MOST_SITES),
        ):
            _trim(cache, most)
        return hits, sum(map(covered, extents.values()))

    def _count(self, sample: Sample) -> None:
        mapping = self.maps.find(sample.pid, sample.ip)
        if mapping is None and (sample.pid not in self._regions or sample.pid not in self.maps):
            self.maps.replace(sample.pid, [m for m in self._all_maps(sample) if m.is_code])
            self.stacks.has_new_code(sample.pid)
            mapping = self.maps.find(sample.pid, sample.ip)
        state, stack = sample.state(), self.stacks.of_sample(sample, self.maps.of(sample.pid))
        site = self._site(sample, mapping, self._caller(sample, mapping, stack), decode=bool(state))
        self.stack_counts[sample.pid, sample.tid, stack, site] += 1
        self._counts[site] += 1
        site.samples += 1
        if state and site.decoded and (written := site.decoded.written(state[0])):
            for each, kind in self._lines.written(sample.pid, sample.tid, written, site).items():
                if each.sharing != kind:
                    each.sharing = kind
                    self._news.add(each)
        if (
            not (state and mapping and site.decoded)
            or (access := site.decoded.access(state[0])) is None
        ):
            return
        if access.address is not None:
            self._history(sample.tid, site, _SITE_HISTORY).append(access.address)
            self._history(sample.tid, None, _THREAD_HISTORY).append(access.address)
            revisits = self._revisits.pop(sample.tid, None) or Revisits()
            self._revisits[sample.tid] = revisits
            revisits.add(access.address)
        elif access.table is not None:
            access = Access(at_most=self._room_after(sample, access.table))
        self._pending.append(_Pending(sample.tid, sample.pid, state[0], mapping, site, access))

    def _caller(self, sample: Sample, mapping: Mapping | None, stack: Stack) -> str | None:
        native = [frame[0] for frame in stack.frames if frame and isinstance(frame[0], Module)]
        for module in dict.fromkeys(native):
            if module not in self._mpi_names:
                name = module.path.rpartition("/")[2]
                self._mpi_names[module] = name if self._is_mpi(name) else None
            if self._mpi_names[module] and module is not native[-1]:
                return self._mpi_names[module]
        if not library_name(mapping).startswith(_SYSTEM_LIBRARIES):
            return None
        names = [module.path.rpartition("/")[2] for module in reversed(native)]
        if None in stack.frames and (state := sample.state()):  # the top of the stack may tell
            names += map(
                library_name, filter(None, (self.maps.find(sample.pid, w) for w in state[1]))
            )
        return next((name for name in names if not name.startswith(_SYSTEM_LIBRARIES)), None)

    def _site(
        self, sample: Sample, mapping: Mapping | None, caller: str | None, *, decode: bool
    ) -> Site:
        key: tuple[object, ...] = ()
        offset = 0
        if mapping:
            offset = place_of(sample.ip, mapping) if mapping.is_file else sample.ip
            key = self._modules.of(sample.pid, mapping), offset, caller
        site = self._sites.pop(key, None)
        if site is None:
            site = Site(library_name(mapping), None, caller, offset)
            if mapping is not None:
                self._explain(site, sample.pid, mapping, decode=decode)
        self._sites[key] = site
        return site

    def _explain(self, site: Site, pid: int, mapping: Mapping, *, decode: bool) -> None:
        function, module = None, self._modules.of(pid, mapping)
        if mapping.is_file and (read := self._modules.file_reader(pid, mapping)):
            function = self._modules.function(module, site.offset, read)
            site.function, site.is_on_disk = function.name if function else None, True
        elif module.pid and self._reader.opens_files:
            site.function = self._registered_code(pid).name_at(site.offset)
        if decode:
            from counterd.collectors.samples.x86 import (
                Decoded,  # 4 MB that a sleeping job never needs
            )

            around = partial(self._around, pid, mapping, site)
            site.decoded = Decoded(site.offset, around, function.offset if function else None)

    def _registered_code(self, pid: int) -> "RegisteredCode":
        from counterd.collectors.stacks.generated import RegisteredCode

        if pid not in self._compilers:
            self._compilers[pid] = RegisteredCode(pid, self.maps.of(pid), self._modules)
        return self._compilers[pid]

    def _around(self, pid: int, mapping: Mapping, site: Site, size: int) -> tuple[int, bytes]:
        first = mapping.offset if mapping.is_file else mapping.start
        start = max(first, site.offset - size)
        size = min(first + mapping.end - mapping.start, site.offset + size) - start
        if site.is_on_disk:
            return start, self._reader.read(pid, mapping, start, size)
        address = start - first + mapping.start
        return start, self._reader.memory(pid, address, size)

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
