"""Verdicts on jobs whose second-by-second story is written here, so that the truth is known."""

import json
import os
import time
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.classifiers.core.contention import Span, cpu_loss, hypervisor_loss
from counterd.report.judging import judge, verdict_of
from counterd.store.counters import EventRow, Reading
from counterd.store.facts import REMOTE_FOLDER
from counterd.store.files import JobFile
from counterd.store.history import EARLIER_RUNS
from counterd.store.node import DiskRow, NodeRow
from counterd.store.rows import JobInfo, TickEnd, Usage
from counterd.store.samples import FunctionRow, SampleRow
from counterd.store.service import LOCAL_RANKS
from counterd.store.writer import Store
from counterd.verdict import history
from counterd.verdict.host import judge_host
from counterd.verdict.measurements import Measurements
from counterd.verdict.steps.interference import add_interference

MB = 1 << 20


def second(cpu=1.0, wait=0.0, others=0.0, elsewhere=0.0, **more):
    return {"cpu": cpu, "wait": wait, "others": others, "elsewhere": elsewhere, **more}


def record(seconds, store=None, name="job", started_at=1e9):
    writer = (store or Store(None)).add_job(
        JobInfo(name, "run", name, "node", "ann", started_at, len(seconds), 0, finished=True)
    )
    sites = [(site, site >> 1, 0, "move") for site in range(4)]
    if "light" in seconds[0]:
        writer.append("functions", [FunctionRow(n, "solver", None, None) for n in range(2)])
        writer.insert("sites", ["site", "function", "place", "kind"], sites)
    for tick, s in enumerate(seconds):
        us = {key: round(1e6 * value) for key, value in s.items() if isinstance(value, float)}
        traffic = s.get("read", 0), s.get("written", 0), s.get("moved", 0)
        used = Usage(tick, us["cpu"], 0, us["wait"], us.get("disk_wait", 0), *traffic)
        busy, throttled = us["cpu"] + us["others"], us.get("throttled", 0)
        node = NodeRow(
            tick, s.get("cpus", 1), busy, us.get("steal", 0), us["elsewhere"], 0, throttled
        )
        writer.append("ticks", [TickEnd(tick, (tick + 1) * 10**6)])
        writer.append("usage", [used._replace(memory_kb=s.get("memory_kb", 50_000))])
        writer.append("node", [node])
        writer.append("disks", [DiskRow(tick, *disk) for disk in s.get("disks", [])])
        if "light" in s:
            site = 2 * s.get("function", 0)
            heavy = SampleRow(tick, site + 1, 400 - s["light"], 16_000)
            writer.append("samples", [SampleRow(tick, site, s["light"], None), heavy])
    return writer


def judged(seconds, label="compute", earlier=(), folder=None):
    for past in (*earlier, seconds):
        writer = record(past)
        if earlier:
            history.update_history(writer, ["solver"], folder)
    measured = Measurements(writer.job())
    verdict = verdict_of(add_interference(measured, replace(judge_host(measured), label=label)))
    assert verdict.label == label
    return verdict.interference


def test_a_cpu_neighbour_is_found_with_its_cost_and_its_time():
    found = judged([second()] * 10 + [second(0.5, 0.5, 0.5)] * 10 + [second()] * 5)
    assert (found["detected"], found["cause"], found["slowdown"]) == (True, "cpu", 1.25)
    assert found["low"] < 1.25 < found["high"] < 1.3
    assert [(each["start_s"], each["end_s"]) for each in found["when"]] == [(10, 20)]


@pytest.mark.parametrize(
    ("each", "own"),
    [
        (second(2.0, 6.0, cpus=2), "8 share 2 CPUs"),
        (second(1.0, 3.0, elsewhere=3.0), "4 share 1 CPU"),
        (second(0.5, 0.5, 0.5, throttled=1.0), "quota"),
        (second(0.1, 0.0, 0.9), None),
        (second(1.0, 1.0, cpus=2), None),
    ],
    ids=["too many threads", "pinned", "quota", "asleep", "both threads on one of two CPUs"],
)
def test_what_a_job_does_to_itself_is_not_blamed_on_others(each, own):
    found = judged([each] * 10)
    assert (found["detected"], found["slowdown"]) == (False, 1)
    assert own in found["own"][0] if own else not found["own"]


def test_a_neighbour_of_an_oversubscribed_job_costs_only_what_it_took():
    assert judged([second(0.8, 3.2, 0.2)] * 10)["slowdown"] == 1.25


