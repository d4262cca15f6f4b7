"""The fleet view of a scheduler's jobs."""

import json
import os
import random
import time
from datetime import timedelta

import pytest

import counterd
from counterd.base.daemon.places import REOPENED, WORK_FOLDER
from counterd.base.plain import plain
from counterd.service.publishing import Audience, announce_addition, opened
from counterd.store.allocation import Allocation
from counterd.studies.fleet.ledger import UNUSED
from counterd.studies.fleet.summary import fleet
from counterd.studies.fleet.view import write_fleet_report
from tests.report.browsing import HOSTILE, visit
from tests.report.scheduled import GIB, accounting, recorded, rows
from tests.report.stories import ASLEEP, HOUR, write

approx, DAY = pytest.approx, 24 * HOUR


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "jobs"


@pytest.fixture
def day(tmp_path):
    return accounting(
        tmp_path / "day.txt",
        rows(1, "ann", cpus=64, busy=1, account="physics"),
        rows(2, "bob", cpus=4, busy=4, gib=256, peak=2),
        rows(3, "cat", cpus=2, busy=2, gpus=2, name=HOSTILE),
        rows(4, "dan", cpus=8, busy=7.9),
    )


def test_accounting_alone_gives_the_unused_hours_and_who_left_them(day):
    found = fleet(day)
    assert (found.jobs, found.core_hours, found.unused_core_hours) == (4, 78, approx(63.1))
    assert (found.memory_gib_hours, found.unused_memory_gib_hours) == (304, 266)
    assert (found.gpu_hours, found.unused_gpu_hours) == (2, 2)
    assert [(s.name, s.core_hours) for s in found.by_account] == [("physics", 64), ("chem", 14)]
    assert [(s.name, s.gpu_hours) for s in found.by_partition] == [("main", 0), ("gpu", 2)]
    assert [(each.id, each.hours_at_most) for each in found.findings] == [
        *(("unused-cpus", 63), ("unused-gpu", 2), ("unused-memory", 254))
    ]
    assert [user.name for user in found.worst_users] == ["ann", "cat", "bob"]
    first, _, last = found.worst_jobs
    assert "1.0 of its 64 CPUs" in first.reason and "--cpus-per-task=1" in first.next_request
    assert "--mem=2600M" in last.fix


def test_filters_combine(day, cli):
    assert fleet(day, account="chem", partition="main").jobs == 2
    assert fleet(day, user=["ann", "bob"]).core_hours == 68
    assert json.loads(cli("report", day, "--partition", "gpu", "--json").stdout)["jobs"] == 1
    assert "No job with user eve" in cli("report", day, "--user", "eve").stdout


def test_the_columns_find_what_each_jobs_own_verdict_does(tmp_path):
    chance = random.Random(1)
    states = ["COMPLETED"] * 4 + ["FAILED", "TIMEOUT", "OUT_OF_MEMORY", "RUNNING"]

    def any_job(job):
        cpus, gib, gpus = 2 ** chance.randrange(5), 2 ** chance.randrange(5), chance.randrange(3)
        used = [round(amount * chance.random(), 2) + 0.01 for amount in (cpus, gib, gpus)]
        return rows(
            job, "u", cpus, used[0], gib, used[1], gpus, used[2], state=chance.choice(states)
        )

    ledger = fleet(accounting(tmp_path / "any.txt", *map(any_job, range(1, 400)))).ledger
    for name in UNUSED.values():
        have = [row for row in range(len(ledger)) if name in dict(ledger.record(row).savings)]
        assert len(have) > 20 and ledger.savings[name].jobs.tolist() == have


def test_a_task_is_told_what_does_for_its_whole_array(tmp_path):
    tasks = rows("5_1", cpus=1, gib=64, peak=1), rows("5_2", cpus=1, gib=64, peak=8)
    worst = fleet(accounting(tmp_path / "array.txt", *tasks)).worst_jobs[0]
    assert worst.job == "5_1" and "--mem=10G" in worst.fix and "--mem=10G" in worst.next_request


