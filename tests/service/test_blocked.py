"""Which waits are input and output. Real NFS is in test_guest.py; Lustre and GPFS are modelled."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.node_rig import until
from benchmarks.programs import build
from counterd.collectors import blocking, nfs, processes
from counterd.collectors.node import Disk
from counterd.recording import cgroup_blocking
from counterd.report.judging import judge
from counterd.store.rows import JobInfo, TickEnd, Usage
from counterd.store.writer import Store
from tests.service.test_daemon import record, running

FATAL = (signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGALRM)
ALL_SIGNALS = 2**31 - 1
LUSTRE_MASK = ALL_SIGNALS - sum(1 << number - 1 for number in FATAL)
TID = 2**23  # above any real one
THREAD = f"/proc/{TID}/task/{TID}"


@pytest.fixture
def proc(monkeypatch):
    """Files by path, which stand in for all of /proc."""
    files = {}
    monkeypatch.setattr(processes, "read", lambda path: files.get(path, "").encode())
    return files


def stat(letter, blocked_signals=0):
    """Our own, in another state. proc(5) numbers these two fields 3 and 32."""
    fields = ["1", "(a b)", *Path("/proc/self/stat").read_text().rpartition(")")[2].split()]
    fields[3 - 1], fields[32 - 1] = letter, str(blocked_signals)
    return " ".join(fields)


@pytest.mark.parametrize(
    ("letter", "mask", "function", "traced", "untraced"),
    [
        ("I", 0, "cl_sync_io_wait", "Lustre", "Lustre"),
        ("S", LUSTRE_MASK, "ldlm_completion_ast", "Lustre", "Lustre"),
        ("S", ALL_SIGNALS, "ptlrpc_set_wait", "Lustre", "Lustre"),  # up to Lustre 2.12
        ("D", 0, "cxiWaitEventWait", "GPFS", "unknown"),
        ("D", 0, "__nfs_commit_inode", "NFS", "unknown"),
        ("D", 0, "folio_wait_bit_common", "storage", "unknown"),
        ("D", 0, "os_acquire_rwlock_write", "asleep", "unknown"),
        ("D", 0, "rwsem_down_write_slowpath", "unknown", "unknown"),
        ("S", 0, "hrtimer_nanosleep", "asleep", "asleep"),
    ],
)
def test_a_wait_is_told_by_its_state_mask_and_function(
    proc, letter, mask, function, traced, untraced
):
    proc[f"{THREAD}/stat"], proc[f"{THREAD}/wchan"] = stat(letter, mask), function
    proc["/proc/filesystems"] = "\text4\nnodev\tlustre\n"
    assert blocking.look([(TID, TID)], may_trace=True) == traced
    assert blocking.look([(TID, TID)], may_trace=False) == untraced


@pytest.mark.parametrize(("kinds", "found"), [({"ext4"}, "storage"), ({"ext4", "nfs4"}, "ready")])
def test_a_wait_for_a_page_that_ends_as_we_look_is_not_put_down_to_the_wrong_mount(
    proc, monkeypatch, kinds, found
):
    proc[f"{THREAD}/stat"], proc[f"{THREAD}/wchan"] = stat("D"), "folio_wait_bit_common"
    proc[f"{THREAD}/syscall"] = "running"
    monkeypatch.setattr(blocking.mounts, "kinds_seen_by", lambda pid: kinds)
    assert blocking.look([(TID, TID)], may_trace=True) == found


def test_a_program_that_blocks_every_signal_is_still_asleep():
    code = "import signal; signal.pthread_sigmask(0, signal.valid_signals()); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as job:
        job.stdout.readline()
        until(lambda: processes.thread_state(job.pid, job.pid) == "S")
        found = blocking.look([(job.pid, job.pid)], may_trace=False)
        job.communicate(b"\n")
    assert found == "asleep"


def test_a_frozen_job_is_asleep(make_rig):
    rig = make_rig("freezer")
    pid, state = rig.launch("cold", "cat").pid, rig.bases[0] / "cold/freezer.state"
    state.write_text("FROZEN")
    try:
        until(lambda: state.read_text() == "FROZEN\n")
        assert processes.thread_state(pid, pid) == "D"
        assert blocking.look([(pid, pid)], may_trace=False) == "asleep"
    finally:
        state.write_text("THAWED")


def test_run_calls_a_block_that_nothing_explains_an_uncertain_io(cli, tmp_path):
    cli("run", build("vfork_wait", tmp_path / "wait"), 1)
    (job,) = json.loads(cli("classify", "--json", "job.db").stdout)["jobs"]
    assert job["label"] == "io" and job["confidence"] < 0.8


def test_the_daemon_never_calls_a_blocked_job_asleep(rig, tmp_path):
    rig.start('interval = 0.1\n[sampling]\nmode = "off"')
    program = build("vfork_wait", tmp_path / "wait")
    job = rig.launch("blocked", "sh", "-c", f"read go; {program} 4")
    until(lambda: running(rig))
    job.communicate(b"go\n")
    rig.remove("blocked")
    assert judge(record(rig, "blocked")).time.io > 0.5


@pytest.mark.parametrize(
    ("state", "kind", "calls_per_s", "disks_busy", "label", "confidence", "words"),
    [
        ("Lustre", "lustre", 0, 0, "io", 0.97, "it waits for Lustre"),
        ("unknown", "nfs", 200, 0, "io", 0.75, "it probably waits for NFS"),
        ("unknown", "gpfs", 0, 0, "io", 0.75, "it probably waits for GPFS"),
        ("unknown", "nfs", 200, 1, "io", 0.97, "waiting on devices"),
        ("unknown", "nfs", 1, 0, "io", 0.5, "the cause could not be seen"),
        ("asleep", "nfs", 200, 1, "idle", 0.97, "asleep"),
    ],
)
def test_the_daemon_says_no_more_than_the_node_shows(
    proc, monkeypatch, state, kind, calls_per_s, disks_busy, label, confidence, words
):
    now = 0.0
    monkeypatch.setattr(cgroup_blocking, "time", SimpleNamespace(monotonic=lambda: now))
    proc["/proc/filesystems"] = f"nodev\t{kind}\n"

    def totals():
        return SimpleNamespace(disks={"sda": Disk(0, 0, disks_busy * now * 1e6)})

    watch = cgroup_blocking.CgroupBlocking(lambda: state, SimpleNamespace(totals=totals))
    writer = Store("memory").add_job(JobInfo("job", "daemon", elapsed_s=20, finished=True))
    for tick in range(20):
        now += 1
        proc["/proc/net/rpc/nfs"] = f"net 0 0 0 0\nrpc {calls_per_s * tick} 0 0\n"
        watch.poll()
        writer.append("ticks", [TickEnd(tick, round(now * 1e6))])
        writer.append("usage", [Usage(tick, 0, 10_000, 0, watch.blocked_us(990_000, 0, writer))])
    verdict = judge(writer.job())
    assert (verdict.label, verdict.confidence) == (label, confidence)
    assert words in verdict.evidence[-1]
    assert max(phase.confidence for phase in verdict.phases) <= confidence


def test_an_export_that_is_mounted_twice_counts_once(proc):
    mount = "device s:/ mounted on /{} with fstype nfs4 statvers=1.1\n\tbytes:\t1 2 3 4 {} 60 7 8\n"
    proc["/proc/self/mountstats"] = "".join(map(mount.format, "abc", (500, 500, 7000)))
    assert nfs.transferred_bytes() == 560 + 7060
