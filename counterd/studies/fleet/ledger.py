"""The jobs of a period as columns, so that a million add up quickly. NaN is not known."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.base.daemon.rules import Resource
from counterd.classifiers.findings.detect import SHORTEST_S
from counterd.classifiers.findings.kinds import unused_cpus, unused_gpu, unused_memory
from counterd.store.allocation import FINAL_STATES
from counterd.studies.fleet.accounted import Rows
from counterd.studies.fleet.period import Period
from counterd.studies.fleet.records import GIB, JobRecord, application_named
from counterd.verdict.requests import CPU_MARGIN, SHORTEST_SAMPLED_S, SPARE_CPU

Amounts = NDArray[np.float64]
Flags = NDArray[np.bool_]
Places = NDArray[np.intp]

HOUR_S = 3600
UNUSED: dict[Resource, str] = {
    "cpus": "unused-cpus",
    "memory": "unused-memory",
    "gpus": "unused-gpu",
}
_TEXTS = {
    "user": "users",
    "account": "accounts",
    "partition": "partitions",
    "cluster": "clusters",
    "state": "states",
    "application": "names",
}
_NUMBERS = (
    *("start", "held_s", "cores", "cpus_used", "gib", "gib_used", "gpus", "gpus_used"),
    *("lost_s", "lost_core_s", "is_judged", "finished", "is_dated"),
)


class Coded(NamedTuple):
    """A column of text."""

    codes: Places
    names: list[str | None]

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> "Coded":
        numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        return cls(np.fromiter(map(numbers.__getitem__, texts), np.intp, len(texts)), [*numbers])

    def renamed(self, rename: Callable[[str], str]) -> "Coded":
        new = Coded.of([rename(name or "") or None for name in self.names])
        return Coded(new.codes[self.codes], new.names)

    def then(self, other: "Coded") -> "Coded":
        both = Coded.of(self.names + other.names)
        codes = np.concatenate([self.codes, other.codes + len(self.names)])
        return Coded(both.codes[codes], both.names)

    def among(self, names: Collection[str | None]) -> Flags:
        return np.array([name in names for name in self.names], bool)[self.codes]

    def sums(self, amounts: Amounts | Flags) -> Amounts:
        """For each name."""
        known = np.where(np.isnan(amounts), 0.0, amounts)  # faster than `nan_to_num`
        return np.bincount(self.codes, known, len(self.names)).astype(float)


class Hours(NamedTuple):
    """Of one resource, within the period."""

    held: Amounts
    unused: Amounts


class Savings(NamedTuple):
    """Of one finding: the jobs that have it, and the most hours that it could save in each."""

    resource: Resource
    jobs: Places
    hours: Amounts


class Ledger:
    """A row for each job. One that crosses an end of the period counts in proportion."""

    def __init__(
        self,
        records: Sequence[JobRecord],
        rows: Rows,
        period: Period,
        wanted: Mapping[str, Collection[str]],
    ) -> None:
        """`wanted` has, for some columns of text, the values to keep."""
        self._records, self._rows = records, rows
        texts, numbers = _texts(records, rows), _numbers(records, rows)
        keeps = np.concatenate([np.ones(len(records), bool), rows.are_left()])
        keeps &= period.holds(numbers["start"], numbers["start"] + numbers["held_s"])
        for name, values in wanted.items():
            keeps &= texts[name].among(values)
        wasteful = _wasteful(numbers, texts["state"], records, rows)
        self.places = places = keeps.nonzero()[0]  # among the records, and then the rows
        self.texts = {name: Coded(each.codes[places], each.names) for name, each in texts.items()}
        self.numbers = numbers = {name: numbers.pop(name)[places] for name in _NUMBERS}
        self.starts, self.ends = numbers["start"], numbers["start"] + numbers["held_s"]
        seconds, cores = period.seconds_of(self.starts, self.ends), numbers["cores"]

        def hours(held: Amounts, used: Amounts) -> Hours:
            return Hours(held * seconds / HOUR_S, (held - used).clip(0) * seconds / HOUR_S)

        was_killed = self.texts["state"].among(["OUT_OF_MEMORY"])  # before Slurm's next look
        # A job without cores of its own counts with those that it kept busy.
        self.cores = np.where(np.isnan(cores), numbers["cpus_used"], cores)
        self.hours: dict[Resource, Hours] = {
            "cpus": hours(cores, numbers["cpus_used"])._replace(held=self.cores * seconds / HOUR_S),
            "memory": hours(
                numbers["gib"], np.where(was_killed, numbers["gib"], numbers["gib_used"])
            ),
            "gpus": hours(numbers["gpus"], np.where(numbers["gpus"], numbers["gpus_used"], np.nan)),
        }
        inside = np.where(numbers["is_judged"], seconds / numbers["held_s"].clip(1e-9), np.nan)
        self.lost_hours = inside * numbers["lost_s"] / HOUR_S
        self.lost_core_hours = inside * numbers["lost_core_s"] / HOUR_S
        self.savings = self._savings({name: flags[places] for name, flags in wasteful.items()})

    def __len__(self) -> int:
        return len(self.places)

    def record(self, row: int) -> JobRecord:
        place = int(self.places[row]) - len(self._records)
        return self._records[place] if place < 0 else self._rows.record(place)

    def recorded(self) -> list[JobRecord]:
        """The first rows, which are not of the accounting alone."""
        return [self._records[at] for at in self.places[self.places < len(self._records)].tolist()]

    def ids(self) -> list[str | None]:
        every = [*(record.job for record in self._records), *self._rows.ids]
        return list(map(every.__getitem__, self.places.tolist()))

    def _savings(self, wasteful: Mapping[Resource, Flags]) -> dict[str, Savings]:
        shares: dict[str, dict[int, float]] = {name: {} for name in UNUSED.values()}
        for row, record in enumerate(self.recorded()):
            for name, share in record.savings:
                shares.setdefault(name, {})[row] = share
        shares.pop("growth", None)  # its fix saves no time, and the request has the memory
        found = {}
        for resource, name in UNUSED.items():
            wasteful[resource][list(shares.pop(name))] = True
            jobs = wasteful[resource].nonzero()[0]
            found[name] = Savings(resource, jobs, np.nan_to_num(self.hours[resource].unused[jobs]))
        for name, by_row in shares.items():
            jobs = np.array(list(by_row), np.intp)
            held = np.nan_to_num(self.hours["cpus"].held[jobs])
            found[name] = Savings("cpus", jobs, held * list(by_row.values()))
        return {name: savings for name, savings in found.items() if savings.hours.sum() > 0}


def _columns(records: Sequence[JobRecord], names: Collection[str]) -> dict[str, list[Any]]:
    """In one pass, since each fetches all the records from main memory again."""
    values = list(
        chain.from_iterable(map(itemgetter(*map(JobRecord._fields.index, names)), records))
    )
    return {name: values[at :: len(names)] for at, name in enumerate(names)}


def _texts(records: Sequence[JobRecord], rows: Rows) -> dict[str, Coded]:
    theirs = {
        name: Coded.of(rows.texts(column)).renamed(application_named if column == "names" else str)
        for name, column in _TEXTS.items()
    }
    theirs["label"] = Coded(np.zeros(len(rows), np.intp), ["unknown"])
    theirs["cause"] = theirs["label"]._replace(names=[None])
    own = _columns(records, theirs)
    return {name: Coded.of(own[name]).then(coded) for name, coded in theirs.items()}


def _numbers(records: Sequence[JobRecord], rows: Rows) -> dict[str, Amounts]:
    elapsed_s, starts = rows.numbers("elapsed_s"), rows.numbers("starts")
    per_second, nothing = 1 / np.where(elapsed_s > 0, elapsed_s, np.nan), np.zeros(len(rows))
    has_ended = Coded.of(rows.texts("states")).among(("", *FINAL_STATES))
    theirs = {
        "start": np.where(np.isnan(starts), rows.written_at() - np.nan_to_num(elapsed_s), starts),
        "held_s": np.nan_to_num(elapsed_s),
        "cores": rows.numbers("cpus"),
        "cpus_used": rows.numbers("cpu_seconds") * per_second,
        "gib": rows.numbers("memory") / GIB,
        "gib_used": rows.numbers("peaks") / GIB,
        "gpus": rows.numbers("gpus"),
        "gpus_used": rows.numbers("gpu_seconds") * per_second,
        **dict.fromkeys(("lost_s", "lost_core_s", "is_judged"), nothing),
        "finished": has_ended,
        "is_dated": ~np.isnan(starts),
    }
    own = _columns(records, _NUMBERS)
    return {name: np.concatenate([np.array(own[name], float), theirs[name]]) for name in _NUMBERS}


def _wasteful(
    numbers: Mapping[str, Amounts], states: Coded, records: Sequence[JobRecord], rows: Rows
) -> dict[Resource, Flags]:
    """What `unused_in` would find in the accounting's rows, for all of them at once."""
    cores, held_s = numbers["cores"], numbers["held_s"]
    is_row = np.arange(len(cores)) >= len(records)
    is_over = (numbers["finished"] > 0) & (held_s >= SHORTEST_S)
    # So too for a daemon's job that has its whole node, and of which no scheduler has told.
    has_no_request = np.fromiter(
        chain(map(_is_unweighed, records), [True] * len(rows)), bool, len(cores)
    )
    needed = np.ceil(CPU_MARGIN * numbers["cpus_used"] - SPARE_CPU).clip(1)
    on_node, nodes, touched = (
        np.concatenate([np.full(len(records), np.nan), rows.numbers(column)])
        for column in ("node_peaks", "nodes", "step_nodes")
    )
    has_completed = states.among((None, "COMPLETED"))
    has_idle_nodes = (
        (touched > 0) & (touched < nodes) & states.among((None, "COMPLETED", "TIMEOUT"))
    )
    has_idle_cpus = (needed <= unused_cpus.WASTEFUL * cores) | (has_idle_nodes & (needed > 0))
    reserved = numbers["gib"] * GIB / np.where(nodes > 0, nodes, 1)
    has_spare = (on_node <= unused_memory.WASTEFUL * reserved) & (held_s >= SHORTEST_SAMPLED_S)
    idle_gpus = numbers["gpus"] - numbers["gpus_used"]
    return {
        "cpus": has_no_request & is_over & has_idle_cpus & ~states.among(("OUT_OF_MEMORY",)),
        "memory": has_completed & has_spare & (reserved - on_node >= unused_memory.LEAST_BYTES),
        "gpus": is_row
        & is_over
        & (idle_gpus > 0)
        & (idle_gpus >= unused_gpu.MOSTLY_IDLE * numbers["gpus"]),
    }


def _is_unweighed(job: JobRecord) -> bool:
    if job.state or job.gib or job.origin != "daemon":
        return False
    return not any(name in unused_cpus.UNLESS for name, _ in job.savings)
