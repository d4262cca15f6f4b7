"""The format can change: old files are read as they are, and migrated before they are written."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import counterd
from counterd.store.files import JobFile
from counterd.store.layout import data_columns, job_tables, views
from counterd.store.reader import read_jobs
from counterd.store.rows import JobInfo
from counterd.store.versions import FORMAT_VERSION
from tests.store.raw import contents, execute, schema

EXTEND = "from counterd.store.files import JobFile, Path; JobFile.extend(Path('run.db')).close()"
NEW_TABLE = """
CREATE TABLE naps (
    job INTEGER NOT NULL,
    tick INTEGER NOT NULL,
    nap_us INTEGER,
    PRIMARY KEY (job, tick)
) WITHOUT ROWID;
CREATE VIEW long_naps AS SELECT * FROM naps WHERE nap_us > 5;
"""
NEW_STEP = 'STEPS.append(Step("add naps", tables=("naps",), views=("long_naps",)))\n'


def python(code, folder, **options):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)


def version(path):
    return execute(path, "PRAGMA user_version")[0][0]


def test_a_migrated_file_has_the_schema_of_a_new_one(released):
    JobFile.create(released / "new.db").close()
    before = contents(released / "run.db")
    JobFile.extend(released / "run.db").close()
    assert schema(released / "run.db") == schema(released / "new.db")
    assert version(released / "run.db") == version(released / "new.db") == FORMAT_VERSION
    assert contents(released / "run.db") == before


def test_an_old_file_is_read_with_every_table_and_column_of_today(released):
    (job,) = read_jobs(released / "run.db")
    for name in ["jobs", *job_tables(), *views()]:
        described = job.connection.execute(f"SELECT * FROM {name}").description
        assert [column[0] for column in described if column[0] != "job"] == data_columns(name)


@pytest.mark.parametrize(
    ("exit_code", "ended"),
    [(0, "exit"), (3, "exit"), (-9, "signal"), (-125, "out-of-memory"), (None, None)],
)
def test_how_an_old_job_ended_is_the_same_read_migrated_or_merged(released, exit_code, ended):
    execute(old := released / "run.db", "UPDATE jobs SET exit_code = ?", exit_code)
    assert read_jobs(old)[0].info.ended == ended
    with JobFile.create(released / "new.db") as file:
        file.merge(read_jobs(old)[0])
    JobFile.extend(old).close()
    for path in (old, released / "new.db"):
        assert execute(path, "SELECT ended FROM jobs") == [(ended,)]


def test_an_old_file_is_read_from_a_read_only_folder_without_pandas(released):
    with tempfile.TemporaryDirectory() as folder:
        Path(shutil.copy(released / "run.db", folder)).chmod(0o444)
        Path(folder).chmod(0o555)
        code = f"""if True:
            import os, sys, counterd
            first = counterd.classify("run.db")  # imports what another user may be unable to
            if not os.geteuid():
                os.environ["XDG_DATA_HOME"] = "{folder}"
                os.setuid(65534)
            assert counterd.classify("{folder}/run.db").cpu_seconds == first.cpu_seconds
            assert not {{"pandas", "sqlite_utils"}} & sys.modules.keys()"""
        assert python(code, released).stderr == ""


def test_merging_drops_nothing_whichever_side_is_older(released):
    with JobFile.create(new := released / "new.db") as file:
        file.add_job(JobInfo("new", "run", finished=True, ended="timeout")).note("a", "busy", "b")
    old = released / "run.db"
    both = contents(old) | contents(new)
    for source, target in [(old, new), (new, old)]:
        counterd.import_files([source], copy := shutil.copy(target, released / "both.db"))
        assert contents(copy) == both
        assert {job.info.ended for job in read_jobs(copy)} == {"exit", "timeout"}


@pytest.fixture
def many_jobs(released):
    """An old file whose migration is too large for SQLite's cache."""
    execute(
        path := released / "run.db",
        """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4000)
        INSERT INTO jobs (uuid, name, origin, command, exit_code, finished)
        SELECT i, 'job', 'run', hex(zeroblob(100)), i % 3, 1 FROM n""",
    )
    return path


def everything(path):
    jobs = read_jobs(path)
    return [job.info for job in jobs], [list(jobs[0].table(name)) for name in job_tables()]


def test_a_kill_in_mid_migration_loses_nothing(many_jobs):
    before = everything(many_jobs)
    dies_after_a_step = """if True:
        import os
        from counterd.store import migrations
        apply = migrations._apply
        migrations._apply = lambda *given: (apply(*given), os.kill(os.getpid(), 9))\n"""
    assert python(dies_after_a_step + EXTEND, many_jobs.parent).returncode == -signal.SIGKILL
    assert Path(f"{many_jobs}-wal").stat().st_size > 100_000
    assert everything(many_jobs) == before
    JobFile.extend(many_jobs).close()
    assert (everything(many_jobs), version(many_jobs)) == (before, FORMAT_VERSION)


@pytest.mark.parametrize("room", [40_000, 600_000])
def test_a_full_disk_in_mid_migration_loses_nothing(cli, many_jobs, room):
    before = everything(many_jobs)
    done = cli(
        *("import", "killed.db", "-o", "run.db"),
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert "cannot write run.db" in done.stderr
    assert (everything(many_jobs), version(many_jobs)) == (before, 1)
    cli("import", "killed.db", "-o", "run.db")
    assert everything(many_jobs)[0][:-1] == before[0]


def test_a_new_table_takes_one_schema_file_and_one_step(released):
    """A copy of counterd in the working folder stands for the next version."""
    package = shutil.copytree(Path(counterd.__file__).parent, released / "counterd")
    (package / "store/schema/naps.sql").write_text(NEW_TABLE)
    steps = package / "store/versions.py"
    steps.write_text(steps.read_text().replace("FORMAT_VERSION =", f"{NEW_STEP}FORMAT_VERSION ="))
    shutil.copy(released / "killed.db", released / "today.db")
    JobFile.extend(released / "today.db").close()
    originals = {name: contents(released / name) for name in ("run.db", "today.db")}
    code = """if True:
        import json, counterd
        from counterd.store.files import JobFile, Path
        from counterd.store.rows import JobInfo, TickEnd
        with JobFile.create(Path("next.db")) as file:
            writer = file.add_job(JobInfo("next", "run", finished=True, uuid="next"))
            writer.append("ticks", [TickEnd(0, 10)])
            writer.insert("naps", ("tick", "nap_us"), [(0, 7)])
        seen = []
        for name in ("run.db", "today.db"):
            job = counterd.load(name)
            seen.append([job.verdict.name, len(job.table("naps")), len(job.table("long_naps"))])
            counterd.import_files(["next.db"], name)
        print(json.dumps(seen))"""
    done = python(code, released)
    assert json.loads(done.stdout or "0") == [["sh", 0, 0], ["sh", 0, 0]], done.stderr
    for name, original in originals.items():
        merged = contents(released / name)
        assert merged.pop("next")["naps"] == [(0, 7)]
        assert merged == original
        assert schema(released / name) == schema(released / "next.db")
        assert version(released / name) == FORMAT_VERSION + 1
    with pytest.raises(counterd.CounterdError, match="upgrade counterd"):
        read_jobs(released / "next.db")