def test_ranks_that_share_a_cpu_do_not_blame_each_other():
    writer = record([second(0.5, 0.5, 0.5)] * 10)
    writer.set_fact(LOCAL_RANKS, 2)
    assert judge(writer.job()).interference["slowdown"] == 1


def test_stolen_time_is_the_hypervisors():
    found = judged([second(0.75, steal=0.25)] * 10)
    assert (found["cause"], found["slowdown"]) == ("hypervisor", 1.333)


def test_an_hour_lost_in_a_long_job_is_told():
    found = judged([second()] * 9000 + [second(0.5, 0.5, 0.5)] * 700)
    assert found["detected"]
    assert found["lost_s"] == pytest.approx(350)


@given(*[st.floats(0, 64)] * 4, st.integers(1, 64), st.integers(1, 200))
def test_a_loss_lies_within_its_interval_and_within_the_span(cpu, wait, busy, steal, cpus, threads):
    span = Span(0, 1, min(cpu, cpus), wait, busy_s=busy, cpus=cpus, threads=threads)
    for loss in cpu_loss(span), hypervisor_loss(span._replace(steal_s=min(steal, cpus))):
        assert 0 <= loss.low_s <= loss.lost_s <= min(loss.high_s, 1 + 1e-9)


def reading(*disks, wait=0.8):
    return second(0.1, disk_wait=wait, read=100 * MB, disks=disks)


def test_a_busy_disk_is_blamed_only_if_the_job_needs_that_disk():
    busy, own = ("sda", 900 * MB, 0, 1_600_000), ("sdb", 100 * MB, 0, 800_000)
    found = judged([reading(busy)] * 10, "io")
    assert (found["cause"], found["slowdown"]) == ("disk", 1.667)
    assert judged([reading(busy, own)] * 10, "io")["detected"] is False
    assert judged([second(disks=[busy])] * 10)["detected"] is False


def test_storage_that_is_not_on_this_node_cannot_be_judged():
    assert judged([reading()] * 10, "io")["not_judged"] == ["disk"]
    writer = record([reading(("sda", 900 * MB, 0, 1_600_000))] * 10)
    writer.set_fact(REMOTE_FOLDER, True)
    assert judge(writer.job()).interference["detected"] is None


def test_a_jobs_own_buffered_writes_are_not_a_neighbours():
    flushing = second(0.0, disk_wait=1.0, disks=[("sda", 0, 200 * MB, 30_000_000)])
    assert judged([second(written=500 * MB)] * 2 + [flushing] * 5, "io")["detected"] is False


def test_with_nothing_to_compare_the_cache_cannot_be_judged():
    found = judged([second(elsewhere=1.0)] * 10, "memory-latency")
    assert (found["detected"], found["slowdown"]) == (None, None)
    assert found["not_judged"] == ["cache", "memory-bandwidth"]
    assert judged([second()] * 10, "memory-latency")["detected"] is False


def test_a_phase_is_compared_with_itself_alone_but_not_with_another():
    quiet, crowded = second(light=200), second(light=100, elsewhere=1.0)
    found = judged([quiet] * 10 + [crowded] * 10, "cache")
    assert (found["cause"], found["slowdown"]) == ("cache", 1.333)
    assert found["when"][0]["start_s"] == 10
    assert judged([quiet] * 10 + [{**crowded, "function": 1}] * 10, "cache")["detected"] is None
    assert judged([quiet] * 10 + [{**crowded, "light": 198}] * 10, "cache")["detected"] is None


@pytest.mark.parametrize(("misses", "cause"), [(10, "memory-bandwidth"), (25, "cache")])
def test_counters_tell_cache_from_bandwidth(misses, cause):
    writer = record([second()] * 5 + [second(elsewhere=1.0)] * 5)
    names = ("instructions", "branches", "LLC-load-misses")
    writer.append("events", [EventRow(0, slot, name) for slot, name in enumerate(names)])
    for tick, (work, mpki) in enumerate([(3e9, 10)] * 5 + [(2e9, misses)] * 5):
        writer.append(
            "readings", [Reading(0, tick, 10**9, 10**9, work, work / 9, work * mpki / 1e3)]
        )
    found = judge(writer.job()).interference
    assert (found["cause"], found["slowdown"]) == (cause, 1.2)


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (second(light=100, elsewhere=1.0), (True, 1.5)),
        (second(light=150, elsewhere=1.0), (False, 1)),
        (second(light=100), (False, 1)),
        (second(light=100, elsewhere=1.0, memory_kb=90_000), (None, None)),
    ],
    ids=["slowed", "more work", "nobody else ran", "another input"],
)
def test_earlier_runs_show_what_the_same_work_costs(tmp_path, now, expected):
    found = judged([now] * 15, "cache", [[second(light=150)] * 10] * 3, tmp_path)
    assert (found["detected"], found["slowdown"]) == expected


