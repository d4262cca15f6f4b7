"""The daemon is killed, or lacks something. Clock steps and lost CPUs are in the guest's test."""

import errno
import os
import resource
import signal
import subprocess
import sys

import pytest

from benchmarks.node_rig import cpu_seconds, until
from counterd.collectors import processes
from counterd.store.reader import read_jobs

FAST = "interval = 0.1"
TICKING = "sh", "-c", "while sleep 0.01; do :; done"


def ticks(rig):
    return sum(len(job.tick_ends) for job in read_jobs(rig.state / ".work/live.sqlite"))


def problems(rig):
    return " ".join(rig.ask("status")["problems"])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_job_goes_on_in_one_record_across_a_restart(rig, number):
    rig.start(FAST)
    job = rig.launch("long", *TICKING)
    rig.launch("ends-unseen", *TICKING)
    until(lambda: ticks(rig) > 6)
    rig.ask("pause", job="long")
    rig.stop(number)
    assert job.poll() is None
    assert len(rig.files()) == 2 * (number == signal.SIGTERM)
    rig.remove("ends-unseen")
    rig.start(FAST)
    assert "paused" in [job["state"] for job in rig.ask("status")["jobs"]]
    until(lambda: rig.files("ends-unseen"))
    rig.remove("long")
    ((found,),) = map(read_jobs, until(lambda: rig.files("long")))
    ((start_s, end_s),) = found.facts["service"]["gaps"]
    measured = [found.tick_ends[int(tick)] for tick in found.columns("usage", ["tick"])["tick"]]
    assert found.info.finished and min(measured) <= start_s + 1e-5 < end_s < max(measured)
    assert not [end for end in measured if start_s + 1e-5 < end < end_s + 1e-5]
    assert any("daemon was not running" in text for text in found.facts["verdict"]["not_measured"])
    (other,) = read_jobs(rig.files("ends-unseen")[0])
    assert "the end of the job: the daemon was not running" in [n.text for n in other.notes]


def test_a_process_whose_first_thread_has_ended_is_still_accounted(rig):
    rig.start(FAST)
    program = (
        "import ctypes, threading; threading.Thread(target=input).start();"
        " ctypes.CDLL(None).pthread_exit(0)"
    )
    job = rig.launch("headless", sys.executable, "-c", program)
    until(lambda: processes.status(job.pid).state == "Z")
    rig.stop()
    rig.start(FAST).stop()
    assert "failed" not in rig.log.read_text()


def test_a_damaged_live_database_is_set_aside(rig):
    rig.start().stop()
    (rig.state / ".work/live.sqlite").write_bytes(b"not a database" * 999)
    rig.start()
    assert "set aside" in rig.log.read_text()


def test_a_full_disk_loses_no_job(rig):
    rig.state.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", rig.state]).returncode:
        pytest.skip("cannot mount a small file system")
    try:
        rig.start(FAST)
        rig.launch("ends-while-full", *TICKING)
        rig.launch("goes-on", *TICKING)
        until(lambda: ticks(rig) > 4)
        with pytest.raises(OSError) as full:
            (rig.state / "filler").write_bytes(bytes(5 << 20))
        assert full.value.errno == errno.ENOSPC
        rig.remove("ends-while-full")
        until(lambda: "cannot write" in problems(rig))
        (rig.state / "filler").unlink()
        until(lambda: rig.files("ends-while-full"))
        rig.remove("goes-on")
        until(lambda: rig.files("goes-on") and not problems(rig))
        assert all(read_jobs(path)[0].info.finished for path in rig.files())
    finally:
        subprocess.run(["umount", "--lazy", rig.state], check=True)


def test_files_wait_for_a_publish_folder_that_cannot_be_written(rig):
    shared = rig.folder / "shared"
    shared.touch()
    rig.start(f'publish_dir = "{shared}"')
    rig.launch("one", "cat")
    until(lambda: rig.ask("status")["jobs"])
    rig.remove("one")
    until(lambda: "cannot publish" in problems(rig))
    shared.unlink()
    shared.mkdir()
    until(lambda: list(shared.glob("0/one/*.db")) and not problems(rig))


