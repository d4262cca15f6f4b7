"""What the daemon reads of a job adds up, however seldom it reads, and agrees with `run`."""

import os
import subprocess
import sys
import time
from contextlib import closing
from itertools import accumulate
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.daemon import EVENTS
from benchmarks.node_rig import until
from counterd.collectors import cgroup
from counterd.collectors.counters.groups import unpack
from counterd.recording.cgroup_accounting import CgroupAccounting
from counterd.recording.spreading import Weights, append_spread
from counterd.recording.starvation import Starvation
from counterd.report.judging import judge
from counterd.store.reader import read_jobs
from counterd.store.rows import JobInfo, Usage
from counterd.store.writer import Store
from tests.service.test_daemon import record, running

SPIN = "i=0; while [ $i -lt {} ]; do i=$((i+1)); done"
FOREVER = "while :; do :; done"
VERSION_1 = "freezer", "cpuacct"


def asleep_share(job):
    """Of the time from its first work on."""
    query = (
        """SELECT tick, user_us + system_us, cpu_wait_us, disk_wait_us FROM usage WHERE job = ?1"""
    )
    rows, ends = list(job.query(query)), [0, *job.tick_ends]
    used_us = accumulate(cpu_us for _, cpu_us, *_ in rows)  # a starved job has little in any tick
    first = next(tick for (tick, *_), us in zip(rows, used_us, strict=True) if us > 20_000) + 1
    awake_us = sum(each or 0 for tick, *times in rows if tick >= first for each in times)
    return 1 - awake_us / 1e6 / (ends[-1] - ends[first])


@given(st.lists(st.integers(0, 10**10), min_size=1, max_size=40), st.integers(0, 2**50))
def test_a_spread_reading_keeps_its_totals_levels_and_gaps(weights, amount):
    writer, count = Store("memory").add_job(JobInfo("job", "daemon")), len(weights)
    row = Usage(count + 4, user_us=amount, system_us=0, threads=3)
    append_spread(writer, "usage", row, count, {"user_us": Weights(weights)})
    query = "SELECT tick, user_us, system_us, read_bytes, threads FROM usage WHERE job = ?1"
    ticks, parts, *rest = zip(*writer.job().query(query), strict=True)
    assert ticks == tuple(range(5, count + 5)) and sum(parts) == amount
    assert list(map(set, rest)) == [{0}, {None}, {3}]
    for part, weight in zip(parts, weights, strict=True) if any(weights) else ():
        assert part == pytest.approx(amount * weight / sum(weights), abs=2)


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=20))
def test_packed_counts_do_not_disturb_each_other(counts):
    assert unpack(sum(each << 64 * n for n, each in enumerate(counts)), len(counts)) == counts


def test_every_tick_has_its_rows_and_a_job_keeps_its_phases(rig):
    rig.start(f'interval = 0.05\nevents = "{EVENTS}"\n[sampling]\nmode = "off"')
    spin = SPIN.format(400_000)
    job = rig.launch("phases", "sh", "-c", f"read go; sleep 1.5; {spin}; sleep 1; {spin}")
    until(lambda: running(rig))
    job.communicate(b"go\n")
    used_us = int((rig.bases[0] / "phases/cpu.stat").read_text().split()[1])
    rig.remove("phases")
    found = record(rig, "phases")
    query = """
        SELECT user_us + system_us, coalesce(v0 / 1000, 0), busy_us FROM ticks
        LEFT JOIN usage USING (job, tick) LEFT JOIN node USING (job, tick)
        LEFT JOIN (SELECT * FROM readings WHERE grp = 0) USING (job, tick) WHERE job = ?1"""
    accounted, counted, busy = zip(*found.query(query), strict=True)
    assert len(accounted) > 12 and None not in accounted + busy
    assert sum(accounted) == pytest.approx(used_us, rel=0.02)
    misplaced = sum(abs(a - c) for a, c in zip(accounted, counted, strict=True))
    assert misplaced < 0.15 * used_us + 2 * abs(sum(counted) - used_us)
    counts = found.facts["verdict"]["counts"]
    assert counts["minor-faults"] > 0 == counts["emulation-faults"]  # of the second row of events


