"""The four counts that every job gets, taken from the accounting.

As inherited events they would repeat what the kernel knows anyway, and slow every fork and
context switch of the job.
"""

from array import array

from counterd.collectors.counters.names import Event, software_counter
from counterd.recording.loop import Source, Tick
from counterd.recording.sources.counters import CounterSource
from counterd.recording.subjects import ProcessSubject, Subject
from counterd.recording.tree_accounting import TreeAccounting
from counterd.store.counters import EventRow, Reading
from counterd.store.writer import JobWriter

AFTER = ("accounting", "counters")

_TOTALS, _MIGRATIONS = 1000, 1001  # groups, numbered past any that the counters have
_NAMES = {
    _TOTALS: ("task-clock", "page-faults", "context-switches"),
    _MIGRATIONS: ("cpu-migrations",),
}
_LEAST_SEEN_SHARE = 0.5  # of the CPU time, for the living threads' migrations to stand for all
_NOTABLE_UNSEEN_SHARE = 0.1
_KEPT_FIELDS = 5


class DerivedCounts(Source):
    name = "counts"

    def __init__(self, accounting: TreeAccounting, counted: set[str]) -> None:
        """`counted` names the events that the user asked to have counted for real."""
        self._accounting, self._counted = accounting, counted
        self._is_described = False
        self._switches = 0
        # The ticks in which threads ended: number, CPU time, faults, switches, those threads' time.
        self._incomplete = array("q")

    def read(self, tick: Tick, writer: JobWriter) -> None:
        row, threads = self._accounting.latest, self._accounting.latest_threads
        if row is None or row.tick != tick.number:
            return
        cpu_ns = 1000 * ((row.user_us or 0) + (row.system_us or 0))
        if self._is_described and not cpu_ns:
            return
        if not self._is_described:
            self._describe(writer)
        faults, switches = (row.minor_faults or 0) + (row.major_faults or 0), row.switches or 0
        seen_ns = sum(thread.run_ns for thread in threads if thread.migrations is not None)
        migrations = sum(thread.migrations or 0 for thread in threads)
        running_ns = cpu_ns if seen_ns >= _LEAST_SEEN_SHARE * cpu_ns else 0
        writer.append(
            "readings",
            [
                Reading(_TOTALS, tick.number, cpu_ns, cpu_ns, cpu_ns, faults, switches),
                Reading(_MIGRATIONS, tick.number, cpu_ns, running_ns, migrations),
            ],
        )
        self._switches += switches
        unseen_ns = cpu_ns - sum(thread.run_ns for thread in threads)
        if unseen_ns > _NOTABLE_UNSEEN_SHARE * cpu_ns:
            self._incomplete.extend((tick.number, cpu_ns, faults, switches, unseen_ns))

    def close(self, writer: JobWriter) -> None:
        """Ended threads' switches are known only in total, so they are shared out by CPU time."""
        missing = sum(self._accounting.final_switches or ()) - self._switches
        ticks = list(zip(*[iter(self._incomplete)] * _KEPT_FIELDS, strict=True))
        unseen_ns = sum(each[-1] for each in ticks)
        for number, cpu_ns, faults, switches, own_ns in ticks if missing > 0 else ():
            part = missing * own_ns // unseen_ns
            missing, unseen_ns = missing - part, unseen_ns - own_ns
            values = cpu_ns, faults, switches + part
            writer.append("readings", [Reading(_TOTALS, number, cpu_ns, cpu_ns, *values)])

    def _describe(self, writer: JobWriter) -> None:
        self._is_described = True
        for group, names in _NAMES.items():
            counters = [software_counter(Event(name, name)) for name in names]
            rows = [EventRow(group, n, c.name, c.unit, c.scale) for n, c in enumerate(counters)]
            writer.append("events", [row for row in rows if row.name not in self._counted])


def open_source(job: Subject) -> Source | None:
    accounting, counters = job.recording.find(TreeAccounting), job.recording.find(CounterSource)
    if not isinstance(job, ProcessSubject) or accounting is None:
        return None
    return DerivedCounts(accounting, counters.counted_names if counters else set())
