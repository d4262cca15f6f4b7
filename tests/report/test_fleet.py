import json
import os
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from counterd.base.errors import CounterdError
from counterd.store.files import JobFile
from counterd.store.reader import read_jobs
from counterd.store.service import Overlap, Part
from counterd.studies.fleet import index as index_module
from counterd.studies.fleet import pairs, walk
from counterd.studies.fleet.period import Period
from counterd.studies.fleet.summary import fleet
from counterd.studies.fleet.view import fleet_text
from counterd.studies.runner.executor import Executor
from counterd.studies.runner.forks import Forks
from tests.report.stories import ALONE, ASLEEP, CROWDED, HOUR, tell, write

approx = pytest.approx


def at(hours):
    return datetime.fromtimestamp(1e9 + hours * HOUR, UTC)


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/counterd/fleet.sqlite"


@pytest.fixture
def archive(tmp_path):
    """Four jobs of an hour. In its second half `hog` takes half of `solver`'s CPU."""
    folder = tmp_path / "jobs"
    write(folder / "1/victim.db", "solver-1", [ALONE] * 5 + [CROWDED] * 5)
    write(folder / "1/far.db", "solver-2", host="other", cpus=4)
    write(folder / "2/hog.db", "hog", [ASLEEP] * 5 + [(0.5, 0)] * 5, user="bob")
    write(folder / "2/early.db", "early", [ALONE] * 2 + [ASLEEP] * 8, user="bob", cpus=2)
    return folder


def hours(shares):
    return {share.name: share.core_hours for share in shares}


def test_the_totals_are_those_of_the_story(archive):
    found = fleet(archive)
    assert (found.jobs, found.hosts, found.core_hours) == (4, 2, 8)
    assert hours(found.by_user) == {"ann": 5, "bob": 3}
    assert hours(found.by_application) == {"solver": 5, "early": 2, "hog": 1}
    assert hours(found.by_label)["idle"] == 2
    assert found.unused_core_hours == approx(0.25 + 3 + 0.75 + 1.8)
    assert (found.slowed_jobs, found.lost_hours) == (1, approx(0.25))
    assert found.pairs == [("solver", "hog", "cpu", 1, approx(1.333), approx(0.25))]
    assert sum(sum(cores) for cores in found.load.cores.values()) == approx(8 * 120)


def test_a_job_across_an_end_of_the_period_counts_in_proportion(archive):
    write(archive / "later.db", started_at=1e9 + 2 * HOUR)
    assert fleet(archive, since=at(0.75)).core_hours == approx(2 + 1)
    assert fleet(archive, since=at(1)).jobs == 1
    assert fleet(archive, at(0.5), at(2.25)).core_hours == approx(4 + 0.25)
    assert "No job ran" in fleet_text(fleet(archive, since="7d"))


@pytest.mark.parametrize("week", ["7d", "7 Days", "1w", "168h", "1 week ago", timedelta(7)])
def test_a_week_has_many_spellings(week):
    before = time.time()
    assert before <= Period.between(week, None).since + 7 * 86_400 <= time.time()


@pytest.mark.parametrize("period", [("7", None), ("soon", None), ("3mo", None), ("1d", "2d")])
def test_an_unclear_period_is_refused(period):
    with pytest.raises(CounterdError, match="--since"):
        Period.between(*period)


def test_a_second_call_reads_only_what_changed_and_forgets_what_went(archive, index, monkeypatch):
    monkeypatch.setattr(walk, "_CLOCK_STEP_S", 0.02)
    time.sleep(0.03)
    first = fleet(archive)
    with monkeypatch.context() as patch:
        patch.delattr(index_module, "open_file")
        patch.delattr(walk, "list_folder")
        second = fleet(archive)
    assert (first.files_read, second.files_read) == (4, 0)
    assert second.to_dict() == first.to_dict() | {"files_read": 0}
    assert fleet(archive / "1").files_read == 0
    assert index.stat().st_mode & 0o077 == 0

    (archive / "2/hog.db").unlink()
    (archive / "1/far.db").write_bytes(
        write(index.parent / "far.db", cpus=8, host="b").read_bytes()
    )
    write(archive / "3/new.db", "new", host="other")
    third = fleet(archive)
    assert (third.files_read, third.core_hours, third.pairs) == (2, 12, [])
    with closing(sqlite3.connect(index)) as database:
        assert database.execute("SELECT count(*) FROM files").fetchone() == (4,)


