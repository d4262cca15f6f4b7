"""counterd is upgraded on a node while a job runs there."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks.node_rig import Rig, until
from counterd.collectors.cgroup import hierarchies, locate
from counterd.service.live import LiveStore
from counterd.store.live import open_live
from counterd.store.reader import read_jobs
from counterd.store.versions import FORMAT_VERSION
from tests.store.conftest import FORMAT_1
from tests.store.raw import execute


def left_by_the_old_daemon(state):
    """Its database as it was when it was killed, and the job that was running then."""
    live = Path(shutil.copytree(FORMAT_1 / "live", state / ".work"), "live.sqlite")
    (job,) = [job for job in read_jobs(live) if job.info.name == "long"]
    return live, job


def usage_rows(live, old):
    """Under load there may be many ticks before the first reading of the accounting."""
    (job,) = [job for job in read_jobs(live) if job.info.uuid == old.info.uuid]
    return len(list(job.table("usage")))


def test_a_new_daemon_goes_on_with_the_old_ones_job(tmp_path, perf_events):
    if os.geteuid() or not os.access(hierarchies().get("") or "", os.W_OK):
        pytest.skip("needs root and writable cgroups (v2)")
    with Rig(tmp_path) as rig:
        live, old = left_by_the_old_daemon(rig.state)
        rig.launch("long", "sh", "-c", "while sleep 0.01; do :; done")
        here_and_now = {
            "cgroup": locate(str(rig.bases[0] / "long"))[1],
            "boot": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            "origin": time.monotonic() - old.tick_ends[-1],
        }
        identity = json.dumps(old.facts["service"] | here_and_now)
        change = "UPDATE facts SET value = ? WHERE job = ? AND key = 'service'"
        execute(live, change, identity, old.id)
        rig.start("interval = 0.1")
        assert "pandas" not in Path(f"/proc/{rig.daemon.pid}/maps").read_text()
        until(lambda: usage_rows(live, old) > len(list(old.table("usage"))))
        rig.remove("long")
        ((whole,),) = map(read_jobs, until(lambda: rig.files("long")))
    assert (whole.info.uuid, whole.info.finished) == (old.info.uuid, True)
    before, after = list(old.table("usage")), list(whole.table("usage"))
    assert before and after[: len(before)] == before and len(after) > len(before)
    assert "verdict" in whole.facts


def test_the_new_worker_serves_a_daemon_that_is_still_the_old_one(tmp_path):
    live, old = left_by_the_old_daemon(tmp_path)
    before = live.read_bytes()
    order = {
        "state_dir": str(tmp_path),
        "publish_dir": None,
        "retention_days": 36500,
        "retention_megabytes": 1000,
        "jobs": {old.info.uuid: "publish"},
        "tidy": True,
        "probe_cache": False,
    }
    command = [sys.executable, "-P", "-m", "counterd.service.worker"]
    output = subprocess.check_output(command, input=json.dumps(order), text=True)
    room, result = map(json.loads, output.splitlines())
    assert room["room"] > 0
    assert result.keys() >= {"uuid", "task", "job", "line", "label", "confidence", "bytes"}
    assert result["line"].startswith("job=long label=")
    ((copy,),) = map(read_jobs, tmp_path.glob("jobs/*/long/*.db"))
    assert list(copy.table("usage")) == list(old.table("usage"))
    assert (live.read_bytes(), execute(live, "PRAGMA user_version")) == (before, [(1,)])


def test_the_live_database_is_migrated_with_what_its_log_holds(tmp_path):
    live, _ = left_by_the_old_daemon(tmp_path)
    before = [(job.info, list(job.table("usage"))) for job in read_jobs(live)]
    file = open_live(live)
    assert [(job.info, list(job.table("usage"))) for job in file.jobs()] == before
    assert execute(live, "PRAGMA user_version") == [(FORMAT_VERSION,)]


@pytest.mark.parametrize(
    "change",
    [
        f"PRAGMA user_version = {FORMAT_VERSION + 1}",
        "UPDATE facts SET value = '[]' WHERE key = 'service'",
        "UPDATE jobs SET started_at = 'soon'",
    ],
)
def test_a_live_database_that_cannot_be_taken_over_is_set_aside(tmp_path, change):
    live, _ = left_by_the_old_daemon(tmp_path)
    execute(live, change)
    assert LiveStore(live).left_over == []
    assert len(execute(live.with_suffix(".damaged"), "SELECT * FROM jobs")) == 3
