"""A plain table of counts: long (job, event, value), or wide with events across or down."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from counterd.base.errors import CounterdError
from counterd.collectors.formats.headers import column_key
from counterd.collectors.formats.result import SHARE, FormatError, Line, Result, Tally
from counterd.collectors.formats.source import Source
from counterd.inputs.tables.layout import find_layout

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 64 << 20
MAX_ROWS = 1_000_000
MAX_NUMBERS = 4_000_000
_HEADER_WITHIN_CHARACTERS = 100_000
_LONGEST_NAME = 200

# Names of columns, without case or punctuation, the likelier first.
_EVENT = ("event", "eventname", "events", "counter", "countername", "metric", "metricname")
_VALUE = ("value", "countervalue", "count", "counts", "values", "total", "sum", "mean", "median")
_JOB = ("job", "jobname", "jobid", "name", "workload", "benchmark", "application", "app", "program")
_MACHINE = ("processor", "cpumodel", "cpuname", "machine", "arch", "architecture")
_PLACE = ("cpu", "core", "hwthread", "thread", "rank", "socket")
_CLOCK = ("timestamp", "interval", "time", "times", "ends")
_SETTINGS = (
    *("id", "run", "rep", "repeat", "repetition", "trial", "iteration", "index", "column1", "seed"),
    *("threads", "nthreads", "numthreads", "ranks", "procs", "nprocs", "cores", "cpus", "nodes"),
    *("n", "size", "class", "config"),
)
_ABOUT_A_VALUE = ("unit", "units", "runs", "cv", "std", "stddev", "stdev", "sd", "variance")
_ELAPSED = re.compile(
    r"(?:(?:seconds)?(?:time)?elapsed(?:time)?|(?:wall|run|real|exec|execution)?time|wall|duration"
    r"|seconds|runtimerdtsc)(s|sec|secs|seconds|ms|us|ns)?"
)
_SECONDS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_KNOWN_EVENT = re.compile(
    r"cycles|instructions|insts?(?![a-z])|instr?_retired|cpu_clk|papi[-_]|misse?s|task.clock"
    r"|topdown|(?:back|front).?end.bound|(?<![a-z])(?:ipc|cpi)(?![a-z])|mpki",
    re.IGNORECASE,
)


class _Cell(NamedTuple):
    event: str
    value: float
    unit: str = ""
    place: str = ""
    end_s: float = math.nan


def find_header(text: str) -> set[str]:
    """The cells of a header that names events, if any. Without pandas, as most files have none."""
    try:
        layout = find_layout(text[:_HEADER_WITHIN_CHARACTERS])
    except CounterdError:
        return set()
    cells, below = layout.names, text.split("\n", layout.skipped + 3)[layout.skipped :][:3]
    if len(cells) <= 1 or any(len(cell) > _LONGEST_NAME or "{" in cell for cell in cells):
        return set()
    keys = set(map(column_key, cells))
    named = sum(bool(_KNOWN_EVENT.search(cell)) and cell.count(" ") < 4 for cell in cells)
    has_values = not keys.isdisjoint(_VALUE) or any(map(_KNOWN_EVENT.search, below))
    is_long = has_values and not keys.isdisjoint(_EVENT)
    return keys if is_long or named > 1 or (named and not keys.isdisjoint(_JOB)) else set()


def read(path: Path, header: set[str], source: Source) -> Iterator[Result]:
    from counterd.inputs.tables.files import as_text

    return _results(path, header, as_text(source.data(MAX_BYTES), path))


def read_exported(path: Path, _: Source) -> Iterator[Result]:
    from counterd.inputs.tables.files import read_text

    if not (header := find_header(text := read_text(path))):
        raise FormatError("its table has no counts; give the job file, or `export --table counts`")
    return _results(path, header, text)


def _results(path: Path, header: set[str], text: str) -> Iterator[Result]:
    from counterd.inputs.tables.columns import numbers
    from counterd.inputs.tables.files import read_table

    table = read_table(path, text=text)
    if len(table) > MAX_ROWS or table.select_dtypes("number").size > MAX_NUMBERS:
        raise FormatError(
            f"it has more than {MAX_ROWS:,} rows or {MAX_NUMBERS:,} numbers; split it"
        )
    columns = {column_key(name): str(name) for name in reversed(table.columns)}
    least_known = 1 if "" in header else 2  # a nameless column gets a name when it is read
    if len(header & columns.keys()) < least_known:
        raise FormatError(
            "the first row under its header does not fit; "
            "give it plain numbers, and the same separator as the header"
        )

    def find(keys: tuple[str, ...]) -> str | None:
        return next((columns[key] for key in keys if key in columns), None)

    event, value, place = find(_EVENT), find(_VALUE), find(_PLACE)
    machine = find(_MACHINE)
    if place and not all(re.fullmatch(r"[A-Za-z ]{0,9}\d{1,4}", t) for t in _texts(table, place)):
        machine, place = machine or place, None  # a column `cpu` may as well name the processor
    if event and not value:
        yield from _events_down(table, event, find(("unit", "units")))
        return
    clock = find(_CLOCK) if event else find(_CLOCK[:2])
    aside = {place, clock, *(columns.get(key) for key in _ABOUT_A_VALUE)}
    others = [str(name) for name in table.columns if name not in aside]
    places, units = _texts(table, place), _texts(table, find(("unit", "units")))
    ends_s = numbers(table, clock).tolist() if clock else [math.nan] * len(table)
    if event and value:
        events, values = _texts(table, event), numbers(table, value, missing=True).tolist()
        rows = [[_Cell(*cell)] for cell in zip(events, values, units, places, ends_s, strict=True)]
        within = list(zip(events, places, _texts(table, clock), strict=True))
        keys = _long_keys(table, others, event, value, find(_JOB), within)
    else:
        described = {columns.get(key) for key in (*_JOB, *_MACHINE, *_SETTINGS)}
        keys = [n for n in others if n in described or not _holds_counts(table, n)]
        counts = {n: numbers(table, n, missing=True).tolist() for n in others if n not in keys}
        rows = [
            [_Cell(name, column[i], "", places[i], ends_s[i]) for name, column in counts.items()]
            for i in range(len(table))
        ]
    yield from _jobs(table, keys, rows, find(_JOB), machine)


def _texts(table: "pd.DataFrame", name: str | None) -> list[str]:
    from counterd.inputs.tables.columns import names

    return [""] * len(table) if name is None else names(table, name)


def _holds_counts(table: "pd.DataFrame", name: str) -> bool:
    """An event's column with a stray word in it is an error, not a description of the job."""
    if table[name].dtype.kind in "if":
        return True
    texts = _texts(table, name)
    if _KNOWN_EVENT.search(name) or _ELAPSED.fullmatch(column_key(name)):
        return any(re.search(r"\d", text) for text in texts)
    return sum(bool(re.fullmatch(r"[\d.,eE+]+", text)) for text in texts) > len(texts) / 2


