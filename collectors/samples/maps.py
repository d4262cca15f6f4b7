"""Which file each process has at which address."""

import os
from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import NamedTuple

GENERATED, VDSO = "[generated code]", "[vdso]"


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str
    is_code: bool = True

    @property
    def is_file(self) -> bool:
        """Whether the code can be read by its path. Generated code cannot."""
        return (
            self.path[:1] == "/" and self.path[:2] != "//" and not self.path.endswith("(deleted)")
        )


class CodeMaps:
    """Follows the kernel's records, so that processes which have ended are still known."""

    def __init__(self) -> None:
        self._maps: dict[int, list[Mapping]] = {}
        self._shared: set[int] = set()  # since a fork; such a list is copied before it changes

    def add(self, pid: int, new: Mapping) -> None:
        if pid in self._shared:
            self._shared.remove(pid)
            self._maps[pid] = self._maps.get(pid, []).copy()
        mappings = self._maps.setdefault(pid, [])
        first = bisect_right(mappings, new.start, key=attrgetter("end"))
        stop = bisect_left(mappings, new.end, first, key=attrgetter("start"))
        covered = mappings[first:stop]
        before = [m._replace(end=new.start) for m in covered[:1] if m.start < new.start]
        after = [
            m._replace(start=new.end, offset=m.offset + new.end - m.start)
            for m in covered[-1:]
            if m.end > new.end
        ]
        mappings[first:stop] = [*before, new, *after]

    def fork(self, pid: int, parent: int) -> None:
        self._maps[pid] = self._maps.get(parent, [])
        self._shared.update((pid, parent))

    def forget(self, pid: int | None = None) -> None:
        """Forget one process, or all."""
        if pid is None:
            self._maps.clear()
            self._shared.clear()
        else:
            self._maps.pop(pid, None)
            self._shared.discard(pid)

    def replace(self, pid: int, mappings: list[Mapping]) -> None:
        """For code that was mapped before we came, or whose record was lost."""
        if mappings:
            self._maps[pid] = mappings

    def find(self, pid: int, address: int) -> Mapping | None:
        return mapping_at(self._maps.get(pid, []), address)

    def of(self, pid: int) -> list[Mapping]:
        return self._maps.get(pid, [])

    def __contains__(self, pid: int) -> bool:
        return pid in self._maps


def mapping_at(mappings: list[Mapping], address: int) -> Mapping | None:
    index = bisect_right(mappings, (address, 1 << 64)) - 1
    return mappings[index] if index >= 0 and address < mappings[index].end else None


def parse_maps(text: bytes) -> list[Mapping]:
    """The lines of /proc/PID/maps."""
    mappings = []
    for line in text.splitlines():
        span, rights, offset, _, _, *path = line.split(maxsplit=5)
        start, end = (int(part, 16) for part in span.split(b"-"))
        name = os.fsdecode(b"".join(path))
        mappings.append(Mapping(start, end, int(offset, 16), name, b"x" in rights))
    return mappings


def library_name(mapping: Mapping | None) -> str:
    if mapping is None:
        return "[unknown]"
    if mapping.path[:2] in ("", "//") or mapping.path.startswith(("/memfd:", "[anon")):
        return GENERATED
    return mapping.path.removesuffix(" (deleted)").rpartition("/")[2]
