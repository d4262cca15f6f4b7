"""Giving native frames their functions and lines, once, when the job has ended."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from counterd.collectors.samples.symbols import Symbols
from counterd.collectors.stacks import ownership
from counterd.collectors.stacks.chosen import chosen_routines
from counterd.collectors.stacks.files import Opened, debug_file, open_build
from counterd.collectors.stacks.lines import SourceLine, can_read_lines, lines_of
from counterd.collectors.stacks.names import readable
from counterd.store.queries.stacks import frames_of_sites, last_number
from counterd.store.reader import Job
from counterd.store.samples import FunctionRow, SiteRow
from counterd.store.stacks import (
    NAMING,
    SOURCE_FILES,
    FrameLineRow,
    FrameRow,
    ModuleRow,
    Naming,
    SymbolRow,
)
from counterd.store.writer import JobWriter, storable

_MOST_SOURCE_FILES, _CLOCK_SLACK_S = 500, 5.0


class _Source(NamedTuple):
    function: str
    file: str | None
    line: int | None
    is_own: bool


class _WithLines(NamedTuple):
    addresses: dict[int, int]  # by frame, from the load address
    built_ns: int
    program: str


def name_frames(writer: JobWriter) -> None:
    """It opens the paths that the job used, so it is only for the job's owner."""
    job = writer.job()
    # Samples and looks number their modules apart.
    modules = {row.module: row._replace(module=0) for row in job.rows("modules", ModuleRow)}
    frames, namer = defaultdict(list), _Namer(job)
    for frame in job.rows("frames", FrameRow):
        frames[modules[frame.module]].append(frame)
    for module, its_frames in frames.items():
        with ExitStack() as files:
            namer.add_symbols(module, its_frames, files)
    namer.add_lines()
    numbers = count(last_number(job) + 1)
    _write_lines(writer, namer.sources, numbers)
    _name_sites(writer, job, namer.symbols, numbers)
    lacking = namer.without_lines, namer.changed, namer.unread
    writer.set_fact(NAMING, Naming(*map(sorted, lacking)))
    writer.set_fact(SOURCE_FILES, dict(_unchanged(namer.read_at_ns)))


