"""Each way in which SQLite is used, once. test_old_sqlite.py repeats them under old versions."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from unittest.mock import Mock

import pytest

import counterd
from counterd.store import queries
from counterd.store.layout import job_tables, views
from counterd.store.reader import read_jobs

QUERIES = [
    function
    for module in pkgutil.iter_modules(queries.__path__, f"{queries.__name__}.")
    for name, function in inspect.getmembers(
        importlib.import_module(module.name), inspect.isfunction
    )
    if function.__module__ == module.name and not name.startswith("_")
]


def test_a_job_is_run_imported_into_and_judged(cli, released):
    cli("run", "-q", "-o", "new.db", "--", "sleep", "0.1")
    counterd.import_files(released / "intervals.txt", released / "counts.db")
    counterd.import_files(released / "counts.db", released / "new.db")
    ran, imported = counterd.classify_all(released / "new.db")
    assert (ran.name, ran.exit_code, imported.counts["cycles"]) == ("sleep", 0, 6e9)


def test_the_fleets_index_is_written_and_read(released):
    files = [released / "run.db", released / "daemon.db"]
    first, second = (counterd.fleet(files).to_dict() for _ in range(2))
    assert (first["files_read"], second["files_read"]) == (2, 0)


def test_every_table_and_view_is_read(released):
    (job,) = read_jobs(released / "two-phases.db")
    rows = {name: len(list(job.table(name))) for name in job_tables() + views()}
    assert rows["usage"] == rows["usage_by_time"] == 22


def some(kind):
    """A value for a query's parameter: a number, or a row of numbers."""
    return kind._make(1 for _ in kind._fields) if hasattr(kind, "_fields") else kind(1)


@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query.__name__)
def test_every_query_runs(released, query):
    (job,) = read_jobs(released / "two-phases.db")
    job._chunks = reads = Mock(wraps=job._chunks)
    _, *others = inspect.signature(query).parameters.values()
    result = query(job, *(some(other.annotation) for other in others))
    if isinstance(result, Iterator):
        list(result)
    assert reads.called