def test_on_a_node_that_is_never_quiet_only_an_unusual_run_is_judged(tmp_path):
    usual = [second(light=150, elsewhere=1.0)] * 10
    assert judged(usual, "cache", [usual] * 3, tmp_path)["detected"] is None
    slow = [second(light=100, elsewhere=1.0)] * 15
    assert judged(slow, "cache", [usual], tmp_path)["slowdown"] == 1.5


def test_history_holds_no_command_and_forgets_an_edited_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, counts = tmp_path / "secret.dat", []
    for text, modified in (("1", 1), ("1", 1), ("2", 2)):
        data.write_text(text)
        os.utime(data, (modified, modified))
        writer = record([second()] * 2, started_at=time.time())
        history.update_history(writer, ["solver", f"--input={data}"], tmp_path / "history")
        counts.append(len(writer.job().fact(EARLIER_RUNS)))
    assert counts == [0, 1, 0]
    assert not any("secret" in file.read_text() for file in (tmp_path / "history").iterdir())


@pytest.mark.parametrize(
    ("change", "is_compared"),
    [
        ("INCAR", False),
        ("mesh/fine.dat", False),
        ("../inputs/included.nml", False),
        ("STEPS=20", False),
        ("SLURM_ARRAY_TASK_ID=2", False),
        ("SLURM_JOB_ID=2", True),
        ("all.log", True),
        ("result-2.txt", True),
        ("unread.csv", True),
    ],
)
def test_history_is_not_used_once_an_unnamed_input_changes(
    tmp_path, monkeypatch, change, is_compared
):
    (tmp_path / "work/mesh").mkdir(parents=True)
    (tmp_path / "inputs").mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def write(name, modified):
        Path(name).touch()
        os.utime(name, (modified, modified))
        if name != "unread.csv":
            Path(name).read_text()

    def earlier_runs():
        writer = record([second()] * 2)
        history.update_history(writer, ["solver", "../inputs/a.nml"], tmp_path / "work/history")
        return len(writer.job().fact(EARLIER_RUNS))

    inputs = ["INCAR", "mesh/fine.dat", "../inputs/a.nml", "../inputs/included.nml"]
    for name in [*inputs, "all.log", "unread.csv"]:
        write(name, 1)
    if change == "unread.csv" and Path("INCAR").stat().st_atime == 1:
        pytest.skip("this file system keeps no times of access")
    earlier_runs()
    monkeypatch.setenv(*change.split("=")) if "=" in change else write(change, 2)
    assert [earlier_runs(), earlier_runs()] == ([1, 2] if is_compared else [0, 1])


def test_a_run_that_moved_other_amounts_of_data_did_other_work(tmp_path):
    quiet, now = second(light=150, moved=9 * MB), second(light=100, elsewhere=1.0, moved=9 * MB)
    assert judged([now] * 15, "cache", [[quiet] * 10] * 3, tmp_path)["detected"] is None
    assert judged([now | {"moved": 6 * MB}] * 15, "cache", [[quiet] * 10], tmp_path)["detected"]


def test_the_culprit_is_the_job_that_was_busy_at_the_time(cli, tmp_path):
    stories = {
        "victim": [second()] * 10 + [second(0.5, 0.5, 0.5)] * 10,
        "earlier": [second()] * 9 + [second(0.0)] * 11,
        "culprit": [second(0.0)] * 10 + [second(0.5)] * 10,
    }
    for name, seconds in stories.items():
        with JobFile.create(tmp_path / f"{name}.db") as store:
            record(seconds, store, name)
    (slowed,) = json.loads(cli("interference", "culprits", ".", "--json").stdout)["slowed"]
    assert (slowed["name"], [each["name"] for each in slowed["culprits"]]) == (
        "victim",
        ["culprit"],
    )
    assert "culprit (ann, 100%)" in cli("interference", "culprits", ".").stdout
