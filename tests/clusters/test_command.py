import json
import random

import pytest

from counterd.base.errors import CounterdError
from counterd.base.file_kinds import PLOT_KINDS
from counterd.base.outputs import check_output
from counterd.studies.cluster.study import cluster, group
from counterd.studies.cluster.view import clustering_text, save_clustering
from counterd.studies.members import Member

KINDS = {  # instructions, cache misses and branch misses for each 1,000 cycles
    "dense": (3000, 0.1, 0.1),
    "sparse": (400, 20, 0.1),
    "parser": (1200, 0.1, 30),
}


@pytest.fixture
def jobs(tmp_path):
    """Five runs of each kind, as perf stat writes them. The last of each lacks an event."""
    folder, noise = tmp_path / "jobs", random.Random(0)
    folder.mkdir()
    for kind, rates in KINDS.items():
        for number in range(5):
            names = ["cycles", "instructions", "LLC-load-misses", "branch-misses"]
            lines = [
                f"{round(1e7 * rate * noise.uniform(0.9, 1.1))},,{name},1000,100.00,,\n"
                for name, rate in zip(names, (1000, *rates), strict=True)
            ]
            if number == 4:
                del lines[3 if kind == "sparse" else 2]
            (folder / f"{kind}{number}.csv").write_text("".join(lines))
    return folder


def members(profiles, machine=None):
    return [Member(name, None, "compute", profile, machine) for name, profile in profiles.items()]


def groups_of(found):
    return sorted(sorted(each.members) for each in found.clusters)


def test_groups_are_found_named_and_drawn_and_a_damaged_file_is_skipped(cli, jobs, tmp_path):
    (jobs / "torn.db").write_bytes(b"SQLite format 3\0" + bytes(200))
    done = cli("cluster", "jobs", "--json", "-o", "groups.html")
    assert "torn.db" in done.stderr
    named = {each["members"][0]: each for each in json.loads(done.stdout)["clusters"]}
    for kind in KINDS:
        assert named[f"jobs/{kind}0.csv"]["members"] == [f"jobs/{kind}{n}.csv" for n in range(5)]
        assert named[f"jobs/{kind}0.csv"]["stability"] > 0.85
    assert "many waits for memory loads" in named["jobs/sparse0.csv"]["name"]
    assert "many mispredicted branches" in named["jobs/parser0.csv"]["name"]
    assert "many instructions a cycle" in named["jobs/dense0.csv"]["name"]
    assert "<img" in (tmp_path / "groups.html").read_text()


def test_one_job_is_one_group_that_can_be_drawn(jobs, tmp_path):
    found = cluster([jobs / "dense0.csv", jobs / "dense0.csv"])
    assert [(each.name, len(each.members), each.stability) for each in found.clusters] == [
        ("all alike", 1, None)
    ]
    assert "too small to test" in clustering_text(found)
    save_clustering(found, check_output(tmp_path / "one.png", PLOT_KINDS))
    assert (tmp_path / "one.png").read_bytes().startswith(b"\x89PNG")


def test_nothing_to_group_is_an_error(tmp_path):
    with pytest.raises(CounterdError, match="no readable job"):
        cluster([tmp_path])


def test_one_differing_trait_among_many_equal_ones_makes_two_groups():
    same = dict.fromkeys(["io", "kernel", "sync", "streaming", "scattered", "near_load"], 0.1)
    found = group(members({f"{a}{n}": {**same, "asleep": a} for a in (0, 1) for n in range(2)}))
    assert groups_of(found) == [["00", "01"], ["10", "11"]]
    assert {each.name for each in found.clusters} == {"always busy", "often asleep"}


def test_jobs_with_no_metric_in_common_are_grouped_apart():
    found = group(members({"a": {"ipc": 1}, "b": {"ipc": 1}, "c": {"io": 0}, "d": {}}))
    assert groups_of(found) == [["a", "b"], ["c"], ["d"]]
    assert found.clusters[-1][:2] == ("nothing was measured", ["d"])


def test_calibrated_counters_group_by_program_and_raw_ones_come_with_a_warning():
    calibrated, raw = [], []
    for name, speed in (("old", 0.2), ("new", 3)):
        for program, ipc, rank in (("slow", 1, 0.1), ("fast", 1.5, 0.9)):
            for number in range(3):
                path = f"{program}-{name}{number}"
                raw += members({path: {"ipc": speed * ipc}}, name)
                calibrated += members({path: {"ipc": speed * ipc, "ipc_rank": rank}}, name)
    found = group(calibrated)
    assert [{path[:4] for path in paths} for paths in groups_of(found)] == [{"fast"}, {"slow"}]
    assert not found.remarks
    assert "several machines" in group(raw).remarks[0]


def test_one_path_needs_no_list_and_a_file_counts_once_however_it_is_spelt(jobs, monkeypatch):
    monkeypatch.chdir(jobs.parent)
    assert len(cluster("jobs").coordinates) == 15
    found = cluster(["jobs", jobs, "jobs/../jobs/dense0.csv"])
    assert sorted(found.coordinates.index) == sorted(f"jobs/{f.name}" for f in jobs.iterdir())


def test_a_picture_that_cannot_be_written_is_refused_before_the_work(cli, jobs):
    done = cli("cluster", "jobs", "-o", "nowhere/groups.html", status=1)
    assert ("there is no folder nowhere" in done.stderr, done.stdout) == (True, "")
    (jobs / "dense0.csv").rename(jobs / "run.html")
    assert "twice" in cli("cluster", "jobs/run.html", "-o", "jobs/run.html", status=1).stderr


def test_jobs_of_one_file_are_named_and_an_unmeasured_one_is_not_on_the_map(tmp_path):
    profiles = {"solver": {"ipc": 1}, "parser": {"ipc": 3}, "blank": {}}
    found = group([Member(f"a/b.db#{name[0]}", name, "compute", p) for name, p in profiles.items()])
    assert found.to_dict()["job_names"]["a/b.db#s"] == "solver"
    assert "solver (b.db#s)" in clustering_text(found)
    assert "not compared" in clustering_text(found)
    save_clustering(found, check_output(tmp_path / "map.svg", PLOT_KINDS))
    drawing = (tmp_path / "map.svg").read_text()
    assert ("solver" in drawing, "blank" in drawing) == (True, False)