def test_a_culprit_that_is_published_later_is_found(archive, tmp_path):
    (archive / "2/hog.db").rename(tmp_path / "hog.db")
    assert not fleet(archive).pairs
    (tmp_path / "hog.db").rename(archive / "2/hog.db")
    assert fleet(archive).pairs[0].culprit == "hog"


def test_a_loss_is_shared_by_what_each_neighbour_used_at_the_time(tmp_path):
    write(tmp_path / "a/victim.db", "victim", [ALONE] * 5 + [CROWDED] * 5)
    write(tmp_path / "a/most.db", "most", [ASLEEP] * 900 + [(0.375, 0)] * 900, tick_s=2)
    write(tmp_path / "a/some.db", "some", [ALONE] * 5 + [(0.125, 0)] * 5)
    lost = {pair.culprit: pair.lost_core_hours for pair in fleet(tmp_path / "a").pairs}
    assert lost == approx({"most": 0.75 * 0.25, "some": 0.25 * 0.25}, rel=0.01)


def test_a_neighbour_on_other_cpus_did_not_take_them(archive):
    with JobFile.extend(archive / "1/victim.db") as file:
        hog = read_jobs(archive / "2/hog.db")[0].info.uuid
        file.resume_job(*file.jobs()).append("overlaps", [Overlap(hog, 0, 1, 1, 0, False)])
    assert not fleet(archive).pairs


def test_beyond_the_limit_it_says_what_was_not_examined(archive, monkeypatch):
    monkeypatch.setattr(pairs, "MOST_COMPARISONS", 0)
    found = fleet(archive)
    assert not found.pairs
    assert "no culprit was sought" in found.notes[-1]


def test_a_running_job_is_read_again_and_its_snapshot_counts_once(tmp_path):
    (tmp_path / "a").mkdir()
    with JobFile.create(tmp_path / "a/live.db") as file:
        writer = tell(file, finished=False)
        file.commit()
        file.publish(tmp_path / "a/snapshot.db")
        assert fleet(tmp_path / "a").core_hours == 1
        writer.update(elapsed_s=2 * HOUR)
        file.commit()
        found = fleet(tmp_path / "a")
    assert (found.jobs, found.core_hours, found.files_read) == (1, 2, 1)


def test_copies_and_paths_named_twice_count_once(archive):
    shutil.copytree(archive / "1", archive / "copy")
    found = fleet([archive, archive / "2", archive / "1/far.db"])
    assert (found.files, found.jobs, found.core_hours, found.slowed_jobs) == (6, 4, 8, 1)


def test_nodes_are_one_job_and_ranks_hold_no_cores_of_their_own(tmp_path):
    for n in range(2):
        node, rank = Part("slurm 7", "node", size=2), Part("8", "rank", n, 2)
        write(tmp_path / f"a/n{n}.db", "wide", host=f"n{n}", cpus=4, facts={"part": node})
        write(tmp_path / f"a/r{n}.db", "ranks", cpus=64, facts={"part": rank})
    wide, ranks = fleet(tmp_path / "a").by_application
    assert (wide.jobs, wide.core_hours, wide.unused_core_hours) == (1, 8, 6)
    assert (ranks.jobs, ranks.core_hours, ranks.unused_core_hours) == (1, 2, None)


def test_what_a_file_does_not_tell_is_missing_and_not_zero(tmp_path):
    (tmp_path / "perf.csv").write_text(
        "2000,,cycles,100,100.00,,\n900,,instructions,100,100.00,,\n"
    )
    found = fleet(tmp_path / "perf.csv", since="1d")
    assert found.jobs == 1
    assert found.core_hours is found.unused_core_hours is found.lost_hours is None
    assert "not judged" in fleet_text(found)


@pytest.mark.parametrize(
    ("name", "application"),
    [("md_run-17", "md_run"), ("h2o", "h2o"), ("job_12", "(unnamed)"), ("sbatch", "(unnamed)")],
)
def test_an_application_is_a_name_without_its_number(tmp_path, name, application):
    path = write(tmp_path / "a.db", name, origin="daemon")
    assert fleet(path).by_application[0].name == application


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE jobs SET elapsed_s = 'long'",
        "UPDATE jobs SET cpus = 1e999",
        "UPDATE jobs SET name = x'ff'",
        "DROP TABLE facts",
    ],
)
def test_a_file_with_wrong_contents_is_named_and_skipped(archive, damage):
    with closing(sqlite3.connect(archive / "1/far.db")) as database:
        database.executescript(damage)
    for found in (fleet(archive), fleet(archive)):
        assert (found.core_hours, len(found.skipped)) == (4, 1)
        assert "far.db" in found.skipped[0]


