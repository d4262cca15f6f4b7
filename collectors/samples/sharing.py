"""Cache lines that several threads write to in turn."""

from typing import Generic, Literal, TypeVar

Site = TypeVar("Site")
Sharing = Literal["false", "true"]  # each writes to its own part of the line, or all to the same

_LINE_BITS = 6
_TURNS, _MOST_LINES = 6, 4096


class _Line(Generic[Site]):
    __slots__ = ("last", "sites", "turns", "writers")

    def __init__(self, tid: int) -> None:
        self.last, self.turns = tid, 0
        self.writers: dict[int, set[int]] = {}  # by address
        self.sites: set[Site] = set()


class SharedLines(Generic[Site]):
    def __init__(self) -> None:
        self._lines: dict[tuple[int, int], _Line[Site]] = {}

    def written(self, pid: int, tid: int, address: int, site: Site) -> dict[Site, Sharing]:
        """Returns the sites of that line, once its threads have taken enough turns."""
        if len(self._lines) >= _MOST_LINES:
            self._lines = {key: line for key, line in self._lines.items() if line.turns}
            if len(self._lines) >= _MOST_LINES // 2:
                self._lines.clear()
        key = pid, address >> _LINE_BITS
        line = self._lines.get(key) or self._lines.setdefault(key, _Line(tid))
        line.writers.setdefault(address, set()).add(tid)
        line.sites.add(site)
        line.turns, line.last = line.turns + (tid != line.last), tid
        if line.turns < _TURNS:
            return {}
        del self._lines[key]
        is_true = any(len(tids) > 1 for tids in line.writers.values())
        return dict.fromkeys(line.sites, "true" if is_true else "false")
