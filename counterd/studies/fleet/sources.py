"""All that the fleet view reads: job files, saved accounting, and sacct itself."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from counterd.base.errors import CounterdError
from counterd.base.words import plural
from counterd.inputs.jobs import Progress, problem_with
from counterd.inputs.sacct.query import has_sacct, save_period
from counterd.inputs.sacct.table import Accounting, read_accounting
from counterd.studies.fleet.accounted import Rows
from counterd.studies.fleet.index import Index, no_job_in, without_collection
from counterd.studies.fleet.period import Period
from counterd.studies.fleet.records import JobRecord
from counterd.studies.runner.executor import Executor

_WHO_READS_ALL = (
    "To read all, be in the service's `staff_group`, or use `runuser -u counterd --`; under"
    " root_squash, root reads none"
)


class Sources(NamedTuple):
    records: list[JobRecord]
    rows: Rows
    notes: list[str]
    skipped: list[str]
    files: int
    files_read: int


def read_sources(
    paths: Sequence[Path],
    period: Period,
    sacct: bool | None,
    executor: Executor,
    progress: Progress,
) -> Sources:
    notes: list[str] = []
    pipes = [path for path in paths if path.is_fifo()]
    with Index(notes.append) as index:
        contents = index.read(set(paths) - set(pipes), period.since, executor, progress)
    records, skipped = contents.records, contents.skipped
    with without_collection(), tempfile.TemporaryDirectory(prefix="counterd-") as folder:
        saved = [t for path in (*contents.accounting, *pipes) if (t := _table(path, skipped))]
        asked = []
        # Only a record that lacks its state or a node gains from the accounting.
        lacking = [r for r in records if r.job and r.origin == "daemon" and _lacks(r, period)]
        if sacct or (sacct is None and lacking and not saved and has_sacct()):
            since = period.since
            if not (sacct and math.isfinite(since)):
                since = min((r.start for r in (records if sacct else lacking)), default=since)
            try:
                asked = _ask(since, period.until, Path(folder, "sacct"))
            except CounterdError as error:
                if not (records or saved):
                    raise
                notes.append(f"the accounting is not joined: {error}")
        if denied := sum("Permission denied" in problem for problem in skipped):
            lack = "some records were not read" if records else "no record was read"
            notes.append(
                f"{lack}: permission was denied for {plural(denied, 'path')}. {_WHO_READS_ALL}"
            )
        if not (records or saved or sacct or contents.has_older):
            why = skipped[0] if skipped else "name a folder of job files, or sacct's output"
            why += f". {_WHO_READS_ALL}" if denied else ""
            raise no_job_in(paths, why)
        rows = Rows(saved + asked) if sacct else Rows(saved, only_joins=asked)
    return Sources(records, rows, notes, skipped, contents.files, contents.files_read)


def _lacks(record: JobRecord, period: Period) -> bool:
    is_lacking = record.lacks_parts or record.state is None or record.cpus_used is None
    return is_lacking and record.end >= period.since and record.start < period.until


def _table(path: Path, skipped: list[str]) -> Accounting | None:
    try:
        table = read_accounting(path)
    except (CounterdError, OSError) as error:
        skipped.append(problem_with(path, error))
        return None
    if table is None:
        skipped.append(f"{path} is a pipe, through which only sacct's output can be added up")
    return table


def _ask(since: float, until: float, path: Path) -> list[Accounting]:
    if not has_sacct():
        raise CounterdError("there is no sacct here; name a folder of job files, or its output")
    if not math.isfinite(since):
        raise CounterdError("sacct needs a period; add --since, such as --since 7d")
    save_period(since, until if math.isfinite(until) else None, None, path)
    if table := read_accounting(path):
        table.path = Path(path.name)
    return [table] if table else []