def test_a_job_in_two_saved_files_counts_once_and_each_attempt_counts(tmp_path):
    march = accounting(tmp_path / "march.txt", rows(1), rows(2, state="REQUEUED"))
    april = accounting(tmp_path / "april.txt", rows(1), rows(2, start=10**9 + DAY))
    assert fleet([march, april]).jobs == fleet(tmp_path).jobs == 3


def test_a_node_without_a_record_is_unused_unless_the_folder_is_one_nodes(archive):
    recorded(archive, 7, nodes=2, tasks=2, cpus=2, cpus_per_node=1)
    assert (fleet(archive).core_hours, fleet(archive).unused_core_hours) == (2, 1)
    (archive / WORK_FOLDER).mkdir()
    assert (fleet(archive).core_hours, fleet(archive).unused_core_hours) == (1, 0)


def test_a_node_whose_work_was_missed_is_not_unused(archive):
    for host, ticks in (("a", []), ("b", [ASLEEP] * 10)):
        recorded(archive, 7, ticks, host=host, nodes=2, tasks=2, cpus=2, cpus_per_node=1)
    assert fleet(archive).unused_core_hours is None


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [((1.0, 0), ASLEEP, "worked on 1"), ((0, 0), (0, 0), "did nothing on any")],
)
def test_an_idle_node_is_named_as_the_reason(archive, first, second, words):
    for host, tick in (("a", first), ("b", second)):
        recorded(archive, 7, [tick] * 10, host=host, nodes=2, tasks=2, cpus=2, cpus_per_node=1)
    (job,) = fleet(archive).worst_jobs
    assert job.reason == f"It {words} of its 2 nodes." and "--nodes=1" in job.next_request


def test_attempts_and_clusters_are_jobs_of_their_own(archive):
    recorded(archive, 7, state="REQUEUED")
    recorded(archive, 7, host="b", start=1e9 + HOUR, attempt=2)
    recorded(archive, 7, host="c", cluster="other")
    assert (fleet(archive).jobs, fleet(archive, cluster="other").jobs) == (3, 1)


def test_a_record_and_its_row_are_one_job(archive, day):
    recorded(archive, 4, state=None, account=None, cpus=None, memory=None)
    recorded(archive, 1, cpus=64, memory=16 * GIB)
    found = fleet([archive, day])
    assert (found.jobs, found.core_hours) == (4, 78)
    assert {s.name: s.jobs for s in found.by_account} == {"physics": 1, "chem": 3}


def test_sacct_is_asked_to_complete_records_or_for_everything(archive, day, tmp_path, monkeypatch):
    recorded(archive, 1, state=None, cpus=None)
    (tmp_path / "sacct").write_text(f"#!/bin/sh\nexec /bin/cat {day}\n")
    (tmp_path / "sacct").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert [each.name for each in fleet(archive).by_state] == ["COMPLETED"]
    assert [each.name for each in fleet(archive, sacct=False).by_state] == [None]
    assert (fleet(archive).jobs, fleet(archive, sacct=True).jobs) == (1, 4)
    (tmp_path / "sacct").write_text("#!/bin/sh\necho no database >&2; exit 1\n")
    assert "no database" in fleet(archive).notes[-1]


@pytest.mark.parametrize("told", [{"allocation": plain(Allocation("slurm", "7", cpus=4))}, {}])
def test_a_job_that_the_daemon_and_run_both_recorded_counts_once(archive, told):
    recorded(archive, 7, cpus=4)
    write(archive / "own.db", ticks=[(1.0, 0)] * 9, started_at=1e9 + 5, cpus=4, facts=told)
    assert (fleet(archive).jobs, fleet(archive).core_hours) == (1, 4)
    write(archive / "elsewhere.db", host="laptop")
    assert fleet(archive).jobs == 2


