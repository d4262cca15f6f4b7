"""Which groups to open. They are tried on our own thread first, and split until they run."""

import errno
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

from counterd.collectors.counters.groups import OpenGroup
from counterd.collectors.counters.names import (
    SOFTWARE,
    Counter,
    Event,
    encode,
    software_counter,
    split_code,
)
from counterd.collectors.counters.selftest import (
    DENIED,
    THIS_THREAD,
    PmuStatus,
    check_pmu,
    running_on,
)
from counterd.collectors.counters.sysfs import Devices, Pmu
from counterd.collectors.counters.tables import Table, for_core_type, load_table, local_table
from counterd.collectors.perf_event import Target

Role = Literal["software", "always", "rotating", "shared"]
Absence = Literal["unsupported", "denied", "invalid", "not-counted"]

_MOST_IN_GROUP = 8
_PLACEHOLDER = Event("instructions", "instructions")
_SOFTWARE = ("task-clock", "page-faults", "context-switches", "cpu-migrations")
# These happen in the kernel, so in user mode they open and read 0.
_KERNEL_ONLY = {SOFTWARE[name] for name in ("cs", "migrations", "cgroup-switches")}
_ABSENCE: dict[str, Absence] = {
    "absent": "unsupported",
    "denied": "denied",
    "busy": "not-counted",
    "implausible": "invalid",
}


class Group(NamedTuple):
    """Each core type's `rotating` groups take turns beside its `always` group."""

    role: Role
    counters: tuple[Counter, ...]
    pmu: str = ""
    cpus: frozenset[int] | None = None  # those of its core type
    boxes: tuple[tuple[int, int], ...] = ()  # shared groups: the PMU type and CPU of each copy