def _long_keys(
    table: "pd.DataFrame",
    others: list[str],
    event: str,
    value: str,
    job: str | None,
    within: list[tuple[str, str, str]],
) -> list[str]:
    """The columns that say which job a row is of: those before the event, and others if needed."""
    first = min(others.index(event), others.index(value))
    keys = [name for i, name in enumerate(others) if i < first or name == job]

    def distinct(names: list[str]) -> int:
        return len(set(zip(within, *(_texts(table, name) for name in names), strict=True)))

    if job and column_key(job).startswith("job") and distinct([job]) == len(table):
        return [job]
    if keys and keys[0] != job and table[keys[0]].dtype.kind == "i" and table[keys[0]].is_unique:
        del keys[0]  # a row number
    reached = distinct(keys)
    for name in others[first:]:
        if reached < len(table) and name not in (event, value, job) and not table[name].is_unique:
            more = distinct([*keys, name])
            keys, reached = ([*keys, name], more) if more > reached else (keys, reached)
    return keys


def _events_down(table: "pd.DataFrame", event: str, unit: str | None) -> Iterator[Result]:
    from counterd.inputs.tables.columns import numbers

    events, units = _texts(table, event), _texts(table, unit)
    for name in table.columns:
        if name != event and any(text[:1].isdigit() for text in _texts(table, name)):
            values = numbers(table, name, missing=True).tolist()
            yield from _result(name, [_Cell(*c) for c in zip(events, values, units, strict=True)])


def _jobs(
    table: "pd.DataFrame",
    keys: list[str],
    rows: list[list[_Cell]],
    job: str | None,
    machine: str | None,
) -> Iterator[Result]:
    texts = {name: _texts(table, name) for name in keys}
    identities = list(zip(*texts.values(), strict=True)) or [()] * len(rows)
    # A job's name is its `job` cell where that suffices, or else every cell that tells jobs apart.
    naming = [name for name in keys if name == job or len(set(texts[name])) > 1]
    is_ours = keys[:2] == ["job", "run"]  # from `counterd export`, whose runs are repeats
    if job in texts and (is_ours or len(set(texts[job])) == len(set(identities))):
        naming = [job]
    machines = _texts(table, machine)
    seen: Counter[object] = Counter()
    jobs: dict[object, tuple[int, list[_Cell]]] = {}
    for index, (identity, cells) in enumerate(zip(identities, rows, strict=True)):
        if cells:  # The same event of the same job again belongs to a repeated run.
            slot = identity, cells[0].event, cells[0].place, str(cells[0].end_s)
            jobs.setdefault((identity, seen[slot]), (index, []))[1].extend(cells)
            seen[slot] += 1
    for index, cells in jobs.values():
        name = "/".join(filter(None, (texts[column][index] for column in naming)))
        for result in _result(name, cells):
            result.processor = {"name": machines[index]} if machines[index] else {}
            if is_ours:
                result.command = texts["command"][index] if "command" in texts else None
                codes = (cell.value for cell in cells if cell.event == "exit_code")
                result.exit_code = next((int(code) for code in codes if abs(code) < 256), None)
            yield result


def _result(name: str, cells: list[_Cell]) -> Iterator[Result]:
    intervals: dict[float, list[Line]] = {}
    elapsed_s = None
    for cell in cells:
        if found := _ELAPSED.fullmatch(column_key(cell.event)):
            if cell.value > 0:
                seconds = cell.value * _SECONDS.get(found[1] or cell.unit, 1.0)
                elapsed_s = max(seconds, elapsed_s or 0)
        elif cell.event:
            unit = SHARE if cell.unit.startswith(SHARE) else cell.unit
            line = Line(cell.event, [cell.value], unit, cell.place)
            intervals.setdefault(cell.end_s if cell.end_s >= 0 else -1, []).append(line)
    tally = Tally()
    if -1 in intervals and len(intervals) > 1:
        raise FormatError(f"job {name!r} has a negative time; give seconds since its start")
    for end_s, lines in sorted(intervals.items()):
        tally.add(lines, [end_s] if len(intervals) > 1 else ())
    result = tally.result()
    result.name, result.elapsed_s = name, elapsed_s
    if result.series:
        yield result
