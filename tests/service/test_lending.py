"""A recorder inside a watched job gets its counters, and the daemon keeps short turns."""

import subprocess
import sys
from collections import Counter
from itertools import pairwise
from sched import scheduler

import pytest

from benchmarks.node_rig import until
from counterd.base.daemon.client import ask
from counterd.service import lending


class Job:
    cgroup = "there"

    def __init__(self):
        self.now, self.changes = 0.0, []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def note_borrowers(self, borrowers):
        pass

    def keep_counting(self, only):
        self.changes.append((self.now, only))


@pytest.fixture
def job(monkeypatch):
    monkeypatch.setattr(lending, "time", job := Job())
    return job


def test_the_daemon_counts_a_tenth_of_the_time_until_the_last_recorder_ends(job):
    timers = scheduler(job.monotonic, job.sleep)
    lender = lending.Lending(timers)
    for asks_at, ends_at in ((0, 20), (0.9, 100)):
        recorder = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        timers.enterabs(asks_at, 0, lender.lend, (job, recorder.pid))
        timers.enterabs(ends_at, 0, recorder.communicate)
    timers.run()
    seconds = Counter()
    for (start, kept), (end, _) in pairwise(job.changes):
        seconds[kept] += end - start
    assert seconds == pytest.approx({"software": 96, "rotating": 7, "always": 2.3}, rel=0.1)
    # No turn while the second recorder tries its events.
    assert next(at for at, kept in job.changes if kept != "software") > 1.4
    assert 100 < job.changes[-1][0] < 110 and job.changes[-1][1] is None


def test_only_the_counters_of_ones_own_job_are_lent(rig, as_user):
    rig.folder.chmod(0o755)
    rig.start()
    first = rig.launch("job_1", "cat", uid=61001)
    until(lambda: [job["user"] for job in rig.ask("status")["jobs"]] == ["61001"])

    def lent(uid):
        request = {"do": "lend", "pid": first.pid}
        return as_user(uid, rig.folder, lambda: ask("./socket", request))["jobs"]

    assert (lent(61001), lent(61002)) == (["1"], [])
    code = f"from {ask.__module__} import ask; print(ask({rig.socket!r}, {{'do': 'lend'}}))"
    second = rig.launch(
        "job_2",
        "sh",
        "-c",
        'read go; "$0" -c "$1" > "$2"',
        sys.executable,
        code,
        answer := rig.folder / "answer",
    )
    until(lambda: len(rig.ask("status")["jobs"]) == 2)
    second.communicate(b"go\n")
    assert answer.read_text() == "{'jobs': ['2']}\n"
