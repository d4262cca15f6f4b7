"""Verdicts and stored series of many jobs as the rows of one table."""

import marshal
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter

from counterd.base.errors import CounterdError
from counterd.report.judging import saved_verdict
from counterd.store.layout import data_columns, job_tables, views
from counterd.store.reader import Job
from counterd.store.writer import storable
from counterd.verdict.counters import Counters
from counterd.verdict.machine import processor_name
from counterd.verdict.parts import Line

_BATCH_ROWS = 4096
_MOST_BYTES_IN_MEMORY = 16 << 20
_FROM_VERDICT = ("label", "confidence", "basis", "elapsed_s", "cpu_seconds", "cpus_used")
_FROM_INFO = ("cpus", "peak_memory", "exit_code", "finished", "started_at", "host", "user")

Rows = tuple[Sequence[str], Iterable[Sequence[object]]]  # the columns' names, and the rows


class Table:
    """Rows wait in a temporary file, for the columns and their types are known only at the end."""

    def __init__(self, name: str) -> None:
        self.name, self.length = name, 0
        self._types: dict[str, set[type]] = {}
        self._spool = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._sizes: list[int] = []

    @property
    def columns(self) -> dict[str, type]:
        """Each column's type is the widest among its values; that of an empty one is float."""
        return {
            name: next((kind for kind in (str, float, int, bool) if kind in found), float)
            for name, found in self._types.items()
        }

    def extend(self, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        types, rest = [self._types.setdefault(name, set()) for name in names], iter(rows)
        while batch := list(islice(rest, _BATCH_ROWS)):
            columns = list(zip(*batch, strict=True))
            for found, column in zip(types, columns, strict=True):
                found.update(map(type, column))
            self._sizes.append(self._spool.write(marshal.dumps((tuple(names), columns))))
            self.length += len(batch)

    def rows(self) -> Iterator[Sequence[object]]:
        """Can be read once."""
        with self._spool as spool:
            spool.seek(0)
            for size in self._sizes:
                names, columns = marshal.loads(spool.read(size))
                own, missing = dict(zip(names, columns, strict=True)), [None] * len(columns[0])
                yield from zip(*(own.get(name, missing) for name in self._types), strict=True)


def table_of_jobs(jobs: Iterable[Job], name: str) -> Table:
    """Every table starts with `job`, the job's name, and `run`, which numbers the jobs from 1."""
    known = [*_DERIVED, *sorted(["jobs", *job_tables(), *views()])]
    if name not in known:
        raise CounterdError(f"a job file has no table {name!r}; choose from: {', '.join(known)}")
    table = Table(name)
    for run, job in enumerate(jobs, 1):
        names, rows = _DERIVED[name](job) if name in _DERIVED else _stored(job, name)
        table.extend(["job", "run", *names], map((job.info.name, run).__add__, map(tuple, rows)))
    return table


def _summary(job: Job) -> Rows:
    verdict = saved_verdict(job)
    row: dict[str, object] = {
        **{key: getattr(verdict, key) for key in _FROM_VERDICT},
        **{f"time_{key}": share for key, share in verdict.time._asdict().items()},
        "interference": verdict.interference["cause"],
        "slowdown": verdict.interference["slowdown"],
        **{key: getattr(job.info, key) for key in _FROM_INFO},
        "processor": processor_name(job),
        "command": job.info.command,
        "path": storable(str(job.path)),
    }
    taken = {"job", "run", *row}
    # A table may bring a metric of its own, which then stands among the counts as well.
    for key, value in chain(verdict.counts.items(), verdict.metrics.items()):
        row[f"event {key}" if key in taken else key] = value
    return list(row), [list(row.values())]


def _counts(job: Job) -> Rows:
    counters = Counters(job)
    units = counters.units
    rows = [(event, value, units[event]) for event, value in counters.counts.items()]
    return ("event", "value", "unit"), rows


def _metrics(job: Job) -> Rows:
    names = ("value", "low", "high", "coverage", "shared")
    metrics = saved_verdict(job).metric_intervals
    return ("metric", *names), [(name, *attrgetter(*names)(own)) for name, own in metrics.items()]


def _phases(job: Job) -> Rows:
    names = ("start_s", "end_s", "label", "confidence")
    return names, map(attrgetter(*names), saved_verdict(job).phases)


def _hotspots(job: Job) -> Rows:
    names = ("function", "library", "share")
    return names, map(attrgetter(*names), saved_verdict(job).hotspots)


def _lines(job: Job) -> Rows:
    return Line._fields, saved_verdict(job).lines


def _stored(job: Job, name: str) -> Rows:
    if name == "jobs":
        stored = job.info._asdict() | {"finished": int(job.info.finished)}
        names = [column for column in data_columns(name) if column != "id"]
        return names, [[stored[column] for column in names]]
    return data_columns(name), job.table(name)


_DERIVED: dict[str, Callable[[Job], Rows]] = {
    "summary": _summary,
    "counts": _counts,
    "metrics": _metrics,
    "phases": _phases,
    "hotspots": _hotspots,
    "lines": _lines,
}
