"""Software events on this machine's own kernel."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from counterd.collectors.counters.selftest import check_pmu
from counterd.collectors.perf_event import Target
from counterd.recording.loop import Tick
from counterd.recording.sources.counters import CounterSource
from counterd.store.rows import JobInfo, TickEnd
from counterd.store.writer import Store
from counterd.verdict.counters import Counters

STATUS = check_pmu()
pytestmark = pytest.mark.skipif(not STATUS.software, reason=STATUS.reason)

PAGES = 20_000
TOUCH = f"""
import mmap
def touch():
    memory = mmap.mmap(-1, {PAGES} * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    for page in range({PAGES}):
        memory[page * mmap.PAGESIZE] = 1
"""


def python(code):
    return [sys.executable, "-S", "-c", TOUCH + code]


def held(command):
    """A process that has started, and goes on when its input closes."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def count(source, process):
    """Read as fast as possible until the process ends."""
    writer, tick, running = Store(Path("test")).add_job(JobInfo("test", "run")), 0, True
    process.stdin.close()
    while running:
        running = process.poll() is None
        source.read(Tick(tick, tick, tick + 1), writer)
        tick += 1
    source.close(writer)
    process.stdout.close()
    writer.append("ticks", [TickEnd(tick - 1, tick)])
    assert process.returncode == 0
    return Counters(writer.job()).counts


@pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")
def test_counts_agree_with_perf_stat(cli):
    perf = ["perf", "stat", "-x;", "-e", "page-faults,minor-faults", "--", *python("touch()")]
    printed = subprocess.run(perf, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"})
    if printed.returncode:
        pytest.skip(f"perf does not work here: {printed.stderr[:80]}")
    theirs = [float(line.split(";")[0]) for line in printed.stderr.splitlines()]
    cli("run", "-o", "job.db", "--quiet", "--events", "minor-faults", "--", *python("touch()"))
    counts = json.loads(cli("classify", "--json", "job.db").stdout)["jobs"][0]["counts"]
    assert [counts["page-faults"], counts["minor-faults"]] == pytest.approx(theirs, rel=0.005)


def test_counting_starts_at_exec():
    process = held(
        python("import os; print(flush=True); os.read(0, 1); touch(); os.execlp('true', 't')")
    )
    assert (
        0 < count(CounterSource([Target(process.pid)], on_exec=True), process)["page-faults"] < 1000
    )


def test_reads_survive_children_that_come_and_go():
    process = held(["sh", "-c", "echo; read x; for i in $(seq 300); do /bin/true & done; wait"])
    assert count(CounterSource([Target(process.pid)]), process)["page-faults"] > 300 * 20


def test_attaching_counts_every_listed_thread():
    code = """
import os, threading
threads = [threading.Thread(target=lambda: (os.read(0, 1), touch())) for _ in range(3)]
for thread in threads: thread.start()
print(flush=True)
"""
    process = held(python(code))
    targets = [Target(int(task.name)) for task in Path(f"/proc/{process.pid}/task").iterdir()]
    faults = count(CounterSource(targets), process)["page-faults"]
    assert faults == pytest.approx(3 * PAGES, rel=0.02)


def test_a_mistyped_event_stops_before_the_job(cli, tmp_path):
    done = cli("run", "--events", "cache-mises", "--", "touch", "ran", status=None)
    assert done.returncode and "did you mean cache-misses" in done.stderr
    assert not (tmp_path / "ran").exists()
