import json
import os
import subprocess
import sys

from counterd.collectors.node import Disk, Node, quota_period_us, throttled_periods
from counterd.store.node import NodeRow
from counterd.store.reader import read_jobs


def test_totals_leave_out_partitions_and_missing_pressure(tmp_path):
    for folder in ("proc", "sys/block/sda", "sys/block/loop0"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "proc/stat").write_text(
        "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 1 2 3 50 60 4 5 7 0 0\ncpu2 10 0 0 0 0 0 0 0 0 0\nintr 1\n"
    )
    line = "8 0 {} 1 0 2 3 4 0 6 7 0 9 11 0 0 0 0\n".format
    (tmp_path / "proc/diskstats").write_text(line("sda") + line("sda1") + line("loop0"))
    node = Node(root=tmp_path)
    totals = node.totals()
    node.close()
    assert (totals.busy_us, totals.steal_us[0]) == ({0: 150_000, 2: 100_000}, 70_000)
    assert totals.disks == {"sda": Disk(1024, 3072, 11_000)}
    assert totals.pressure_us == (None, None, None)


def test_quota_files_of_cgroup_version_2(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 200000\n")
    (tmp_path / "cpu.stat").write_text("usage_usec 5\nnr_periods 9\nnr_throttled 4\n")
    assert (quota_period_us(tmp_path), throttled_periods(tmp_path)) == (200_000, 4)


def test_a_real_neighbour_on_the_cpu_that_a_job_pinned_itself_to(cli, tmp_path):
    cpu = min(os.sched_getaffinity(0))
    work = f"import os, time\nos.sched_setaffinity(0, [{cpu}])\nwhile time.process_time() < 0.4: 0"
    # In the job's own session, so that the scheduler weighs the two alike.
    with subprocess.Popen(["taskset", "-c", str(cpu), "sh", "-c", "while :; do :; done"]) as spin:
        try:
            cli("run", "-q", "-o", "job.db", "--", sys.executable, "-S", "-c", work)
        finally:
            spin.kill()
    (job,) = read_jobs(tmp_path / "job.db")
    assert job.rows("node", NodeRow)[-1].cpus == 1
    found = json.loads(cli("classify", "job.db", "--json").stdout)["jobs"][0]["interference"]
    assert (found["detected"], found["cause"]) == (True, "cpu")
