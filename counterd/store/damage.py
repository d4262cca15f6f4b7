"""Finds values that no recorder or importer writes. SQLite has no checksums and enforces no types.

The checks follow from the schema, so a new table is checked without an entry here. Each table
takes one pass inside SQLite.
"""

import re
from functools import cache, lru_cache
from typing import get_args

from counterd.store.format import Connection
from counterd.store.layout import Column, columns_of, definitions, job_tables, views
from counterd.store.rows import GROUP_WIDTH, EventState, Mode, NoteState
from counterd.store.samples import SiteRow
from counterd.store.stacks import WaitKind

_LARGEST_INTEGER = 2**62
_LARGEST_REAL = 1e60  # products of such values stay finite

# A column of this name, in any table, holds a key of that table.
_KEYS_OF = {
    "function": "functions",
    "site": "sites",
    "module": "modules",
    "symbol": "symbols",
    "stack": "stacks",
    "wait": "waits",
    "device": "gpu_devices",
    "kernel": "gpu_kernels",
    "profile": "gpu_profiles",
}
_ZERO_FOR_NONE = ("stack_samples.site", "stack_samples.wait")
_CHOICES = {
    "waits.kind": get_args(WaitKind),
    "notes.state": get_args(NoteState),
    "events.state": get_args(EventState),
    "events.mode": get_args(Mode),
    "events.slot": tuple(range(GROUP_WIDTH)),
}
_NEARBY_KINDS = [f"sites.{name}" for name in SiteRow._fields if name.startswith("near_")]
# Other columns may be negative: some of the kernel's totals, such as stolen time, can step back.
_LEAST = {
    "ticks.end_us": 0,
    "usage.user_us": 0,
    "usage.system_us": 0,
    "usage.memory_kb": 0,
    "usage.mapped_kb": 0,
    "usage.threads": 0,
    "usage.active_threads": 0,
    "events.grp": 0,
    "events.scale": 0,
    "events.coverage": 0,
    "node.cpus": 1,
    "samples.samples": 1,
    "stack_samples.samples": 1,
    "waits.calls": 0,
    "waits.bytes": 0,
    "footprints.footprint_kb": 0,
    "gpu_samples.span_us": 0,
    "gpu_profiles.launches": 0,
    **dict.fromkeys(_NEARBY_KINDS, 0),
}
# What holds of NULLs, beyond what the schema says.
_ALSO = {
    "node.cpus": "cpus NOT NULL",
    **{name: f"({name} IS NULL) = (near_total IS NULL)" for name in _NEARBY_KINDS},
}


@lru_cache(maxsize=512)
def tables_read_by(query: str) -> frozenset[str]:
    names = set(re.findall(r"(?:FROM|JOIN)\s+\[?(\w+)", query))
    through_views = (tables_read_by(definitions(view)[0]) for view in names.intersection(views()))
    tables = names.intersection(job_tables())
    return frozenset(tables.union(*through_views))


def fault_in(connection: Connection, table: str, job: int) -> str | None:
    """What is wrong with a job's rows of one table, if anything is."""
    faults = _faults(table)
    rows = f"FROM {table} WHERE job = ?1 AND"
    any_fault = " OR ".join(faults.values())
    if connection.execute(f"SELECT 1 {rows} ({any_fault}) LIMIT 1", (job,)).fetchone():
        for name, fault in faults.items():
            for (value,) in connection.execute(f"SELECT [{name}] {rows} ({fault}) LIMIT 1", (job,)):
                return f"{table}.{name} cannot be {value!r:.40}"
    return None


@cache
def _faults(table: str) -> dict[str, str]:
    """For each column, a condition that holds in a damaged row."""
    columns = [column for column in columns_of(table) if column.name != "job"]
    return {column.name: _fault(table, column) for column in columns}


def _fault(table: str, column: Column) -> str:
    name, full_name = f"[{column.name}]", f"{table}.{column.name}"
    is_whole = f"{name} | 0 = {name}"  # quicker than typeof
    if column.name == "tick":
        last = "count(*) - 1" if table == "ticks" else "coalesce(max(tick), -1)"
        allowed = f"tick BETWEEN 0 AND (SELECT {last} FROM ticks WHERE job = ?1) AND {is_whole}"
    elif (parent := _KEYS_OF.get(column.name, table)) != table:
        allowed = f"{name} IN (SELECT {name} FROM {parent} WHERE job = ?1)"
        allowed = f"({name} = 0 OR {allowed})" if full_name in _ZERO_FOR_NONE else allowed
    elif choices := _CHOICES.get(full_name):
        allowed = f"{name} IN {choices}"
    elif column.type == "TEXT":
        allowed = f"{name} = CAST({name} AS TEXT)"
    else:  # In SQLite's order, text and blobs come after every number.
        high = _LARGEST_INTEGER if column.type == "INTEGER" else _LARGEST_REAL
        allowed = f"{name} BETWEEN {_LEAST.get(full_name, -high)} AND {high}"
        if column.is_key:
            allowed += f" AND {is_whole}"
    if full_name in _ALSO:
        allowed += f" AND {_ALSO[full_name]}"
    if column.is_required:  # NULL is a fault too
        return f"CASE WHEN {allowed} THEN 0 ELSE 1 END"
    return f"NOT ({allowed})"
