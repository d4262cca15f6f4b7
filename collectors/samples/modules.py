"""Which build of which file a process's code comes from."""

from contextlib import ExitStack
from typing import NamedTuple

from counterd.collectors.samples.code import CodeReader
from counterd.collectors.samples.elf import HEAD_BYTES, Read, build_of
from counterd.collectors.samples.maps import GENERATED, VDSO, Mapping, library_name
from counterd.collectors.samples.symbols import Function, Symbols

_MOST_PROCESSES, _MOST_SYMBOL_TABLES, _MOST_OPEN = 1000, 64, 4


class Module(NamedTuple):
    path: str  # or a name in brackets, for code that is in no file
    build: str | None = None  # None where it could not be read
    pid: int | None = None  # of generated code, which is one process's own


class Modules:
    """A file may be rebuilt while the job runs, so each process keeps the build first seen."""

    def __init__(self, reader: CodeReader) -> None:
        self.reader = reader
        self._known: dict[int, dict[str, Module]] = {}
        self._open: dict[Module, Read | None] = {}
        self._files = ExitStack()
        self._symbols: dict[Module, Symbols] = {}

    def of(self, pid: int, mapping: Mapping) -> Module:
        if (known := self._known.get(pid)) is None:
            if len(self._known) >= _MOST_PROCESSES:
                del self._known[next(iter(self._known))]
            known = self._known[pid] = {}
        if (module := known.get(mapping.path)) is None:
            module = known[mapping.path] = self._identify(pid, mapping)
        return module

    def file_reader(self, pid: int, mapping: Mapping) -> Read | None:
        """By offset in the module. None unless its file still holds the code that runs.

        It serves until the next call.
        """
        if mapping.path == VDSO:
            return lambda at, size: self.reader.read(pid, mapping, mapping.start + at, size)
        module = self.of(pid, mapping)
        if self.reader.opens_files and module.build and module not in self._open:
            if len(self._open) >= _MOST_OPEN:
                self.close_files()
            read = self.reader.opened(pid, mapping, self._files)
            self._open[module] = read if build_of(read(0, HEAD_BYTES)) == module.build else None
        return self._open.get(module)

    def close_files(self) -> None:
        """After each batch of work: on NFS, a job cannot remove a folder with an open file."""
        if self._open:
            self._open.clear()
            self._files.close()

    def function(self, module: Module, place: int, read: Read) -> Function | None:
        self._symbols[module] = symbols = self._symbols.pop(module, None) or Symbols(read)
        if len(self._symbols) > _MOST_SYMBOL_TABLES:
            del self._symbols[next(iter(self._symbols))]
        return symbols.find(place, read)

    def forget(self, pid: int, path: str | None = None) -> None:
        """One file of a process, or all."""
        if path is None:
            self._known.pop(pid, None)
        else:
            self._known.get(pid, {}).pop(path, None)

    def forget_all(self) -> None:
        self._known.clear()

    def _identify(self, pid: int, mapping: Mapping) -> Module:
        if mapping.is_file:
            return Module(mapping.path, build_of(self.reader.head(pid, mapping)))
        name = library_name(mapping)
        return Module(name, pid=pid if name == GENERATED else None)


def place_of(address: int, mapping: Mapping) -> int:
    """The offset in the module; for generated code, the address itself."""
    if mapping.is_file or mapping.path == VDSO:
        return address - mapping.start + mapping.offset
    return address