def test_findings_in_the_code_are_ranked_by_what_they_could_save(archive, monkeypatch):
    from counterd.classifiers.findings.found import Found
    from counterd.verdict.steps import findings

    for job, cpus, found in (
        (1, 1, Found("", 0.9, None, 10.0, id="unoptimised")),
        (2, 1, Found("", 0.9, None, 2.0, id="unoptimised")),
        (3, 8, Found("", 0.5, None, None, {"size": 8}, "serial")),
    ):
        monkeypatch.setattr(findings, "findings_of", lambda _, found=found: [found])
        recorded(archive, job, cpus=cpus)
    ranked = [(each.id, each.jobs, each.hours_at_most) for each in fleet(archive).findings]
    assert ranked == [("serial", 1, 4), ("unoptimised", 2, approx(1.4))]


def test_a_week_does_not_look_into_older_folders(archive, monkeypatch):
    now, week = time.time(), timedelta(7)
    old = [recorded(archive, job, start=now - (job + 20) * DAY).parent for job in range(1, 4)]
    for job, folder in enumerate(old, 1):
        os.utime(folder, (now - (job + 19) * DAY,) * 2)
    recorded(archive, 9, start=now - DAY)
    assert (fleet(archive, week).jobs, fleet(archive, week).files) == (1, 1)
    (archive / REOPENED).mkdir()
    fleet(archive, week)
    with monkeypatch.context() as patch:
        looked_at, stat = [], os.stat
        patch.setattr(os, "stat", lambda path, **k: looked_at.append(path) or stat(path, **k))
        assert fleet(archive, week).jobs == 1
    assert looked_at and not {*map(str, old)} & {*map(os.fsdecode, looked_at)}
    assert fleet(archive).jobs == 4

    with opened(archive) as root:  # job 1 runs again
        announce_addition(root, old[0].relative_to(archive) / "any.db", Audience())
    recorded(archive, 1, start=now - DAY, attempt=2)
    assert fleet(archive, week).jobs == 2


def test_the_page_sorts_filters_and_opens_a_job(day, tmp_path, browser):
    write_fleet_report(fleet(day), tmp_path / "page.html")
    tab, complaints = visit(browser, tmp_path / "page.html")
    errors, jobs = [], tab.locator(".browser")
    tab.on("pageerror", lambda error: errors.append(error))

    def first_column(table):
        return [text.strip() for text in table.locator("td:first-child").all_inner_texts()]

    assert first_column(jobs) == ["1", "3", "2", "4"]
    jobs.get_by_role("button", name="unused GiB-hours").click()
    assert first_column(jobs)[0] == "2"
    users = tab.locator("h2:text-is('By user') + .scroll")
    for expected in (["ann", "dan", "bob", "cat"], ["cat", "bob", "dan", "ann"]):
        users.get_by_role("button", name="core-hours").click()
        assert first_column(users) == expected
    jobs.get_by_label("account").select_option("chem")
    jobs.get_by_label("Search").fill("sim")
    assert sorted(first_column(jobs)) == ["2", "4"]
    users.get_by_role("button", name="ann").click()
    assert first_column(jobs) == ["1"]
    jobs.get_by_role("button", name="1", exact=True).click()
    assert "--cpus-per-task=1" in jobs.locator(".opened").inner_text()
    tab.get_by_role("button", name="unused-gpu").click()
    assert HOSTILE[:30] in jobs.locator("tbody").inner_text()
    assert (complaints, errors, tab.title()) == ([], [], "The fleet · counterd")


@pytest.mark.parametrize(
    ("told", "efficiency"),
    [({}, 0.1), ({"lacks_start": True}, None), ({"gaps": [(0, 2 * HOUR)]}, None)],
    ids=["joined-late", "daemon-came-late", "daemon-was-down"],
)
def test_time_without_a_daemon_is_not_taken_for_idle(tmp_path, told, efficiency):
    identity = {"scheduler": "slurm", "job": "7", "cgroup": "job_7", "boot": ""} | told
    path = recorded(tmp_path, 7, more={"service": identity}, elapsed_s=10 * HOUR)
    found = counterd.classify(path).request.efficiency.cpus
    assert found == (efficiency and pytest.approx(efficiency, rel=0.1))
    assert (fleet(tmp_path).unused_core_hours is None) == (efficiency is None)
