"""What each job does when it runs alone, from job files or from a table."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd

from counterd.base.errors import CounterdError
from counterd.classifiers.core.labels import sharing_of
from counterd.classifiers.interference.factors import Floats
from counterd.classifiers.interference.forecast import Profiles
from counterd.collectors.formats.headers import column_key
from counterd.inputs.tables.columns import numbers, numbers_among
from counterd.inputs.tables.files import read_table
from counterd.store.format import is_sqlite
from counterd.studies.interference.pairs import Table, first_column, names_in

NAME_COLUMNS = ("job", "name", "job_name", "application", "app", "workload", "benchmark", "program")

_TRAFFIC = [re.compile(words) for words in (r"bandwidth|^(mem|dram)?bw|dram", r"(llc|l3)m")]
_HEAVY_BYTES_PER_S = 2e10
_SURELY_BYTES_PER_S = 1e6  # a larger figure is in no other unit
_WAITING = ("mpi_time", "mpi_share", "mpi", "communication")
# How large a job is says little of what each of its cores does.
_SIZE = re.compile(r"^n?(id|procs|processes|ranks|threads|cpus|cores|nodes)$|time|elapsed|seconds")


@dataclass
class Solo:
    """NaN is not known."""

    name: str
    label: str | None = None
    sensitivity: float = math.nan
    pressure: float = math.nan
    features: dict[str, float] = field(default_factory=dict)
    aliases: tuple[str, ...] = ()  # what else a table of pairs may call it

    def __post_init__(self) -> None:
        if math.isnan(self.sensitivity) and (sharing := sharing_of(self.label)):
            self.sensitivity, self.pressure = sharing.sensitivity, sharing.pressure


def read_solos(sources: Iterable[Table]) -> list[Solo]:
    solos, recordings = [], []
    for source in sources:
        if isinstance(source, pd.DataFrame):
            solos += _from_table(source)
        elif (table := _solo_table(Path(source))) is not None:
            solos += _from_table(table)
        else:
            recordings.append(Path(source))
    by_name = defaultdict(list)
    try:
        solos += _from_jobs(recordings) if recordings else []
    except CounterdError as error:
        if not any(path.suffix.lower() in (".csv", ".tsv") for path in recordings):
            raise
        hint = "A table of solo profiles needs a column named job, and a row for each job"
        raise CounterdError(f"{error}. {hint}") from error
    for solo in solos:
        by_name[solo.name].append(solo)
    return [_average(runs) for runs in by_name.values()]


def profiles(solos: Sequence[Solo]) -> Profiles:
    features = pd.DataFrame([solo.features for solo in solos], index=range(len(solos)))
    sensitivity, pressure = np.array([(solo.sensitivity, solo.pressure) for solo in solos]).T
    return Profiles(sensitivity, pressure, features.to_numpy(float))


def _solo_table(path: Path) -> pd.DataFrame | None:
    """None for what may be a recording: a job file, a folder, or another tool's output."""
    if path.is_dir() or is_sqlite(path):
        return None
    try:
        table = read_table(path)
    except CounterdError:
        return None
    if first_column(table, ["victim"]):
        raise CounterdError(f"{path} holds measured pairs; put --pairs before it")
    is_counts = first_column(table, ["event", "metric", "metric_name"])
    return table if first_column(table, NAME_COLUMNS) and not is_counts else None


def _from_table(table: pd.DataFrame) -> list[Solo]:
    name_column = first_column(table, NAME_COLUMNS) or "job"
    names = names_in(table, name_column)
    columns = {
        column_key(name): numbers(table, name, missing=True)
        for name in table.columns
        # One stray word in a column of numbers is an error, not a reason to drop the column.
        if name != name_column and np.isfinite(numbers_among(table, name)[0]).any()
    }
    features = {
        key: values
        for key, values in columns.items()
        if not _SIZE.search(key) or np.nanmax(values) < 1  # a share of time is no size
    }
    guess = np.full(len(names), np.nan)
    if traffic := [key for words in _TRAFFIC for key in features if words.search(key)]:
        # Memory and the network are both shared: a job is at risk if it leans on either.
        free = 1 - _relative(features[traffic[0]])
        waiting = next((features[k] for k in map(column_key, _WAITING) if k in features), 0.0)
        guess = 1 - free * (1 - np.nan_to_num(waiting) / (100 if np.nanmax(waiting) > 1 else 1))
    label_column = first_column(table, ["label"])
    labels = table[label_column].tolist() if label_column else [None] * len(names)
    return [
        Solo(
            name,
            str(labels[row]).lower() if isinstance(labels[row], str) else None,
            guess[row],
            guess[row],
            {key: values[row] for key, values in features.items()},
        )
        for row, name in enumerate(names)
    ]


def _relative(traffic: Floats) -> Floats:
    """Against the heaviest job. Figures in bytes a second also tell when all of them are light."""
    most = float(np.nanmax(traffic)) or 1.0
    return np.clip(
        traffic / (max(most, _HEAVY_BYTES_PER_S) if most > _SURELY_BYTES_PER_S else most), 0, 1
    )


def _from_jobs(paths: list[Path]) -> list[Solo]:
    from counterd.inputs.jobs import open_jobs
    from counterd.report.judging import saved_verdict

    runs = [
        (job.info, job.path, (verdict := saved_verdict(job)).label, verdict.metrics)
        for job in open_jobs(paths)
        if job.info.origin != "timing"  # An experiment's file also holds runs that were only timed.
    ]
    commands = Counter(name for name, _ in {(info.name, info.command) for info, *_ in runs})
    in_file = Counter(path for path, _ in {(path, info.command) for info, path, *_ in runs})
    stems = Counter(path.stem for path in in_file)
    solos = []
    for info, path, label, metrics in runs:
        name, has_own_file = info.name, in_file[path] == 1
        aliases = (path.stem, path.name, os.fspath(path)) if has_own_file else ()
        if commands[name] > 1 and has_own_file:  # two programs that are both called python, say
            name = path.stem if stems[path.stem] == 1 else os.fspath(path)
        elif commands[name] > 1:
            name = info.command or name
        features = {column_key(key): value for key, value in metrics.items() if value is not None}
        solos.append(Solo(name, label, features=features, aliases=aliases))
    return solos


def _average(runs: list[Solo]) -> Solo:
    def mean(values: Iterable[float]) -> float:
        return fmean([value for value in values if not math.isnan(value)] or [math.nan])

    keys = dict.fromkeys(key for run in runs for key in run.features)
    return Solo(
        runs[0].name,
        Counter(run.label for run in runs).most_common(1)[0][0],
        mean(run.sensitivity for run in runs),
        mean(run.pressure for run in runs),
        {key: mean(run.features.get(key, math.nan) for run in runs) for key in keys},
        tuple(alias for run in runs for alias in run.aliases),
    )
