"""The one rule for JOB arguments."""

from pathlib import Path

import pytest

import counterd
from counterd.base.errors import CounterdError
from counterd.inputs.jobs import open_jobs
from counterd.store.files import JobFile
from counterd.studies.fleet import records
from counterd.studies.members import read_members
from tests.report.stories import tell


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("jobs/a").mkdir(parents=True)
    for name in ("a/1.db", "a.db", ".hidden.db"):
        with JobFile.create(Path("jobs", name)) as store:
            tell(store, name)
    Path("jobs/notes.txt").write_text("nothing to see")
    Path("jobs/soft.db").symlink_to("a.db")
    Path("jobs/hard.db").hardlink_to("jobs/a.db")


def names(paths, **options):
    return [job.info.name for job in open_jobs(paths, **options)]


def test_every_reader_takes_each_file_once():
    paths = ["jobs", "jobs/a", "jobs/../jobs/a.db", Path("jobs").absolute()]
    assert names(paths) == ["a/1.db", "a.db"]
    assert len(counterd.classify_all(*paths)) == len(read_members(paths)[0]) == 2
    assert counterd.export(paths, "out.csv") == len(counterd.import_files(paths, "all.db")) == 2
    assert counterd.fleet(paths).files == 3  # with notes.txt
    assert len(counterd.read_measurements("jobs/a.db", "jobs/soft.db")) == 1


@pytest.mark.parametrize(
    ("paths", "needs_named", "is_skipped"),
    [
        (["jobs"], True, True),
        (["jobs/a.db", "jobs/bad.db"], False, True),
        (["jobs/a.db", "jobs/bad.db"], True, False),
        (["jobs/bad.db"], False, False),
    ],
)
def test_when_a_bad_file_is_skipped(paths, needs_named, is_skipped):
    Path("jobs/bad.db").write_bytes(Path("jobs/a.db").read_bytes()[:3000])
    with pytest.raises(CounterdError, match=r"bad\.db"):
        names(paths, needs_named=needs_named)
    problems = []
    if is_skipped:
        assert "a.db" in names(paths, skipped=problems.append, needs_named=needs_named)
    else:
        with pytest.raises(CounterdError, match=r"bad\.db"):
            names(paths, skipped=problems.append, needs_named=needs_named)
    assert ["bad.db" in problem for problem in problems] == ([True] if is_skipped else [])


def test_a_missing_path_and_finding_nothing_are_errors():
    Path("empty").mkdir()
    for paths, cause in ((["jobs", "gone"], "does not exist"), (["empty"], "no readable job")):
        with pytest.raises(CounterdError, match=cause):
            names(paths, skipped=print)


def test_a_slip_of_ours_in_the_fleet_is_not_called_damage(monkeypatch):
    monkeypatch.setattr(records, "_application", lambda *_: {}["slip"])
    with pytest.raises(KeyError, match="slip"):
        counterd.fleet("jobs")
