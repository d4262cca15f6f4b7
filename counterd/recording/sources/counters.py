"""The counter source. All groups open before the job starts: later ones would miss its threads."""

from collections.abc import Sequence
from operator import add
from typing import get_args

from counterd.collectors.counters.bank import Bank, has_room
from counterd.collectors.counters.groups import Delta, Packed
from counterd.collectors.counters.names import Event
from counterd.collectors.counters.plan import Plan, Role, local_plan
from counterd.collectors.counters.selftest import DENIED
from counterd.collectors.counters.sysfs import Devices
from counterd.collectors.perf_event import Target
from counterd.recording.loop import Source, Tick
from counterd.recording.subjects import CgroupSubject, ProcessSubject, Subject
from counterd.store.counters import EventRow, Reading, add_events
from counterd.store.facts import EVENT_TABLE
from counterd.store.rows import WITHOUT_COUNTERS, NoteState
from counterd.store.series import series_of
from counterd.store.writer import JobWriter

_KEY_AND_TIMES = Reading._fields.index("v0")
_PUSHED_OUT = 0.9  # of the job's CPU time: an always-on group that is enabled for less has failed
_NOTE_STATES: dict[str, NoteState] = {
    "absent": "unsupported",
    "denied": "denied",
    "busy": "busy",
    "implausible": "invalid",
}


class _Core:
    """One core type's always-on group, and those that take turns beside it, by their numbers."""

    def __init__(self, plan: Plan, always: int, targets: int) -> None:
        # Imported here, so that a machine with no PMU starts its job without them.
        from counterd.collectors.counters.tables import for_core_type, load_table
        from counterd.recording.rotation import Rotation

        self.always = always
        self.rotating = [
            number
            for number, group in enumerate(plan.groups)
            if group.role == "rotating" and group.pmu == plan.groups[always].pmu
        ]
        names = [[c.name for c in plan.groups[n].counters] for n in (always, *self.rotating)]
        table = for_core_type(load_table(plan.table or "generic"), plan.groups[always].pmu)
        self.rotation = Rotation(table, names[0], names[1:])
        copies = [plan.groups[self.rotating[group]] for group in self.rotation.copies]
        if not has_room([*plan.groups, *copies], targets):
            self.rotation = Rotation(table, names[0], names[1:], has_spares=False)
        self.copies = [self.rotating[group] for group in self.rotation.copies]


