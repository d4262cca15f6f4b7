import json
import math
import resource
import shutil
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

import counterd
from counterd.store import files
from counterd.store.files import JobFile
from counterd.store.layout import job_tables
from counterd.store.reader import read_jobs
from counterd.store.rows import JobInfo, TickEnd, Usage
from counterd.store.writer import Store
from tests.store.raw import execute


def add(store, ticks=3, **info):
    writer = store.add_job(JobInfo("job", "run", **info))
    writer.append("ticks", [TickEnd(n, (n + 1) * 10**6) for n in range(ticks)])
    writer.append("usage", [Usage(n, 1000, 0) for n in range(ticks)])
    return writer


@pytest.fixture
def path(tmp_path):
    with JobFile.create(tmp_path / "job ?#%.db") as store:
        add(store, 2000, finished=True)
    return tmp_path / "job ?#%.db"


def test_a_closed_file_stands_alone_and_reading_leaves_no_trace(path):
    before = path.read_bytes()
    assert before[18:20] == b"\x01\x01"  # not in WAL mode
    assert counterd.classify(path).label == "idle"
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_reader_neither_fails_nor_stops_the_writer(tmp_path):
    with JobFile.create(tmp_path / "job.db") as store:
        writer = add(store)
        store.commit()
        (early,) = read_jobs(tmp_path / "job.db")
        cursor = early.query("SELECT tick FROM usage WHERE job = ?1")
        assert next(cursor) == (0,)
        writer.append("ticks", [TickEnd(3, 4 * 10**6)])
    assert len(early.tick_ends) == 3
    assert read_jobs(tmp_path / "job.db")[0].info.elapsed_s == 4
    assert [file.name for file in tmp_path.iterdir()] == ["job.db"]


def test_a_live_file_copied_without_its_log_reads_as_unfinished(tmp_path):
    with JobFile.create(tmp_path / "job.db") as store:
        add(store)
        store.commit()
        copy = shutil.copy(tmp_path / "job.db", tmp_path / "copy.db")
    verdict = counterd.classify(copy)
    assert (verdict.elapsed_s, verdict.finished) == (3, False)


def test_a_log_without_its_index_is_read_and_nothing_is_made_beside_it(tmp_path):
    (tmp_path / "copy").mkdir()
    with JobFile.create(tmp_path / "job.db") as store:
        for name in "ab":
            store.add_job(JobInfo(name, "run"))
            store.commit()
        for name in ("job.db", "job.db-wal"):
            shutil.copy(tmp_path / name, tmp_path / "copy")
    assert [job.info.name for job in read_jobs(tmp_path / "copy/job.db")] == ["a", "b"]
    assert len(list((tmp_path / "copy").iterdir())) == 2


def test_a_network_folder_only_ever_holds_a_closed_file(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "is_local", lambda folder: folder != tmp_path)
    with JobFile.create(tmp_path / "job.db") as store:
        add(store)
        store.commit()
        assert [file.name for file in tmp_path.iterdir()] == ["job.db"]
        assert len(read_jobs(tmp_path / "job.db")) == 1
        add(store)
    assert len(read_jobs(tmp_path / "job.db")) == 2


def test_a_closed_file_is_as_small_as_sqlite_can_make_it(tmp_path):
    with JobFile.create(path := tmp_path / "job.db") as store:
        writers = [add(store, 0) for _ in range(3)]
        for tick in range(1000):  # in turns, as in the daemon, which leaves pages half full
            for writer in writers:
                writer.append("usage", [Usage(tick, 1000, 0)])
            store.commit()
    size = path.stat().st_size
    execute(path, "VACUUM")
    assert (size, list(tmp_path.iterdir())) == (path.stat().st_size, [path])


def test_doctor_really_writes_a_job_file(cli, tmp_path):
    def job_files(**options):
        checks = json.loads(cli("doctor", "--json", **options).stdout)["checks"]
        return next(check for check in checks if check["name"] == "job files")

    assert job_files()["detail"].endswith(f"SQLite {sqlite3.sqlite_version}")
    full = job_files(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))
    assert (full["state"], full["fix"]) == ("failed", "check free space, quota and ulimit")
    assert not list(tmp_path.iterdir())


