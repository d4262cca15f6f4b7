"""A plan's groups, open on all of a job's threads or CPUs."""

import errno
import os
import resource
from collections.abc import Sequence

from counterd.collectors.counters.groups import TIMES, WORD_BITS, OpenGroup, Packed, unpack
from counterd.collectors.counters.plan import Group
from counterd.collectors.perf_event import Target

_SPARE_DESCRIPTORS = 64
_GONE = (errno.ESRCH, errno.ENODEV)  # a thread that ended, a CPU that is offline
_WORD = (1 << WORD_BITS) - 1

_Key = tuple[int, int]  # a thread and a CPU, or a socket's PMU type and CPU
_Placed = tuple[OpenGroup, int]  # with the first of its group's bits in a reading


class Bank:
    """Groups go by their place in the plan. `failed` holds those that could not be opened.

    The software groups, which come first, are opened as one, so that a single read serves them all.
    """

    def __init__(self, groups: Sequence[Group], on: set[int]) -> None:
        self.failed: dict[int, OSError] = {}
        self._groups, self._on = dict[int, Group](), on
        # Each group's leader, and which words of a reading are its times and its values.
        self._layout: list[tuple[int, slice, slice]] = []
        self._words = 0
        for number, group in enumerate(groups):
            if number and group.role == "software":
                leader, times, _ = self._layout[0]
                counters = self._groups[leader].counters + group.counters
                self._groups[leader] = group._replace(counters=counters)
            else:
                leader, times = number, slice(self._words, self._words + TIMES)
                self._groups[leader], self._words = group, times.stop
            values = slice(self._words, self._words + len(group.counters))
            self._layout.append((leader, times, values))
            self._words = values.stop
        self._parts: dict[int, dict[_Key, OpenGroup]] = {number: {} for number in self._groups}
        self._unreported: Packed = 0  # what parts counted before they were closed
        # Each thread's or CPU's clock, with the other groups there; and the groups without one.
        self._clocks: tuple[OpenGroup, ...] = ()
        self._beside: dict[OpenGroup, list[_Placed]] = {}
        self._unclocked: list[_Placed] = []

    def watch(self, targets: Sequence[Target], *, on_exec: bool = False) -> None:
        """Count these from now on: open those that are new or were lost, and close the rest."""
        try:
            self._open_and_close(targets, on_exec)
        finally:
            self._arrange()

    def _open_and_close(self, targets: Sequence[Target], on_exec: bool) -> None:
        spare = None
        for number, parts in list(self._parts.items()):
            group = self._groups[number]
            wanted = _places(group, targets)
            for key in parts.keys() - wanted.keys():
                with parts.pop(key) as part:
                    self._unreported += (part.read_packed() or 0) << self._first_bit(number)
            new = [key for key in wanted if key not in parts]
            if not new:
                continue
            spare = _free_descriptors() if spare is None else spare
            spare -= len(new) * len(group.counters)
            try:
                if spare < 0:
                    raise OSError(errno.EMFILE, "too many open files; raise `ulimit -n`")
                for key in new:
                    self._open(number, key, wanted[key], on_exec)
            except OSError as error:
                # Only some of the threads or CPUs would give a total that looks whole.
                for part in self._parts.pop(number).values():
                    part.close()
                self.failed[number] = error

    def _open(self, number: int, key: _Key, target: Target, on_exec: bool) -> None:
        group, on = self._groups[number], number in self._on
        counters, inherit = group.counters, target.pid >= 0
        if group.boxes:
            counters = tuple(c._replace(attr=c.attr._replace(type=key[0])) for c in counters)
        waits = on_exec and inherit
        try:
            part = OpenGroup(
                counters,
                target,
                inherit=inherit,
                on_exec=on and waits,
                pinned=group.role == "always",
            )
        except OSError as error:
            if error.errno not in _GONE:
                raise
            return
        self._parts[number][key] = part
        if on and not waits:
            part.switch(True)

    def switch_to(self, wanted: set[int]) -> None:
        """Off first, so that the counters are free for what comes on."""
        for numbers, on in ((self._on - wanted, False), (wanted - self._on, True)):
            for number in sorted(numbers & self._parts.keys()):
                for part in self._parts[number].values():
                    part.switch(on)
        self._on = wanted

    def restart(self, number: int) -> None:
        """Switch a pinned group on again, after another tool's events pushed it out."""
        for part in self._parts.get(number, {}).values() if number in self._on else ():
            part.switch(True)

    def read(self) -> Packed:
        """What all groups counted since the last read, for `split` and `clock_ns`.

        Where the clock stood still, the job did not run, and the other groups are not read.
        """
        total, self._unreported = self._unreported, 0
        for clock in self._clocks:
            if (packed := clock.read_packed()) != 0:
                others = self._beside.get(clock)
                total += packed or self._lose(clock)
                if others:
                    total += self._read_parts(others)
        return total + self._read_parts(self._unclocked) if self._unclocked else total

    def split(self, reading: Packed) -> dict[int, list[int]]:
        """The times and values of each group that counted, or that is open somewhere."""
        words = unpack(reading, self._words)
        return {
            number: words[times] + words[values]
            for number, (leader, times, values) in enumerate(self._layout)
            if words[times.start] or self._parts.get(leader)
        }

    def clock_ns(self, reading: Packed) -> int | None:
        """The CPU time in a reading. None if no clock is open."""
        return reading >> TIMES * WORD_BITS & _WORD if self._clocks else None

    def close(self) -> None:
        for parts in self._parts.values():
            while parts:
                parts.popitem()[1].close()
        self._arrange()

    def _read_parts(self, parts: list[_Placed]) -> Packed:
        total = 0
        for part, first_bit in parts:
            packed = part.read_packed()
            total += self._lose(part) if packed is None else packed << first_bit
        return total

    def _first_bit(self, number: int) -> int:
        first_word: int = self._layout[number][1].start
        return WORD_BITS * first_word

    def _lose(self, broken: OpenGroup) -> Packed:
        """Close a part, which has then counted nothing."""
        broken.close()
        for number, parts in self._parts.items():
            self._parts[number] = {key: part for key, part in parts.items() if part is not broken}
        self._arrange()
        return 0

    def _arrange(self) -> None:
        has_clock = 0 in self._parts and self._groups[0].role == "software"
        clocks = self._parts[0] if has_clock else {}
        self._clocks, self._beside, self._unclocked = tuple(clocks.values()), {}, []
        for number, parts in self._parts.items():
            for key, part in parts.items() if parts is not clocks else ():
                is_clocked = key in clocks and not self._groups[number].boxes
                place = self._beside.setdefault(clocks[key], []) if is_clocked else self._unclocked
                place.append((part, self._first_bit(number)))


def _places(group: Group, targets: Sequence[Target]) -> dict[_Key, Target]:
    if group.boxes:
        return {box: Target(cpu=box[1]) for box in group.boxes}
    return {
        (target.pid, target.cpu): target
        for target in targets
        if target.cpu < 0 or not group.cpus or target.cpu in group.cpus
    }


def has_room(groups: Sequence[Group], targets: int) -> bool:
    """Whether there are descriptors for these groups on that many threads or CPUs."""
    return targets * sum(len(group.counters) for group in groups) <= _free_descriptors()


def _free_descriptors() -> int:
    """The other sources and the job file need some too."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    used = len(os.listdir("/proc/self/fd"))  # noqa: PTH208 (a daemon has tens of thousands)
    return limit - used - min(_SPARE_DESCRIPTORS, limit // 4)