class CounterSource(Source):
    """Counts threads with their later children, or a cgroup on each of its CPUs.

    With `on_exec`, counting starts when the held child execs. `shared` adds the sockets' events,
    whose sums so far are in `totals`. `task_clock_ns` is the CPU time of the last tick.
    """

    name = "counters"

    def __init__(
        self,
        targets: Sequence[Target],
        *,
        on_exec: bool = False,
        events: Sequence[Event] = (),
        shared: bool = True,
        plan: Plan | None = None,
    ) -> None:
        self.totals: dict[str, float] = {}
        self.task_clock_ns: int | None = None
        self._plan = plan = plan or local_plan(events, shared=shared)
        self._cores = [
            _Core(plan, number, len(targets))
            for number, group in enumerate(plan.groups)
            if group.role == "always"
        ]
        # The plan's number for each group of the bank, which has copies of those that rotate.
        self._opened = [n for n, group in enumerate(plan.groups) if group.role != "rotating"]
        self._first_copies = []
        for core in self._cores:
            self._first_copies.append(len(self._opened))
            self._opened += core.copies
        self._sockets = [number for number, group in enumerate(plan.groups) if group.boxes]
        self.has_hardware = bool(self._cores or self._sockets)
        self._counted_tick: int | None = None
        self._unstored: list[
            tuple[int, float, Packed]
        ] = []  # each tick's number, length and counts
        widths = [_KEY_AND_TIMES + len(group.counters) for group in plan.groups]
        self._series = [series_of("readings", Reading._fields[:width]) for width in widths]
        self._first_group: int | None = None
        self._paused = self._was_paused = False
        self._unpaused: Role = "software"
        self._turn = 0
        self._failures_told = 0
        self._bank = Bank([plan.groups[number] for number in self._opened], self._wanted())
        self._bank.watch(targets, on_exec=on_exec)

    @property
    def counted_names(self) -> set[str]:
        return {counter.name for group in self._plan.groups for counter in group.counters}

    def watch(self, targets: Sequence[Target]) -> None:
        """Follow a new list of threads or CPUs. What the others counted so far is kept."""
        self._bank.watch(targets)

    def pause(self, but_for: Role = "software") -> None:
        """Leave the PMU to another tool. Software events go on, and measure the gap."""
        self._paused = self._was_paused = True
        self._unpaused = but_for
        self._bank.switch_to(self._wanted())

    def resume(self) -> None:
        self._paused = False
        self._bank.switch_to(self._wanted())

    def _wanted(self) -> set[int]:
        """The bank's groups that should be on."""
        roles = ("software", self._unpaused) if self._paused else get_args(Role)
        opened = enumerate(self._plan.groups[number].role for number in self._opened)
        wanted = {place for place, role in opened if role in roles and role != "rotating"}
        for core, first in zip(self._cores, self._first_copies, strict=True):
            on = sorted(core.rotation.on) if "rotating" in roles else []
            if on and self._plan.free_counters:
                # The kernel would fill the free counters with a second group.
                on = [on[self._turn % len(on)]]
            wanted.update(first + copy for copy in on)
        return wanted

    def read(self, tick: Tick, writer: JobWriter) -> None:
        if tick.number != self._counted_tick:
            self.count(tick.number, tick.end_s - tick.start_s)
        self.store(writer)

    def count(self, tick: int, seconds: float) -> int | None:
        """Read the counters, and give the CPU time. Without hardware events `store` can wait."""
        reading, self._counted_tick = self._bank.read(), tick
        if reading or self.has_hardware or self._first_group is None:
            self._unstored.append((tick, seconds, reading))
        self.task_clock_ns = self._bank.clock_ns(reading)
        return self.task_clock_ns

    def store(self, writer: JobWriter) -> None:
        is_first = self._first_group is None
        if self._first_group is None:
            self._first_group = self._describe(writer)
        if len(self._bank.failed) > self._failures_told:
            self._tell_failures(writer)
        unstored, self._unstored = self._unstored, []
        waiting = [writer.waiting(series) for series in self._series]
        for tick, seconds, reading in unstored:
            counts = self._bank.split(reading)
            if self.has_hardware:
                deltas = self._take_turns(self._join_copies(counts), seconds)
                counts = {n: [d.enabled_ns, d.running_ns, *d.values] for n, d in deltas.items()}
            for number, row in counts.items():
                group, enabled = self._first_group + number, row[0]
                # An energy counter that is reset steps back.
                if (enabled and not row[1]) or min(row) < 0:
                    writer.append("readings", [Reading(group, tick, enabled, 0)])
                elif enabled or is_first:
                    waiting[number].fromlist([group, tick, *row])

    def _join_copies(self, counts: dict[int, list[int]]) -> dict[int, Delta]:
        joined: dict[int, list[int]] = {}
        for place, row in counts.items():
            number = self._opened[place]
            joined[number] = list(map(add, joined[number], row)) if number in joined else row
        return {number: Delta(row[0], row[1], row[2:]) for number, row in joined.items()}

    def _take_turns(self, deltas: dict[int, Delta], seconds: float) -> dict[int, Delta]:
        """Give each group the clock that it must be scaled to, and choose the next copies."""
        for number in deltas.keys() & self._sockets:
            group = self._plan.groups[number]
            if self._was_paused:
                wall_ns = round(seconds * 1e9) * len(group.boxes)
                deltas[number] = deltas[number]._replace(enabled_ns=wall_ns)
            for counter, count in zip(group.counters, deltas[number].scaled(), strict=True):
                valid = count * counter.scale if 0 <= count < 1 << 62 else 0.0
                self.totals[counter.name] = self.totals.get(counter.name, 0.0) + valid
        for core, clock in self._clocks(deltas).items():
            counts = {}
            deltas[core.always] = deltas[core.always]._replace(enabled_ns=clock)
            for place, number in enumerate(core.rotating):
                if (delta := deltas.pop(number, None)) and delta.running_ns:
                    # Copies that had the counters together counted the same things twice.
                    once = min(clock / delta.running_ns, 1.0)
                    values = [round(value * once) for value in delta.values]
                    deltas[number] = Delta(clock, min(delta.running_ns, clock), values)
                    counts[place] = deltas[number].scaled()
            core.rotation.advance(deltas[core.always].scaled(), counts)
        self._was_paused, self._turn = self._paused, self._turn + 1
        self._bank.switch_to(self._wanted())
        return deltas

    def _clocks(self, deltas: dict[int, Delta]) -> dict[_Core, int]:
        """How long the job ran on each core type. A group that is off gains no enabled time."""
        always = {core: deltas[core.always] for core in self._cores if core.always in deltas}
        on_cpu = max((delta.enabled_ns for delta in always.values()), default=0)
        if 0 in deltas:
            enabled_ns = sum(delta.enabled_ns for delta in always.values())
            cpu_ns = deltas[0].values[0]  # a cgroup's clock can stay enabled while it sleeps
            has_failed = enabled_ns < _PUSHED_OUT * cpu_ns
            for core in always if has_failed else ():
                self._bank.restart(self._opened.index(core.always))
            if has_failed or self._was_paused or len(always) > 1:
                on_cpu = cpu_ns
        # A thread is enabled on every core type but runs on one, so each gets only its part.
        counted = sum(delta.running_ns for delta in always.values())
        return {
            core: on_cpu * delta.running_ns // counted if counted else on_cpu // len(always)
            for core, delta in always.items()
        }

    def _describe(self, writer: JobWriter) -> int:
        plan = self._plan
        clock = {number: core.always for core in self._cores for number in core.rotating}
        rows = [
            EventRow(
                *(number, slot, counter.name, counter.unit, counter.scale, counter.mode),
                shared=group.role == "shared",
                clock_grp=clock.get(number),
            )
            for number, group in enumerate(plan.groups)
            for slot, counter in enumerate(group.counters)
        ]
        for number, (name, why) in enumerate(plan.missing.items(), len(plan.groups)):
            rows.append(EventRow(number, 0, name, state=why))
        if plan.table:
            writer.set_fact(EVENT_TABLE, plan.table)
        if plan.status.state != "working":
            text = f"{WITHOUT_COUNTERS}: {plan.status.reason} (`counterd doctor`)"
            writer.note(self.name, _NOTE_STATES[plan.status.state], text)
        for pmu, error in plan.refusals.items():
            writer.note(
                self.name, "failed", f"the events of {pmu}: the kernel refused them ({error})"
            )
        return add_events(writer, rows)

    def _tell_failures(self, writer: JobWriter) -> None:
        self._failures_told = len(self._bank.failed)
        for error in self._bank.failed.values():
            if error.errno in DENIED:
                text = "counters: other users' processes, and cgroups, need CAP_PERFMON"
                writer.note(self.name, "denied", text)
            else:
                writer.note(self.name, "failed", f"some counters: {error.strerror}")

    def close(self, writer: JobWriter) -> None:
        self._bank.close()


def open_source(job: Subject) -> Source:
    # For a process tree, the usual software counts are derived from the accounting.
    options, is_cgroup = job.options, isinstance(job, CgroupSubject)
    if isinstance(job, ProcessSubject) and Devices().cores:
        from counterd.recording.borrowing import borrow_counters

        borrow_counters(job.pid)
    plan = local_plan(
        options.events,
        shared=options.shared_events,
        usual_software=is_cgroup,
        free_counters=options.free_counters,
    )
    with job.counter_targets() as targets:
        return CounterSource(targets, on_exec=job.is_held, plan=plan)
