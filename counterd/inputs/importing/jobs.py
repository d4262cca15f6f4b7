"""Writes a reader's results as jobs."""

import hashlib
import os
from collections import Counter
from pathlib import Path

from counterd.collectors.formats.result import FormatError, Result, Series
from counterd.store import facts
from counterd.store.bulk import insert_series
from counterd.store.counters import EventRow, Reading
from counterd.store.rows import GROUP_WIDTH, EventState, JobInfo, TickEnd
from counterd.store.writer import JobWriter, Store

MAX_JOBS = 100_000
MAX_SECONDS = 1e9  # 30 years; and microseconds stay within SQLite's integers
_IDENTIFYING_FIELDS = JobInfo._fields[: JobInfo._fields.index("uuid") + 1]  # those of format 1


class ImportedJobs:
    """The jobs of one file."""

    def __init__(self, path: Path, store: Store) -> None:
        self.path, self.store = path, store
        self.writers: list[JobWriter] = []
        self._groups: dict[JobWriter, str] = {}
        self._place = path.resolve()
        self.keeps_names = False  # where something else tells its jobs apart

    def new(self, info: JobInfo, kind: str, content: bytes = b"") -> JobWriter:
        """Its identity comes from the file and what it holds, so importing twice adds nothing."""
        if len(self.writers) == MAX_JOBS:
            raise FormatError(f"it holds more than {MAX_JOBS:,} jobs; split it")
        identity = os.fsencode(self._place) + _described(len(self.writers), info) + content
        uuid = hashlib.sha256(identity).hexdigest()[:32]
        writer = self.store.add_job(info._replace(uuid=uuid, finished=True))
        writer.set_fact(facts.SOURCE, facts.ImportedFrom(str(self._place), kind))
        self.writers.append(writer)
        return writer

    def add(self, result: Result, kind: str) -> None:
        elapsed_s = _elapsed_s(result)
        if not max([elapsed_s or 0, *result.ends_s[-1:]]) < MAX_SECONDS:
            raise FormatError("it gives a run time of over 30 years; give times in seconds")
        program = result.command and Path(result.command.split(" ")[0]).name
        info = JobInfo(
            result.name or program or self.path.name,
            origin=kind.partition("-")[0],
            command=result.command,
            started_at=result.started_at,
            elapsed_s=elapsed_s,
            cpus=result.cpus,
            exit_code=result.exit_code,
        )
        content = hashlib.sha256()
        for series in result.series:
            content.update(series.values)
        writer = self.new(info, kind, content.digest())
        if result.group:
            self._groups[writer] = result.group
        _write_facts(writer, result)
        _write_counts(writer, result)

    def finish(self) -> None:
        """Tell apart the jobs that have one name: by event group, then by number."""
        if len(set(self._groups.values())) > 1:
            for writer, group in self._groups.items():
                writer.update(name=f"{writer.info.name} {group}")
        totals = Counter(writer.info.name for writer in self.writers)
        seen: Counter[str] = Counter()
        for writer in self.writers:
            name = writer.info.name
            seen[name] += 1
            if totals[name] > 1 and not self.keeps_names:
                writer.update(name=f"{name} #{seen[name]}")
        self.store.commit()


def _described(number: int, info: JobInfo) -> bytes:
    """The same text in every version, or a file imported before an upgrade would be added again."""
    fields = ", ".join(f"{name}={getattr(info, name)!a}" for name in _IDENTIFYING_FIELDS)
    return f"({number}, JobInfo({fields}))".encode()


def _elapsed_s(result: Result) -> float | None:
    if result.elapsed_s is not None:
        return result.elapsed_s
    if result.ends_s:
        return result.ends_s[-1]
    for series in result.series:
        if series.name.startswith("duration_time") and series.values[0] > 0:
            return series.values[0] / 1e9
    return None


def _write_facts(writer: JobWriter, result: Result) -> None:
    if result.processor:
        writer.set_fact(facts.PROCESSOR, result.processor)
    # With --summary, perf prints both as zero.
    user_s, system_s = result.user_s, result.system_s
    if user_s is not None and system_s is not None and (user_s or system_s):
        writer.set_fact(facts.TIMES, facts.CpuTimes(user_s, system_s))
    if result.runs > 1:
        writer.set_fact(facts.RUNS, result.runs)
    if result.elapsed_error_s is not None:
        writer.set_fact(facts.ELAPSED_ERROR_S, result.elapsed_error_s)
    if result.shared:
        writer.set_fact(facts.SCOPE, "system")
    for remark in result.remarks:
        writer.note("import", "remark", remark)


def _write_counts(writer: JobWriter, result: Result) -> None:
    states = [(series, _state(series)) for series in result.series]
    states.sort(key=lambda pair: pair[1] != "counted")  # so that the others take no room
    writer.append(
        "events",
        [
            EventRow(
                *divmod(index, GROUP_WIDTH),
                series.name,
                series.unit,
                shared=result.shared,
                state=state,
                coverage=series.coverage if state == "counted" else None,
            )
            for index, (series, state) in enumerate(states)
        ],
    )
    counted = [series.values for series, state in states if state == "counted"]
    groups = [counted[i : i + GROUP_WIDTH] for i in range(0, len(counted), GROUP_WIDTH)]
    # SQLite stores NaN as NULL.
    if not result.ends_s:
        writer.append("ticks", [TickEnd(0, round((writer.info.elapsed_s or 0) * 1e6))])
        rows = [Reading(i, 0, None, None, *(v[0] for v in group)) for i, group in enumerate(groups)]
        writer.append("readings", rows)
        return
    ticks = range(len(result.ends_s))
    ends_us = [round(end * 1e6) for end in result.ends_s]
    insert_series(writer, "ticks", {"tick": ticks, "end_us": ends_us})
    for number, group in enumerate(groups):
        slots = {f"v{slot}": values for slot, values in enumerate(group)}
        insert_series(writer, "readings", {"tick": ticks, **slots}, grp=number)


def _state(series: Series) -> EventState:
    if series.counted:
        return "counted"
    return "not-counted" if series.supported else "unsupported"