def test_an_incomplete_saved_verdict_is_judged_again(archive):
    with closing(sqlite3.connect(archive / "1/far.db")) as database:
        database.executescript("UPDATE facts SET value = json_remove(value, '$.label')")
    assert (fleet(archive).core_hours, fleet(archive).skipped) == (8, [])


def test_a_damaged_index_is_built_again(archive, index):
    fleet(archive)
    whole = index.read_bytes()
    for damaged in (b"rubbish" * 999, whole[:4096] + b"\xff" * (len(whole) - 4096)):
        index.write_bytes(damaged)
        assert fleet(archive).core_hours == fleet(archive).core_hours == 8
        assert fleet(archive).files_read == 0


def test_a_changed_byte_in_the_index_changes_no_figure(archive, index):
    fleet(archive)
    index.write_bytes(index.read_bytes().replace(b"\x03bob", b"\x03rob"))
    found = fleet(archive)
    assert (found.files_read, hours(found.by_user)) == (2, {"ann": 5, "bob": 3})


def test_without_a_cache_folder_it_still_answers(archive, tmp_path):
    (tmp_path / "cache").write_text("a file")
    found = fleet(archive)
    assert (found.core_hours, len(found.pairs)) == (8, 1)
    assert "cannot keep the index" in found.notes[-1]


def test_workers_give_the_same_answer(archive, index):
    pytest.importorskip("distributed")
    (archive / "cut.db").write_bytes((archive / "1/far.db").read_bytes()[:3000])
    alone = fleet(archive)
    index.unlink()
    with Executor(2) as executor:
        assert fleet(archive, executor=executor) == alone
        assert (
            sum(executor.client.run(lambda dask_worker: dask_worker.state.executed_count).values())
            == 5
        )


@pytest.mark.parametrize("fault", [None, "killed", "no fork"])
def test_forks_give_the_same_answer_whatever_befalls_them(archive, index, monkeypatch, fault):
    alone, parent, read_here = fleet(archive), os.getpid(), []
    read_file, fork = index_module._read_file, iter([os.fork])

    def read(name):
        if fault == "killed" and os.getpid() != parent and name.endswith("hog.db"):
            os._exit(1)
        read_here.append(name)
        return read_file(name)

    def fork_once():
        for first in fork:
            return first()
        raise BlockingIOError

    index.unlink()
    monkeypatch.setattr(index_module, "_read_file", read)
    monkeypatch.setattr(index_module, "_FILES_WORTH_A_FORK", 1)
    monkeypatch.setattr(Forks, "workers", 2)
    if fault == "no fork":
        monkeypatch.setattr(os, "fork", fork_once)
    assert fleet(archive, executor=Forks()) == alone
    assert bool(read_here) == bool(fault)


def test_the_command_prints_text_and_json_and_leaves_the_archive_alone(archive, cli):
    write(archive / os.fsdecode(b"\xff.db"), "red\x1b[31m", started_at=time.time() - 2 * HOUR)
    (archive / "empty.db").touch()
    (archive / "slurm-1.out").write_text("hello\n")
    before = sorted(archive.rglob("*"))
    done = cli("report", archive, "--fleet")
    assert "empty.db" in done.stderr
    assert "slurm-1" not in done.stderr
    assert "\x1b" not in done.stdout
    assert done.stdout.splitlines()[-1].split() == ["solver", "hog", "cpu", "1", "1.33", "0.25"]
    recent = json.loads(cli("report", archive, "--since", "7d", "--json").stdout)
    assert (recent["jobs"], recent["files_read"], len(recent["skipped"])) == (1, 0, 1)
    assert sorted(archive.rglob("*")) == before


def test_a_folder_without_jobs_is_an_error(tmp_path):
    (tmp_path / "a").mkdir()
    for name, words in (("a", "no job can be read"), ("b", "does not exist")):
        with pytest.raises(CounterdError, match=words):
            fleet(tmp_path / name)