@pytest.mark.parametrize(
    ("controllers", "script", "margin"),
    [
        (("",), FOREVER, 0.15),
        (VERSION_1, FOREVER, 0.15),
        (VERSION_1, f"while :; do sh -c '{SPIN.format(150_000)}'; done", 0.35),
    ],
    ids=["v2", "v1", "v1 with short processes"],
)
def test_on_a_crowded_cpu_a_process_that_ends_did_not_sleep(
    make_rig, cli, tmp_path, controllers, script, margin
):
    rig = make_rig(*controllers).start('[sampling]\nmode = "off"')
    pinned = "taskset", "-c", str(max(os.sched_getaffinity(0)))
    work = *pinned, "timeout", "3.7", "sh", "-c", script  # ends late in the tick from 2 to 4 s
    rig.launch("hog", *pinned, "sh", "-c", FOREVER)
    job = rig.launch("victim", *work)
    cli("run", "-o", "run.db", "--", *work, status=124)
    job.communicate()
    until(lambda: "victim" not in running(rig))
    rig.remove("victim")
    (by_run,), by_daemon = read_jobs(tmp_path / "run.db"), record(rig, "victim")
    assert asleep_share(by_daemon) < max(0, asleep_share(by_run)) + margin


def test_a_crowd_that_comes_in_the_last_tick_is_no_sleep(make_rig):
    rig = make_rig(*VERSION_1).start('[sampling]\nmode = "off"')
    pinned = "taskset", "-c", str(max(os.sched_getaffinity(0)))
    crowd = f"sleep 2; for _ in 1 2 3 4; do timeout 2 sh -c '{FOREVER}' & done; wait"
    job = rig.launch("victim", *pinned, "timeout", "3.7", "sh", "-c", FOREVER)
    subprocess.run([*pinned, "sh", "-c", crowd], check=True)
    job.communicate()
    until(lambda: "victim" not in running(rig))
    rig.remove("victim")
    assert asleep_share(record(rig, "victim")) < 0.15


@pytest.mark.parametrize(
    ("ticks", "waits"),
    [
        ([(3, 990, "ready"), (0, 0, "ready"), (3, 1500, "ready"), (1, 0, "gone")], 3993),
        ([(3, 990, "ready"), (0, 0, "ready"), (3, 1500, "asleep"), (1, 0, "gone")], 2490),
        ([(0, 0, "ready"), (3, 1, "asleep"), (3, 1, "ready"), (3, 1, "ready"), (1, 0, "gone")], 3),
        ([(0, 0, "gone")] * 3, 0),
    ],
    ids=["starved to the end", "then asleep", "met as it wakes", "between steps"],
)
def test_a_wait_that_has_not_ended_counts_once_and_none_is_invented(ticks, waits):
    """Ticks of 1,000: the job's CPU time, what the kernel booked, and its state at the end."""
    starvation, total, state = Starvation(lambda: state == "ready", lambda: state == "gone"), 0, ""
    for cpu, booked, state in ticks:  # noqa: B007
        total += starvation.wait_us(1000, cpu, booked)
    assert total == pytest.approx(waits, abs=5)


def test_short_processes_wait_as_the_last_that_were_met_alive():
    known = SimpleNamespace(_met_run_us=0.0, _met_wait_us=0.0, _states=["ready"])
    met = [(12_000, 24_000), (0, 0), (0, 0)]
    waits = [CgroupAccounting._as_the_living(known, 1e6, 300_000, *each) for each in met]
    assert waits == [576_000, 600_000, 600_000]


def test_a_starved_job_that_ends_did_not_sleep(make_rig):
    """It gets a few milliseconds a tick, and version 1 has no pressure to tell of its waits."""
    rig = make_rig(*VERSION_1).start('[sampling]\nmode = "off"')
    pinned = "taskset", "-c", str(max(os.sched_getaffinity(0)))
    with subprocess.Popen([*pinned, "timeout", "60", "sh", "-c", FOREVER]) as hog:
        try:
            job = rig.launch("starved", *pinned, "chrt", "--idle", "0", "sh", "-c", FOREVER)
            until(lambda: "starved" in running(rig))
            time.sleep(6)  # late in the tick from 4 to 7 s
            job.kill()
            job.communicate()
        finally:
            hog.terminate()
    rig.remove("starved")
    assert judge(record(rig, "starved")).time.asleep < 0.25


def test_version_1_has_system_time_where_usage_sys_stays_0(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroup, "hierarchies", dict)
    files = {"usage": "3000000000\n", "usage_sys": "0\n", "stat": "user 50\nsystem 250\n"}
    for name, text in files.items():
        (tmp_path / f"cpuacct.{name}").write_text(text)
    (tmp_path / "tasks").touch()
    with closing(cgroup.CpuTime(cgroup.Cgroup(str(tmp_path)))) as cpu_time:
        assert cpu_time.read() == (3_000_000, 250_000_000 // os.sysconf("SC_CLK_TCK"))


def test_version_1_calls_a_job_in_the_kernel_so(make_rig):
    rig = make_rig(*VERSION_1).start("interval = 0.1")
    reader = "import os\nfor _ in range(600): os.urandom(1 << 20)"
    rig.launch("random", sys.executable, "-S", "-c", reader).communicate()
    until(lambda: not running(rig))
    rig.remove("random")
    assert record(rig, "random").facts["verdict"]["label"] == "kernel"