def test_few_descriptors_cost_counters_but_no_job(rig):
    rig.start(FAST, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    names = [f"job{number}" for number in range(12)]
    for name in names:
        rig.launch(name, "cat")
    # Without counters, nothing tells the CPU time of a cgroup that goes before its first tick.
    until(lambda: sum(j["cpus_used"] is not None for j in rig.ask("status")["jobs"]) == len(names))
    for name in names:
        rig.remove(name)
    until(lambda: len(rig.files()) == len(names))
    verdicts = [read_jobs(path)[0].facts["verdict"] for path in rig.files()]
    assert all(verdict["cpu_seconds"] is not None for verdict in verdicts)
    assert any("ulimit" in " ".join(verdict["not_measured"]) for verdict in verdicts)


def test_short_jobs_leave_no_descriptor_and_the_archive_keeps_its_size(rig):
    rig.start("[retention]\nmegabytes = 0.3")

    def descriptors():
        return len(os.listdir(f"/proc/{rig.daemon.pid}/fd"))  # noqa: PTH208

    before = descriptors()
    for number in range(20):
        rig.launch(f"job{number}", "cat")
        until(lambda: rig.ask("status")["jobs"])
        rig.remove(f"job{number}")
    until(lambda: rig.log.read_text().count("label=") == 20 and len(rig.files()) < 8)
    assert rig.files("job19") and not rig.files("job0")
    until(lambda: descriptors() <= before + 4)  # the node's pressure files, opened on first use


def test_a_job_is_noticed_while_every_burst_of_samples_is_overdue(rig, tmp_path):
    # As on a starved node: the next burst is due by the time that the last has been dealt with.
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, time\n"
        "from counterd.service import sampling\n"
        "start, sampling.BURST_S = sampling.NodeSampler._start, 0.01\n"
        "def slowly(*arguments):\n"
        "    start(*arguments)\n"
        f"    pathlib.Path({str(tmp_path / 'is-sampling')!r}).touch()\n"
        "    time.sleep(0.05)\n"
        "sampling.NodeSampler._start = slowly\n"
    )
    settings = f"{FAST}\n[sampling]\nper_second = 10000"
    rig.start(settings, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    rig.launch("first", "sh", "-c", "while :; do :; done")
    until(lambda: (tmp_path / "is-sampling").exists())
    rig.launch("second", "cat")
    until(lambda: {job["id"] for job in rig.ask("status")["jobs"]} == {"first", "second"})


@pytest.mark.parametrize("scope", ["other.scope", "slurmstepd.scope"])
def test_a_daemon_that_comes_late_to_a_new_job_loses_no_cpu_time(rig, tmp_path, scope):
    (tmp_path / "sitecustomize.py").write_text(
        "from counterd.service import tracker; tracker._SLURM_SETTLES_S = 600"
    )
    rig.jobs = f"{scope}/*"
    rig.start(FAST, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    rig.make(job := f"{scope}/job_7")
    for _ in range(2):  # the second is answered after the new folder has been dealt with
        rig.ask("status")
    rig.daemon.send_signal(signal.SIGSTOP)
    program = (
        f"import time\nwhile time.process_time() < 2.5: pass\nopen({str(tmp_path / 'a')!r}, 'w')"
    )
    rig.launch(job, sys.executable, "-c", f"{program}; input()")
    until(lambda: (tmp_path / "a").exists())
    rig.daemon.send_signal(signal.SIGCONT)
    until(lambda: rig.ask("status")["jobs"])
    rig.remove(job)
    ((found,),) = map(read_jobs, until(lambda: rig.files()))
    verdict = found.facts["verdict"]
    assert verdict["cpu_seconds"] > 2.4 and "counters for its" in str(verdict["not_measured"])


def test_a_job_that_ran_before_the_daemon_came_is_marked(rig):
    job = rig.launch("job_7", "sh", "-c", "while :; do :; done")
    until(lambda: cpu_seconds(job.pid) > 0.3)
    rig.start(FAST)
    until(lambda: ticks(rig) > 6)
    rig.remove("job_7")
    (path,) = until(lambda: rig.files())
    (found,) = read_jobs(path)
    assert found.facts["service"]["lacks_start"]


@pytest.mark.parametrize(("user", "owner"), [("0", 0), (None, 1501)])
def test_slurm_tells_the_end_and_the_owner_that_no_hook_did(rig, tmp_path, user, owner):
    told = "7|7|N/A|FAILED|(null)|main|test|0|cpu=1,mem=500M,node=1|1|10:00|1798917541|1798917547|1501|768|sim"
    (tmp_path / "squeue").write_text(f"#!/bin/sh\necho '{told}'\n")
    (tmp_path / "squeue").chmod(0o755)
    rig.start(FAST, env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"})
    rig.ask("begin", scheduler="slurm", job="7", user=user, details={})
    job = rig.launch("job_7", "cat")
    until(lambda: rig.ask("status")["jobs"])
    job.communicate()
    (record,) = read_jobs(*until(rig.files))
    assert (record.info.finished, record.info.name, record.info.exit_code) == (True, "sim", 3)
    assert record.path.parts[-3] == str(owner) and record.facts["service"]["uid"] == owner
    assert (record.info.user == "root") == (owner == 0)


def test_a_record_that_a_mail_may_wait_for_is_not_held_back_for_others(rig, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from counterd.service import batches; batches._GATHER_S = 600"
    )
    rig.start('summary_user = "root"', env={**os.environ, "PYTHONPATH": str(tmp_path)})
    for name in ("one", "two"):  # the second mostly ends while the worker is busy
        rig.launch(name, "cat")
    until(lambda: len(rig.ask("status")["jobs"]) == 2)
    for name in ("one", "two"):
        rig.remove(name)
    until(lambda: len(rig.files()) == 2)
