"""Names for code that was compiled while the job ran."""

import os
import stat
import struct
from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial

from counterd.collectors.samples.elf import Elf, reader_of
from counterd.collectors.samples.maps import Mapping
from counterd.collectors.samples.modules import Modules
from counterd.collectors.samples.symbols import address_of, functions_in

_DESCRIPTOR, _ENTRY = struct.Struct("=16xQ"), struct.Struct("=Q8xQQ")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")  # a segment need not begin at the start of its first page
_MOST_OBJECTS, _LARGEST_OBJECT, _LARGEST_MAP = 2000, 1 << 22, 1 << 28


class RegisteredCode:
    """One process's objects in GDB's list for such compilers, which numba keeps.

    They can be read only while it lives.
    """

    def __init__(self, pid: int, code: list[Mapping], modules: Modules) -> None:
        self._read = partial(modules.reader.memory, pid)
        self._lists = list(_descriptors(pid, code, modules))
        self._seen: set[int] = set()
        self._functions: list[tuple[int, int, str]] = []

    def name_at(self, address: int) -> str | None:
        if (name := self._known(address)) is None:
            with suppress(struct.error, IndexError):
                self._read_new_objects()
        return name or self._known(address)

    def _known(self, address: int) -> str | None:
        return next((name for start, end, name in self._functions if start <= address < end), None)

    def _read_new_objects(self) -> None:
        for descriptor in self._lists:
            (entry,) = _DESCRIPTOR.unpack(self._read(descriptor, _DESCRIPTOR.size))
            # The newest stands first.
            while entry and entry not in self._seen and len(self._seen) < _MOST_OBJECTS:
                self._seen.add(entry)
                entry, at, size = _ENTRY.unpack(self._read(entry, _ENTRY.size))
                self._functions += functions_in(
                    reader_of(self._read(at, min(size, _LARGEST_OBJECT)))
                )


def _descriptors(pid: int, code: list[Mapping], modules: Modules) -> Iterator[int]:
    for mapping in code:
        if "llvm" in mapping.path.rpartition("/")[2].lower():
            with suppress(struct.error, IndexError):
                read = modules.file_reader(pid, mapping)
                if read and (found := address_of(read, b"__jit_debug_descriptor")):
                    last = Elf(read).address_of(mapping.offset + _PAGE_BYTES - 1) or 0
                    yield mapping.start + _PAGE_BYTES - 1 - last + found


def names_in_perf_map(
    pid: int, addresses: Collection[int], lived: tuple[float, float]
) -> dict[int, str]:
    """From the file that node, Java and others write for perf. A later line replaces an earlier.

    It must be our own, and written while the job `lived`: process ids are reused.
    """
    wanted, names = sorted(addresses), dict[int, str]()
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # anyone can write in /tmp
    with suppress(OSError), os.fdopen(os.open(f"/tmp/perf-{pid}.map", flags), "rb") as file:
        about = os.fstat(file.fileno())
        is_the_jobs = about.st_uid == os.getuid() and lived[0] <= about.st_mtime <= lived[1]
        if stat.S_ISREG(about.st_mode) and is_the_jobs and about.st_size < _LARGEST_MAP:
            for line in file:
                with suppress(ValueError):
                    first, size, name = line.split(maxsplit=2)
                    start = int(first, 16)
                    inside = wanted[
                        bisect_left(wanted, start) : bisect_left(wanted, start + int(size, 16))
                    ]
                    names |= dict.fromkeys(inside, name.strip().decode(errors="replace"))
    return names