class Plan:
    """The first group leads with task-clock, unless nothing at all can be counted.

    Without `usual_software`, software events are counted only where they are asked for, and
    task-clock only beside other events, whose gaps it measures. Each group leaves `free_counters`
    of a core's counters unused.
    """

    def __init__(
        self,
        events: Sequence[Event] = (),
        *,
        shared: bool = True,
        usual_software: bool = True,
        free_counters: int = 0,
        root: Path = Path("/"),
    ) -> None:
        self.status: PmuStatus = check_pmu(root)
        self.groups: list[Group] = []
        self.missing: dict[str, Absence] = {}
        self.refusals: dict[str, str] = {}  # why a socket's PMU would not open, by its name
        self.table: str | None = None
        self.free_counters = free_counters
        self._devices, self._shared = Devices(root), shared
        self._asked = {event.name for event in events} | {"cycles", "instructions"}
        clock = _SOFTWARE[:1] if events or self.status.state == "working" else ()
        usual = _SOFTWARE if usual_software else clock
        self._asked.update(usual)
        software = [Event(name, name) for name in usual]
        software += [event for event in events if event.code in SOFTWARE]
        self._add_software(dict.fromkeys(software))
        table = self._table() if self.status.state == "working" else None
        topics = self._topics(table, events)
        if table:
            self.table = table.key
            for pmu in self._devices.cores:
                own = self._topics(for_core_type(table, pmu.name), events)
                always, *rotating = (list(filter(self._on_core, topic)) for topic in own)
                with running_on(pmu):
                    self._add_core(pmu, always, rotating)
        else:
            for topic in topics:
                self._miss([e for e in topic if self._on_core(e)], _ABSENCE[self.status.state])
        for topic in topics:
            self._add_others([event for event in topic if not self._on_core(event)])
        for group in self.groups:
            for counter in group.counters:
                self.missing.pop(counter.name, None)

    def _table(self) -> Table:
        """A hybrid processor gets raw codes only from a table that knows its other cores."""
        table = local_table(self._devices.root)
        return table if table.core_types or len(self._devices.cores) == 1 else load_table("generic")

    def _topics(self, table: Table | None, asked: Sequence[Event]) -> list[list[Event]]:
        """Events to keep together where they fit. The first topic is always on."""
        names = {"always": ["cycles", "instructions"]}
        codes: dict[str, str] = {}
        if table:
            codes = table.events
            names = {"always": table.topics["always"]} if asked else dict(table.topics)
            if not self._devices.has_smt():  # Intel's formula then leaves these events out
                names.pop("smt", None)
        topics = [[Event(name, codes.get(name, name)) for name in each] for each in names.values()]
        always = {event.name for event in topics[0]}
        hardware = (event for event in asked if event.code not in SOFTWARE)
        return [*topics, [event for event in hardware if event.name not in always]]

    def _on_core(self, event: Event) -> bool:
        family = split_code(event.code)[0]
        return not family or any(family == pmu.name for pmu in self._devices.cores)

    def _miss(self, events: Iterable[Event | Counter], why: Absence) -> None:
        """A table's events are only candidates, so nobody misses them by name."""
        self.missing |= {event.name: why for event in events if event.name in self._asked}

    def _permitted(self, counter: Counter) -> Counter:
        user_only = counter.mode == "all" and not self.status.kernel
        return counter._replace(mode="user") if user_only else counter

    def _add_software(self, events: Iterable[Event]) -> None:
        usable: list[Counter] = []
        for counter in map(self._permitted, map(software_counter, events)):
            if not self.status.software:
                self._miss([counter], _ABSENCE[self.status.state])
            elif counter.mode == "user" and counter.attr.config in _KERNEL_ONLY:
                self._miss([counter], "denied")
            elif self._opens([counter], THIS_THREAD):
                usable.append(counter)
        self.groups += [Group("software", part) for part in _in_parts(usable, _MOST_IN_GROUP)]

    def _add_core(self, pmu: Pmu, always: list[Event], topics: list[list[Event]]) -> None:
        base: list[Counter] = []
        for counter in self._encode(always, pmu):
            if len(base) < _MOST_IN_GROUP and self._opens([*base, counter], THIS_THREAD):
                base.append(counter)
        if not base:
            return
        cpus = frozenset(pmu.cpus("cpus") or ()) if len(self._devices.cores) > 1 else None
        self.groups.append(Group("always", tuple(base), pmu.name, cpus))
        # These stand for the free counters while groups are tried. The fixed one is in use.
        taken = base + self._encode([_PLACEHOLDER] * self.free_counters, pmu)
        if self.free_counters and not self._opens(taken, THIS_THREAD):
            return
        with OpenGroup(taken, THIS_THREAD) as clock:
            clock.switch(True)
            # On a core type that we may not use, opening is all that can be tried.
            beside = clock if not cpus or cpus & os.sched_getaffinity(0) else None
            rotating = self._pack([self._encode(topic, pmu) for topic in topics], beside)
            if self.free_counters:
                rotating = [group for group in rotating if _runs_beside(group, beside)]
        self.groups += [Group("rotating", tuple(each), pmu.name, cpus) for each in rotating]

    def _pack(self, topics: list[list[Counter]], clock: OpenGroup | None) -> list[list[Counter]]:
        """Put each topic whole into the first group with room, or else split it over new ones."""
        groups: list[list[Counter]] = []
        for topic in topics:
            topic = [counter for counter in topic if self._opens([counter], THIS_THREAD)]
            if not topic:
                continue
            roomy = next((group for group in groups if _runs_beside(group + topic, clock)), None)
            if roomy is not None:
                roomy += topic
                continue
            while topic:
                # An event that finds no counter even alone is kept: the kernel may multiplex it.
                size = min(len(topic), _MOST_IN_GROUP)
                while size > 1 and not _runs_beside(topic[:size], clock):
                    size -= 1
                groups.append(topic[:size])
                topic = topic[size:]
        return groups

    def _add_others(self, events: list[Event]) -> None:
        """Events of PMUs outside the cores: a socket's, or a thread's like `msr/tsc/`."""
        for family in dict.fromkeys(split_code(event.code)[0] for event in events):
            members = [event for event in events if split_code(event.code)[0] == family]
            pmus = self._devices.boxes(family)
            boxes = tuple((pmu.type, cpu) for pmu in pmus for cpu in pmu.cpus("cpumask") or ())
            of_socket = any(pmu.cpus("cpumask") is not None for pmu in pmus)
            if not pmus or (of_socket and not (boxes and self._shared)):
                self._miss(members, "not-counted" if boxes else "unsupported")
                continue
            target = Target(cpu=boxes[0][1]) if boxes else THIS_THREAD
            counters = [self._encode([event], pmus[0], any_mode=True) for event in members]
            usable = [each[0] for each in counters if each and self._opens(each, target, family)]
            # No socket PMU has fewer than four counters; the kernel multiplexes several groups.
            for part in _in_parts(usable, 4):
                self.groups.append(Group("shared" if boxes else "software", part, boxes=boxes))

    def _encode(self, events: list[Event], pmu: Pmu, *, any_mode: bool = False) -> list[Counter]:
        counters = []
        hybrid = len(self._devices.cores) > 1 and not any_mode
        for event in events:
            if any_mode or split_code(event.code)[0] in ("", pmu.name):
                try:
                    counter = encode(event, pmu, hybrid=hybrid)
                except ValueError:
                    self._miss([event], "unsupported")
                else:
                    counters.append(counter if any_mode else self._permitted(counter))
        return counters

    def _opens(self, counters: list[Counter], target: Target, family: str = "") -> bool:
        """Whether the last counter can join the others. `family` names a PMU outside the cores."""
        try:
            OpenGroup(counters, target).close()
        except OSError as error:
            if error.errno in DENIED:
                self.missing[counters[-1].name] = "denied"
            else:
                self._miss(counters[-1:], "unsupported")
                if family and counters[-1].name not in self._asked:
                    code = errno.errorcode.get(error.errno or 0)
                    self.refusals[family] = f"{code}, {error.strerror}"
            return False
        return True


_plans: dict[tuple[tuple[Event, ...], bool, bool, int], Plan] = {}


def local_plan(
    events: Sequence[Event] = (),
    *,
    shared: bool = True,
    usual_software: bool = True,
    free_counters: int = 0,
) -> Plan:
    """A daemon plans once for all its jobs, but tries a busy or forbidden PMU again for each."""
    key = (tuple(events), shared, usual_software, free_counters)
    if key not in _plans or _plans[key].status.state in ("busy", "denied"):
        _plans[key] = Plan(
            events, shared=shared, usual_software=usual_software, free_counters=free_counters
        )
    return _plans[key]


def _runs_beside(counters: list[Counter], clock: OpenGroup | None) -> bool:
    """A group with one event too many may open and never run, or push the always-on one out."""
    if len(counters) > _MOST_IN_GROUP:
        return False
    with ExitStack() as stack:
        try:
            group = stack.enter_context(OpenGroup(counters, THIS_THREAD))
        except OSError:
            return False
        if clock is None:
            return True
        group.switch(True)
        clock.read()
        readings = [group.read(), clock.read()]
    return all(reading and 0 < reading[0] == reading[1] for reading in readings)


def _in_parts(counters: list[Counter], size: int) -> list[tuple[Counter, ...]]:
    return [tuple(counters[start : start + size]) for start in range(0, len(counters), size)]