def test_too_old_a_sqlite_is_refused_before_a_file_is_made(tmp_path, path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    for use in (lambda: JobFile.create(tmp_path / "new.db"), lambda: counterd.classify(path)):
        with pytest.raises(counterd.CounterdError, match="or later; install counterd in another"):
            use()
    assert not (tmp_path / "new.db").exists()


def test_sqlite_finds_no_fault_in_any_table(tmp_path):
    """SQLite 3.40 reports NULLs that are not there unless a table's key is its first columns."""
    with JobFile.create(tmp_path / "job.db") as store:
        for table in job_tables():
            query = f"PRAGMA table_info({table})"
            places = [place for *_, place in store.connection.execute(query)]
            assert places[: max(places)] == list(range(1, max(places) + 1)), table
        store.add_job(JobInfo("a", "run")).note("counters", "denied", "why")
        store.commit()
        assert store.connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_merging_twice_changes_nothing(path, tmp_path):
    (job,) = read_jobs(path)
    with JobFile.create(tmp_path / "all.db") as store:
        add(store)
        store.merge(job)
        store.merge(job)
    _, copy = read_jobs(tmp_path / "all.db")
    assert (copy.info, copy.rows("usage", Usage)) == (job.info, job.rows("usage", Usage))


@given(st.lists(st.none() | st.integers(0, 2**53), min_size=1, max_size=30), st.binary(max_size=9))
def test_missing_values_stay_missing_and_any_name_is_stored(values, name):
    writer = Store("memory").add_job(JobInfo(name.decode(errors="surrogateescape"), "run"))
    writer.append("usage", [Usage(tick, value) for tick, value in enumerate(values)])
    column = writer.job().columns("usage")["user_us"]
    assert [None if math.isnan(value) else value for value in column] == values


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("a note to myself"), "not a job file"),
        (lambda path: path.write_bytes(path.read_bytes()[:40]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1500]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:200].ljust(10**6, b"x")), "damaged"),
        (lambda path: execute(path, "PRAGMA application_id = 1"), "another program"),
        (lambda path: execute(path, "PRAGMA user_version = 99"), "upgrade"),
        (lambda path: execute(path, "DROP TABLE usage"), "damaged"),
        (lambda path: execute(path, "UPDATE jobs SET elapsed_s = 'soon'"), "damaged"),
        (lambda path: execute(path, "UPDATE jobs SET exit_code = 'x'"), "damaged"),
        (lambda path: execute(path, "REPLACE INTO facts VALUES (1, 'machine', '3')"), "damaged"),
    ],
)
def test_a_bad_file_gets_one_clear_line(cli, path, damage, words):
    damage(path)
    done = cli("classify", path, status=1)
    assert words in done.stderr
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    with pytest.raises(counterd.CounterdError, match=words):
        counterd.classify(path)


def test_one_damaged_file_in_a_folder_is_named_and_skipped(cli, path):
    (path.parent / "bad.db").write_bytes(path.read_bytes()[:3000])
    done = cli("classify", "--json", path.parent, status=None)
    assert "bad.db" in done.stderr
    assert len(json.loads(done.stdout)["jobs"]) == 1


def test_frames_keep_missing_values_missing(path):
    job = counterd.load(path)
    assert job.usage.user_us.sum() == 2_000_000
    assert job.usage.read_bytes.isna().all()
    assert job.samples.empty
    assert job.counts.empty


def test_a_wait_that_was_booked_late_is_not_sleep(tmp_path):
    with JobFile.create(tmp_path / "job.db") as store:
        starved = [
            Usage(n, 100_000, 0, 2_700_000 * (n % 3 == 2), active_threads=1) for n in range(30)
        ]
        add(store, 30).append("usage", starved)
    assert counterd.classify(tmp_path / "job.db").time == pytest.approx((0.1, 0.9, 0, 0), abs=1e-6)
