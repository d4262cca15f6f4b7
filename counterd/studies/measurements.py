"""The inputs of `model` and `pwcet` as one table: users' tables, other tools' times, job files."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from counterd.base.errors import CounterdError
from counterd.base.file_kinds import HEAD_BYTES
from counterd.base.words import plural
from counterd.collectors.formats import stacks
from counterd.collectors.formats.headers import column_key
from counterd.collectors.formats.result import FormatError
from counterd.collectors.gpu import nvprof_output
from counterd.inputs.importing.stacks import PERF_DATA
from counterd.inputs.jobs import distinct_paths, open_jobs
from counterd.inputs.tables.files import read_table, read_text
from counterd.store.experiments import SOLUTION_TIMES_S
from counterd.store.format import is_sqlite
from counterd.store.queries.launch_series import launch_series, launch_times
from counterd.store.reader import Job
from counterd.studies.benchmark_tables import (
    CUT_SHORT,
    benchmark_table,
    numbers_in_command,
    scalars,
)
from counterd.studies.runner.journal import has_failed, of_latest_builds, results_of

LAUNCH_TIME = "launch_s"
DISTURBED = "noisy"  # the column that marks such runs
_LAUNCH_SETTINGS = ["kernel", "block_shape", "grid_shape", "shared_bytes", "carveout_percent"]


def read_measurements(
    *paths: str | os.PathLike[str], launches: bool | None = False, cut_short: bool = False
) -> pd.DataFrame:
    """One row a measurement, in the order of measuring. Several files get a column `file`.

    With `launches`, a job file gives a row for each GPU launch rather than for each job; with
    None it gives a dwarf's repeats, or else launches if it has any.

    With `cut_short`, jobs that failed or were killed have rows too, marked in the column of that
    name. Their times are lower limits.

    Where the source knows them, `attrs["time"]` names the column of times and `attrs["settings"]`
    the columns that tell configurations apart. `attrs["notes"]` counts the runs that have no row.
    """
    if not paths:
        raise CounterdError("name a table, a job file or a benchmarking tool's output")
    paths = tuple(distinct_paths(paths))
    tables = [_read(Path(path), launches, cut_short) for path in paths]
    if len(tables) == 1:
        return tables[0]
    spelt = {column_key(name): name for table in tables[::-1] for name in table.columns}
    named = [
        table.rename(columns=lambda name: spelt[column_key(name)]).assign(file=os.fspath(path))
        for path, table in zip(paths, tables, strict=True)
    ]
    joined = pd.concat(named)
    joined.index = pd.Index(
        [f"{line} of {file}" for line, file in zip(joined.index, joined["file"], strict=True)],
        name=tables[0].index.name,
    )
    settings = [name for table in tables for name in table.attrs.get("settings", ())]
    joined.attrs = {"time": tables[0].attrs.get("time"), "settings": list(dict.fromkeys(settings))}
    joined.attrs["in_seconds"] = all(table.attrs.get("in_seconds") for table in tables)
    joined.attrs["spellings"] = tables[0].attrs.get("spellings", {})
    joined.attrs["notes"] = [note for table in tables for note in table.attrs.get("notes", ())]
    return joined


def marked(table: pd.DataFrame, column: str) -> NDArray[np.bool_]:
    """The rows that are marked `CUT_SHORT` or `DISTURBED`."""
    return table[column].eq(True).to_numpy() if column in table else np.zeros(len(table), bool)


def without_disturbed(table: pd.DataFrame) -> pd.DataFrame:
    """Less the runs that a neighbour slowed, where the same settings also have a quiet one."""
    noisy = marked(table, DISTURBED)
    if not noisy.any() or not table.attrs.get("settings"):
        return table
    keys = [table[name].astype(str).to_numpy() for name in table.attrs["settings"]]
    quiet = pd.Series(~noisy & ~marked(table, CUT_SHORT))
    dropped = noisy & quiet.groupby(keys).transform("any").to_numpy()
    note = (
        f"A neighbour slowed {plural(int(noisy.sum()), 'run')}: {dropped.sum():,} left out, and "
        f"{(noisy & ~dropped).sum():,} kept for want of a quiet run with the same settings."
    )
    kept = table[~dropped]
    kept.attrs = {**table.attrs, "notes": [*table.attrs.get("notes", ()), note]}
    return kept


def _read(path: Path, launches: bool | None, cut_short: bool) -> pd.DataFrame:
    if path.is_dir() or path.suffix == ".db" or is_sqlite(path):
        table = _jobs(open_jobs([path]), launches, cut_short)
    elif _holds_stacks(path):
        raise CounterdError(f"{path} holds sampled stacks, not times; `counterd classify` reads it")
    elif (timed := _timed(text := read_text(path), path, cut_short)) is not None:
        table = timed
    elif nvprof_output.recognises(text[:HEAD_BYTES]):
        table = _jobs(open_jobs([path]), launches is not False, cut_short)
    else:
        return read_table(path, text=text)
    if table.empty:
        what = "GPU launches; record with `run --gpu trace`" if launches else "successful runs"
        raise CounterdError(f"{path} holds no {what}")
    table.attrs["source"] = os.fspath(path)
    return table


def _holds_stacks(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    return head.startswith(PERF_DATA) or bool(stacks.detect(head.decode(errors="replace")))


def _timed(text: str, path: Path, cut_short: bool) -> pd.DataFrame | None:
    try:
        table = benchmark_table(text, cut_short=cut_short)
    except FormatError as error:
        raise CounterdError(f"{path}: {error}") from error
    if table is None and text.lstrip()[:1] == "{":
        raise CounterdError(
            f"{path} is not the JSON of pyperf, hyperfine or Google Benchmark; "
            "give that, a table or a job file"
        )
    return table


class _Described(NamedTuple):
    job: Job
    settings: dict[str, Any]
    values: dict[str, Any]


def _jobs(jobs: Iterable[Job], launches: bool | None, cut_short: bool) -> pd.DataFrame:
    """The jobs' settings, and their times or launches."""
    current, replaced = of_latest_builds(jobs, lambda job: job)
    current.sort(key=lambda job: job.info.started_at or 0)
    described = [one for job in current if (one := _describe(job))]
    ended = [one for one in described if not one.values.get(CUT_SHORT)]
    table, shown = _parts_of_runs(ended, launches), ended
    if table is None:
        shown = described if cut_short else ended
        table = _whole_runs(shown)
    table.attrs["notes"] = []
    if replaced:
        table.attrs["notes"].append(
            f"Left out: {plural(replaced, 'run')} from before the program or an input changed."
        )
    if failed := len(current) - len(shown):
        table.attrs["notes"].append(
            f"Left out: {plural(failed, 'run')} that failed, gave a wrong result or did not finish."
        )
    return table