class _Namer:
    def __init__(self, job: Job) -> None:
        self.symbols: dict[int, str] = {}  # by frame, as in the symbol table
        self.sources: dict[int, list[_Source]] = {}
        self.without_lines, self.changed, self.unread = set[str](), set[str](), set[str]()
        self._with_lines: dict[str, _WithLines] = {}
        functions = {row.function: row.name for row in job.rows("functions", FunctionRow)}
        of_sites = frames_of_sites(job)
        # What was named while it ran stays, even if its file has gone since.
        for site in job.rows("sites", SiteRow):
            if (name := functions[site.function]) and site.site in of_sites:
                self._add(of_sites[site.site], name, is_own=False)
        started = job.info.started_at or 0.0
        # A process that we attached to may have written its map long before.
        born = 0.0 if job.info.origin == "attach" else started
        self._lived = born - _CLOCK_SLACK_S, started + (job.info.elapsed_s or 0.0) + _CLOCK_SLACK_S
        own_files = (row.file for row in job.rows("symbols", SymbolRow) if row.is_own)
        # When each source file was compiled, or Python began.
        self.read_at_ns = dict.fromkeys(filter(None, own_files), round(1e9 * started))

    def add_symbols(self, module: ModuleRow, frames: Sequence[FrameRow], files: ExitStack) -> None:
        if module.pid:
            self._add_generated(module.pid, frames)
        if not module.build:
            return
        is_own = ownership.is_own_module(module.path)
        if (program := open_build(Path(module.path), module.build, files)) is None:
            if is_own:
                self.changed.add(module.path)
            return
        debug = debug_file(program, module.build, files) or program
        found = ((each.frame, program.elf.address_of(each.place)) for each in frames)
        addresses = {frame: address for frame, address in found if address is not None}
        has_lines = is_own and debug.has_lines
        for frame in frames:
            if name := chosen_routines(module.build).get(frame.place):
                self._add(frame.frame, name, is_own=False)
        self._add_from_table(debug, addresses, is_own=is_own)
        if has_lines and not can_read_lines():
            self.unread.add(module.path)
        elif has_lines:
            relative = {frame: at - program.load_address for frame, at in addresses.items()}
            self._with_lines[str(debug.path)] = _WithLines(
                relative, program.changed_ns, module.path
            )
        elif is_own:
            self.without_lines.add(module.path)

    def add_lines(self) -> None:
        wanted = {path: list(each.addresses.values()) for path, each in self._with_lines.items()}
        for path, found in lines_of(wanted).items() if wanted else ():
            addresses, built_ns, program = self._with_lines[path]
            if not any(each.file for lines in found for each in lines):  # as with -gsplit-dwarf
                self.without_lines.add(program)
                continue
            for frame, lines in zip(addresses, found, strict=True):
                if any(each.file for each in lines):
                    self.sources[frame] = sources = list(map(_source, lines))
                    self.read_at_ns |= {s.file: built_ns for s in sources if s.is_own and s.file}
                elif frame in self.symbols:  # linked in from a library that has no lines
                    self._add(frame, self.symbols[frame], is_own=False)

    def _add_from_table(self, file: Opened, addresses: dict[int, int], *, is_own: bool) -> None:
        table = Symbols(file.read)
        for frame, address in addresses.items():
            if function := table.at(address, file.read):
                self._add(frame, function.name, is_own=is_own)

    def _add_generated(self, pid: int, frames: Sequence[FrameRow]) -> None:
        from counterd.collectors.stacks.generated import names_in_perf_map

        names = names_in_perf_map(pid, [each.place for each in frames], self._lived)
        for frame, _, place in frames:
            if place in names:
                self._add(frame, names[place], is_own=False)

    def _add(self, frame: int, symbol: str, *, is_own: bool) -> None:
        name = readable(symbol)
        self.symbols[frame] = symbol
        self.sources[frame] = [
            _Source(name, None, None, is_own and ownership.is_own_function(name))
        ]


def _source(found: SourceLine) -> _Source:
    file = found.file and os.path.normpath(found.file)
    is_own = bool(file and ownership.is_own_source(file) and not ownership.is_managed(file))
    is_own = is_own and not ownership.copies_an_object(found.symbol)
    return _Source(readable(found.symbol), file, found.line, is_own)


def _write_lines(
    writer: JobWriter, sources: dict[int, list[_Source]], numbers: Iterator[int]
) -> None:
    symbols = defaultdict[tuple[str, str | None, bool], int](numbers.__next__)
    lines = [
        FrameLineRow(frame, depth, symbols[function, file, is_own], line)
        for frame, inlined in sources.items()
        for depth, (function, file, line, is_own) in enumerate(inlined)
    ]
    writer.append("frame_lines", lines)
    rows = (
        SymbolRow(number, storable(function), file and storable(file), is_own)
        for (function, file, is_own), number in symbols.items()
    )
    writer.append("symbols", list(rows))


def _name_sites(
    writer: JobWriter, job: Job, symbols: dict[int, str], numbers: Iterator[int]
) -> None:
    """Those whose names only a debug file or a map of generated code holds."""
    functions = {row.function: row for row in job.rows("functions", FunctionRow)}
    known, frames = {row[1:]: number for number, row in functions.items()}, frames_of_sites(job)
    for site in job.rows("sites", SiteRow):
        function = functions[site.function]
        if function.name is None and (name := symbols.get(frames.get(site.site, 0))):
            key = function.library, name, function.caller
            if key not in known:
                known[key] = next(numbers)
                writer.append("functions", [FunctionRow(known[key], *key)])
            writer.append("sites", [site._replace(function=known[key])])


def _unchanged(read_at_ns: dict[str, int]) -> Iterable[tuple[str, tuple[int, int]]]:
    for file, limit_ns in list(read_at_ns.items())[:_MOST_SOURCE_FILES]:
        with suppress(OSError, ValueError):
            if file[:1] == "/" and 0 <= (about := Path(file).stat()).st_mtime_ns <= limit_ns:
                yield file, (about.st_size, about.st_mtime_ns)
