"""Whatever is done to a file, it is judged or called damaged. Anything else is a slip of ours."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import counterd
from counterd.store.format import StoreError
from counterd.store.reader import read_jobs
from counterd.studies.fleet.records import record_of
from counterd.studies.runner.journal import read_results
from tests.store.conftest import FORMAT_1
from tests.store.raw import execute, schema

FILES = ["run.db", "daemon.db", "import.db", "dwarfs.db", "rank.db", "two-phases.db"]
CELLS = ["soon", b"\xff", None, -1, 0, 0.5, 10**6, -(2**63), 2**63 - 1, 1e300, float("inf")]
JSON_VALUES = ["soon", None, -1, 0, 0.5, 10**6, 1e308, True, [], [[]], {}, {"a": 1}]


def columns_with_rows():
    return [
        (name, table, column[1])
        for name in FILES
        for (kind, table), columns in sorted(schema(FORMAT_1 / name).items())
        if kind == "table" and execute(FORMAT_1 / name, f"SELECT 1 FROM {table}")
        for column in columns
    ]


def places_in(value, path=()):
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from places_in(item, (*path, key))
    elif isinstance(value, list) and value:
        yield from places_in(value[0], (*path, 0))


def places_in_facts():
    return [
        (name, key, place)
        for name in FILES
        for key, text in execute(FORMAT_1 / name, "SELECT key, value FROM facts WHERE job = 1")
        for place in places_in(json.loads(text))
    ]


def replaced(value, place, new):
    if not place:
        return new
    value[place[0]] = replaced(value[place[0]], place[1:], new)
    return value


def judge_or_refuse(path):
    def judge():
        for verdict in counterd.classify_all(path):
            json.dumps(verdict.to_dict(), allow_nan=False)

    for read in (judge, lambda: [*map(record_of, read_jobs(path))], lambda: read_results(path)):
        with suppress(counterd.CounterdError):
            read()


def judge_with_cell(folder, column, value, rows="1"):
    name, table, column = column
    path = shutil.copy(FORMAT_1 / name, folder / "job.db")
    with suppress(sqlite3.IntegrityError):
        execute(path, f"UPDATE OR IGNORE {table} SET [{column}] = ? WHERE {rows}", value)
    judge_or_refuse(path)


def judge_with_fact(folder, where, value):
    name, key, place = where
    path = shutil.copy(FORMAT_1 / name, folder / "job.db")
    ((text,),) = execute(path, "SELECT value FROM facts WHERE job = 1 AND key = ?", key)
    text = json.dumps(replaced(json.loads(text), place, value))
    execute(path, "UPDATE facts SET value = ? WHERE key = ?", text, key)
    judge_or_refuse(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@settings(max_examples=200)
@given(st.sampled_from(columns_with_rows()), st.sampled_from(CELLS))
def test_any_value_in_any_column(folder, column, value):
    judge_with_cell(folder, column, value)


@settings(max_examples=200)
@given(st.sampled_from(places_in_facts()), st.sampled_from(JSON_VALUES))
def test_any_value_in_any_fact(folder, where, value):
    judge_with_fact(folder, where, value)


@settings(max_examples=200)
@given(st.sampled_from(FILES), st.randoms(use_true_random=False))
def test_any_bytes_changed(folder, name, random):
    content = bytearray((FORMAT_1 / name).read_bytes())
    for _ in range(random.choice([1, 5, 30])):
        content[random.randrange(len(content))] = random.randrange(256)
    (folder / "job.db").write_bytes(content)
    judge_or_refuse(folder / "job.db")


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("UPDATE usage SET user_us = 'x' WHERE tick = 3", "usage.user_us cannot be 'x'"),
        ("UPDATE usage SET user_us = -5 WHERE tick = 3", "usage.user_us cannot be -5"),
        ("UPDATE usage SET tick = 999 WHERE tick = 3", "usage.tick cannot be 999"),
        ("UPDATE readings SET v0 = 1e999", "readings.v0 cannot be inf"),
        ("UPDATE events SET slot = 8 WHERE slot = 0", "events.slot cannot be 8"),
        ("DELETE FROM ticks WHERE tick = 3", "tick cannot be 21"),
        ("UPDATE ticks SET end_us = 1 WHERE tick = 9", "go back in time"),
        ("DELETE FROM sites", "samples.site cannot be"),
        ("UPDATE samples SET samples = 0", "samples.samples cannot be 0"),
        ("UPDATE node SET cpus = NULL", "node.cpus cannot be None"),
        ("UPDATE sites SET near_move = NULL", "sites.near_move cannot be None"),
        ("UPDATE notes SET state = 'odd'", "notes.state cannot be 'odd'"),
        ("UPDATE jobs SET elapsed_s = -1", "jobs.elapsed_s"),
        ("UPDATE facts SET value = '{' WHERE key = 'machine'", "fact"),
        ("DROP TABLE node", "no such table"),
    ],
)
def test_damage_is_named_by_classify_and_by_import(released, statement, words):
    execute(path := released / "two-phases.db", statement)
    for use in (counterd.classify, lambda path: counterd.import_files(path, released / "all.db")):
        with pytest.raises(counterd.CounterdError, match=f"is damaged .*{words}"):
            use(path)
    assert not (released / "all.db").exists()


def test_use_over_time_needs_all_its_steps(released):
    use = json.dumps({"cpus": [1.0], "storage_mb_s": [0.0]})
    execute(released / "run.db", "UPDATE facts SET value = ? WHERE key = 'use'", use)
    with pytest.raises(StoreError, match=r"its fact use: cpus: .* is not a list of 64"):
        record_of(read_jobs(released / "run.db")[0])


def test_a_total_of_the_kernel_that_stepped_back_is_no_damage(released):
    execute(released / "run.db", "UPDATE node SET steal_us = -10000 WHERE tick = 1")
    assert counterd.classify(released / "run.db").finished


def test_a_wrong_query_of_ours_is_not_blamed_on_the_file(released):
    (job,) = read_jobs(released / "run.db")
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        next(job.query("SELECT usre_us FROM usage WHERE job = ?1"))
    execute(released / "run.db", "DROP VIEW counter_values")
    with pytest.raises(StoreError, match="damaged"):
        next(read_jobs(released / "run.db")[0].table("counter_values"))


@pytest.mark.parametrize("wants_traceback", [False, True])
def test_a_slip_in_the_analysis_is_reported_as_ours(released, monkeypatch, wants_traceback):
    monkeypatch.setenv("COUNTERD_TRACEBACK", "1" if wants_traceback else "")
    code = """if True:
        from counterd.cli.main import main
        from counterd.store.reader import Job
        Job.tick_ends = property(lambda job: {}["oops"])
        main(["classify", "run.db"])"""
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=released, capture_output=True, text=True)
    first, *traceback = done.stderr.splitlines()
    assert first.startswith("Error: internal error of counterd (KeyError: 'oops', at ")
    assert (done.returncode, "damaged" in first, bool(traceback)) == (1, False, wants_traceback)


@pytest.mark.parametrize(
    "arguments",
    [("classify", "\x1b]0;x\x07\n.db"), ("doctor", "\x1b[2J"), ("import", "a", "-o", "\x1b[2J/b")],
)
def test_errors_spell_out_terminal_escapes(cli, arguments):
    stderr = cli(*arguments, status=None).stderr
    assert "\\x1b" in stderr
    assert all(line.isprintable() for line in stderr.split("\n"))