def _whole_runs(described: Sequence[_Described]) -> pd.DataFrame:
    table = pd.DataFrame([{**one.values, **one.settings} for one in described])
    time = next((name for name in ("response", "seconds") if name in table), "elapsed_s")
    cut = marked(table, CUT_SHORT)
    if time == "response" and table[time][~cut].eq(table["elapsed_s"][~cut]).all():
        table[time] = table["elapsed_s"]  # which a run that was cut short has too
    settings = list({name: 0 for one in described for name in one.settings})
    table.attrs = {"time": time, "settings": settings}
    return table


def _parts_of_runs(described: Sequence[_Described], launches: bool | None) -> pd.DataFrame | None:
    """A row for each GPU launch, or for each repeat of a dwarf, if those are wanted."""
    settings = list({name: 0 for _, own, _ in described for name in own})
    if launches is None and any(job.has(SOLUTION_TIMES_S) for job, _, _ in described):
        rows = [
            own | {"solution_s": t}
            for job, own, _ in described
            for t in job.fact(SOLUTION_TIMES_S) or ()
        ]
        table = pd.DataFrame(rows)
        table.attrs = {"time": "solution_s", "settings": [key for key in settings if key in table]}
        return table
    wanted = [] if launches is False else described
    tables = [table for job, own, _ in wanted for table in _launches(job, own)]
    if tables or launches:
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
        settings = [key for key in dict.fromkeys([*settings, *_LAUNCH_SETTINGS]) if key in table]
        table.attrs = {"time": LAUNCH_TIME, "settings": settings}
        return table
    return None


def _launches(job: Job, own: dict[str, Any]) -> Iterator[pd.DataFrame]:
    for series in launch_series(job):
        row = own | {
            "kernel": series.name,
            "shared_bytes": series.shared_bytes,
            "carveout_percent": series.carveout_percent,
        }
        for name, shape in (("block", series.block), ("grid", series.grid)):
            sizes = [size for size in shape if size]
            row[name] = math.prod(sizes) if sizes else None
            row[f"{name}_shape"] = "x".join(map(str, sizes)) or None
        yield pd.DataFrame(row | {LAUNCH_TIME: np.asarray(launch_times(job, series))})


def _describe(job: Job) -> _Described | None:
    """None for a run whose result was wrong, since its time then means nothing."""
    from counterd.report.judging import saved_verdict  # slow to import, and a table needs none

    info = job.info
    measured: dict[str, Any] = {
        "elapsed_s": info.elapsed_s,
        "cpus": info.cpus,
        "peak_memory": info.peak_memory,
    }
    if has_failed(info):
        measured[CUT_SHORT] = True
    elif info.origin != "timing" and saved_verdict(job).interference["detected"]:
        measured[DISTURBED] = True
    for result in results_of([job]):
        if result.values.get("verified") is False:
            return None
        measured |= scalars(result.values) if result.ok else {CUT_SHORT: True}
        return _Described(job, {"name": info.name, **scalars(result.run.params)}, measured)
    measured = numbers_in_command(info.command or "", info.name) | measured
    return _Described(job, {"name": info.name, "command": info.command or ""}, measured)
