"""Peak memory, and kills for want of it, on real jobs in real cgroups."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import counterd
from benchmarks import memory
from benchmarks.memory import COUNTERD_RUN, MIB, MemoryCgroup, appetite, under_daemon, under_run
from benchmarks.node_rig import Rig, until
from benchmarks.programs import build
from counterd.collectors import processes
from counterd.collectors.cgroup import hierarchies
from counterd.collectors.memory import node
from counterd.collectors.memory.cgroup import CgroupMemory, folders_of_process
from counterd.collectors.memory.processes import ProcessMemory
from counterd.recording.budget import Budget
from counterd.recording.memory import measuring
from counterd.recording.memory.measuring import Measurer
from counterd.report.one_line import one_line
from counterd.report.terminal import headline
from tests.service.test_guest import install_service

SIZE = 160  # MiB
NEEDED = pytest.approx(SIZE * MIB, rel=0.1)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    return build("appetites", tmp_path_factory.mktemp("programs") / "appetites", "-O1")


@pytest.fixture(scope="module")
def cgroups():
    try:
        with MemoryCgroup():
            pass
    except (OSError, KeyError, IndexError):
        pytest.skip("needs root and a writable memory cgroup")


@pytest.fixture(scope="module")
def daemon(cgroups, tmp_path_factory):
    if "" not in hierarchies():
        pytest.skip("needs cgroup version 2")
    with Rig(tmp_path_factory.mktemp("node")) as rig:
        yield rig.start()


@pytest.mark.parametrize("mode", [*memory.POOLS, "memfd", "sysv", "shmfile", "spike", "late"])
def test_the_peak_counts_each_page_once(cli, tmp_path, program, mode):
    with appetite(program, mode, SIZE, 0.6) as command:
        cli("run", "-q", "--", *command)
    assert counterd.classify(tmp_path / "job.db").peak_memory == NEEDED


@pytest.mark.parametrize(("mode", "held_s"), [("spikes", 0.3), ("memfd", 0.3), ("private", 0)])
def test_a_cgroup_of_its_own_keeps_every_peak_and_not_ours(
    cgroups, tmp_path, program, mode, held_s
):
    with appetite(program, mode, SIZE, held_s) as command:
        assert under_run(command, tmp_path, is_alone=True).peak_memory == NEEDED


@pytest.mark.parametrize("is_alone", [False, True])
@pytest.mark.parametrize("mode", ["cache", "mapfile"])
def test_cache_is_left_out(cgroups, tmp_path, program, mode, is_alone):
    with appetite(program, mode, SIZE, 0.4) as command:
        assert under_run(command, tmp_path, is_alone=is_alone).peak_memory < 0.1 * SIZE * MIB
    if mode == "mapfile":  # it still bounds how far the job can reach
        assert counterd.load(tmp_path / "job.db").usage.mapped_kb.max() * 1024 == NEEDED


def test_a_file_that_came_and_went_between_two_readings_is_no_peak(cgroups, program):
    with MemoryCgroup() as cgroup:
        found = CgroupMemory([cgroup.folder], is_new=True)
        for mode, expected in [("cache", 0), ("spike", 2 * SIZE)]:
            with appetite(program, mode, expected or SIZE, 0) as command:
                subprocess.run(cgroup.entering(*command), check=True)
            assert found.read() and found.recent_peak / MIB == pytest.approx(expected, abs=16)
        found.close()
    assert not found.read()


def test_a_file_that_went_is_no_peak_though_the_job_had_many_faults(cgroups, program):
    with MemoryCgroup() as cgroup, appetite(program, "cache", SIZE, 0) as (*_, file):
        found = CgroupMemory([cgroup.folder], is_new=True)
        write, spike = f"head -c {SIZE // 2}M /dev/zero >> {file}", f"{program} spike 16 0"
        for script in (write, "; ".join([write, *[spike] * 5, f"rm {file}"])):
            subprocess.run(cgroup.entering("sh", "-c", script), check=True)
            assert found.read() and found.recent_peak < 24 * MIB
        found.close()


def test_a_newcomer_to_the_cgroup_is_not_the_job(cgroups, tmp_path, program):
    with MemoryCgroup() as cgroup:
        command = cgroup.entering(*COUNTERD_RUN, tmp_path / "job.db", "sh", "-c", "echo; read x")
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
            job.stdout.readline()
            cgroup.add_neighbour(program, "hold", SIZE, 600)
            until(lambda: cgroup.peak() > SIZE * MIB)
            job.communicate(b"\n")
    assert counterd.classify(tmp_path / "job.db").peak_memory < 0.1 * SIZE * MIB


def test_a_file_in_memory_that_a_brief_child_made_counts(cli, tmp_path, program):
    with appetite(program, "shmfile", SIZE) as (*_, file):
        cli("run", "-q", "sh", "-c", f"head -c {SIZE}M /dev/zero > {file}")
        assert counterd.classify(tmp_path / "job.db").peak_memory == NEEDED
        cli("run", "-q", "sh", "-c", f"touch {file}; sleep 0.2")  # not of this job's making
        assert counterd.classify(tmp_path / "job-2.db").peak_memory < 0.1 * SIZE * MIB


def test_the_last_look_takes_no_earlier_figure_of_the_node(program, monkeypatch):
    monkeypatch.setattr(measuring, "_FRESH_S", 600)
    measurer = Measurer(Budget(), started_at=time.time(), huge_faults=0)
    with appetite(program, "shmfile", SIZE) as (*_, file):
        measurer.measure(measurer.processes.statuses([os.getpid()]), [])
        subprocess.run(f"head -c {SIZE}M /dev/zero > {file}", shell=True, check=True)
        measurer.measure({}, [os.getpid()])
        assert SIZE * MIB in measurer.processes.files.values()


@pytest.mark.parametrize("mode", ["hold", "copies", "ownshared"])
def test_page_tables_are_walked_only_when_in_doubt(program, monkeypatch, mode):
    """And where the kernel refuses, as it does the daemon, there is an estimate.

    Other tests change the node's shared memory, so here it is held at its least helpful.
    """
    scans = []
    monkeypatch.setattr(ProcessMemory, "scan", lambda _: scans.append(None))
    at_start = iter([0])
    monkeypatch.setattr(node, "shared_bytes", lambda _: next(at_start, 2**40))
    measurer = Measurer(Budget(), started_at=0, huge_faults=0)

    def measured():
        statuses = measurer.processes.statuses(pid for pid, _ in processes.walk([job.pid]))
        measurer.measure(statuses, [])
        return measurer.peak > 0.95 * SIZE * MIB

    with subprocess.Popen([program, mode, str(SIZE), "600"], start_new_session=True) as job:
        try:
            until(measured)
        finally:
            os.killpg(job.pid, 9)
    assert measurer.peak == NEEDED and len(scans) == measurer.is_estimate == (mode != "hold")


@pytest.mark.skipif(not (shutil.which("mpirun") and shutil.which("mpicc")), reason="no Open MPI")
def test_the_ranks_of_a_node_count_their_window_once(cgroups, cli, tmp_path, monkeypatch):
    ranks = build("window_mpi", tmp_path / "window", "-O1", compiler="mpicc"), "100"
    mpirun = ["mpirun", "--allow-run-as-root", "-n", "3", "--oversubscribe"]
    truth = pytest.approx(memory.bare_peak([*mpirun, *ranks]), rel=0.1)
    cli("run", "-q", "--", *mpirun, *ranks)
    assert counterd.classify(tmp_path / "job.db").peak_memory == truth
    subprocess.run([*mpirun, *COUNTERD_RUN, tmp_path / "ranks", "--", *ranks], check=True)
    (merged,) = json.loads(cli("classify", "ranks", "--json").stdout)["jobs"]
    assert (merged["peak_memory"], merged["ended"]) == (truth, "exit")


def test_the_daemon_keeps_a_peak_of_the_last_moment(daemon, program):
    verdict = under_daemon(daemon, [program, "late", SIZE, 0.6])
    assert (verdict.peak_memory, verdict.ended) == (NEEDED, None)


def test_the_daemon_sees_a_kill(daemon, program):
    verdict = under_daemon(daemon, [program, "grow", 8, 0.02], limit_mib=SIZE)
    assert (verdict.peak_memory, verdict.memory_limit) == (NEEDED, SIZE * MIB)
    assert verdict.ended == "out-of-memory"


def test_a_kill_in_a_step_counts_on_version_1(cgroups, program):
    """There the count is the step's alone, and a scheduler removes the step's cgroup."""
    with MemoryCgroup(SIZE) as job:
        found = CgroupMemory([job.folder], is_new=True)
        (step := job.folder / "step").mkdir()
        subprocess.run(["sh", "-c", f"echo $$ > {step}/cgroup.procs; exec {program} grow 8 0"])
        assert found.has_kills()
        step.rmdir()
        assert found.has_kills() and not CgroupMemory([job.folder], is_new=False).has_kills()
        found.close()


def test_a_kill_leads_the_verdict(cgroups, cli, tmp_path, program):
    verdict = under_run([program, "grow", 8, 0.02], tmp_path, is_alone=True, limit_mib=256)
    assert (verdict.ended, verdict.exit_code) == ("out-of-memory", -9)
    said = "Killed for want of memory at the limit of 256 MiB: ask for more, such as "
    assert f"Verdict {said}`--mem=512M`." in " ".join(cli("classify", "job.db").stdout.split())
    assert "--mem=512M" in verdict.advice[0]
    assert one_line(verdict).startswith("job=appetites ended=out-of-memory limit_mib=256 ")
    cli("report", "job.db", "-o", "page.html")
    assert f"{said}<code>--mem=512M</code>" in (tmp_path / "page.html").read_text()


def test_the_kernel_kills_the_job_though_the_recorder_is_larger(cgroups, tmp_path, program):
    command = ["sh", "-c", f"for i in $(seq 40); do {program} hold 4 1 & done; wait"]
    verdict = under_run(command, tmp_path, is_alone=True, limit_mib=128)
    assert (verdict.ended, verdict.exit_code) == ("out-of-memory", 0)


def test_a_kill_for_files_in_memory_counts(cgroups, tmp_path, program):
    verdict = under_run([program, "memfd", 400, 0], tmp_path, is_alone=True, limit_mib=200)
    assert verdict.ended == "out-of-memory"


def test_the_record_is_closed_though_files_in_memory_still_fill_the_limit(cgroups, tmp_path, capfd):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        command = ["sh", "-c", f"sleep 1; dd if=/dev/zero of={file.name} bs=64k count=4000; exit 3"]
        verdict = under_run(command, tmp_path, is_alone=True, limit_mib=128)
    assert (verdict.ended, verdict.exit_code) == ("out-of-memory", 3)
    assert "was killed for want of memory, and its memory limit leaves" in capfd.readouterr().err


@pytest.mark.parametrize("is_alone", [False, True])
@pytest.mark.parametrize(("then", "exit_code"), [("sleep 0.2", 0), ("exit $?", 137)])
def test_the_kill_of_a_child_counts(cgroups, tmp_path, program, is_alone, then, exit_code):
    command = ["sh", "-c", f"{program} grow 8 0.01; {then}"]
    verdict = under_run(command, tmp_path, is_alone=is_alone, limit_mib=256)
    assert (verdict.ended, verdict.exit_code) == ("out-of-memory", exit_code)
    assert headline(verdict).startswith("Killed" if exit_code else "One of its processes")


def test_a_kill_counts_in_a_cgroup_that_the_job_enters_later(cgroups, cli, tmp_path, program):
    with MemoryCgroup(SIZE) as cgroup:
        cli("run", "-q", "--", *cgroup.entering(program, "grow", 8, 0.04), status=-9)
    verdict = counterd.classify(tmp_path / "job.db")
    assert (verdict.ended, verdict.memory_limit) == ("out-of-memory", SIZE * MIB)


def test_a_process_that_is_ending_does_not_seem_to_change_its_cgroup(cgroups):
    with MemoryCgroup(SIZE) as cgroup, subprocess.Popen(cgroup.entering("true")) as child:
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert folders_of_process(child.pid)[:1] in ([], [cgroup.folder])


def test_a_plain_kill_is_no_want_of_memory(cgroups, tmp_path, program):
    verdict = under_run([program, "killed", SIZE, 0.1], tmp_path, is_alone=True, limit_mib=256)
    assert verdict.ended == "signal" and "memory" not in headline(verdict)


@pytest.mark.parametrize(("then", "ended"), [("true", "exit"), ("kill -9 $$", "signal")])
def test_the_kill_of_a_neighbour_is_not_the_jobs(cgroups, tmp_path, program, then, ended):
    with MemoryCgroup(256) as cgroup:
        script = f"echo; head -1; {then}"
        command = cgroup.entering(*COUNTERD_RUN, tmp_path / "job.db", "sh", "-c", script)
        cgroup.add_neighbour("sleep", 600)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
            job.stdout.readline()
            assert subprocess.run(cgroup.entering(program, "grow", 8, 0)).returncode == -9
            job.communicate(b"\n")
    assert counterd.classify(tmp_path / "job.db").ended == ended


def test_one_killed_rank_is_the_end_of_all(cgroups, cli, tmp_path, program):
    for rank, command in enumerate([["sh", "-c", "kill $$"], [program, "grow", 8, 0.01]]):
        env = {**os.environ, "PMI_RANK": str(rank), "PMI_SIZE": "2"}
        with MemoryCgroup(256) as cgroup:
            subprocess.run(
                cgroup.entering(*COUNTERD_RUN, tmp_path / "out", "--", *command), env=env
            )
    (merged,) = json.loads(cli("classify", "out", "--json").stdout)["jobs"]
    assert merged["ended"] == "out-of-memory" and "rank 1" in merged["sections"]["Ended"][0]
    assert sum("--mem" in advice for advice in merged["advice"]) == 1


GUEST_SCRIPT = """
python3 -m venv --without-pip /opt/counterd
systemctl stop slurmd slurmctld
/opt/counterd/bin/python - <<'END'
import json
from benchmarks.memory import *
with tempfile.TemporaryDirectory() as name, Rig(name) as rig:
    rig.start()
    pool, late = (["/opt/appetites", mode, "160", "2"] for mode in ("ownshared", "late"))
    peaks = [
        [bare_peak(pool), under_run(pool, Path(name), is_alone=True).peak_memory],
        [bare_peak(late), under_daemon(rig, late).peak_memory],
    ]
    command = ["sh", "-c", "/opt/appetites grow 8 0; true"]
    killed = [under_run(command, Path(name), is_alone=True, limit_mib=200)]
    killed.append(under_daemon(rig, command, limit_mib=200))
    Path("seen.json").write_text(json.dumps([peaks, [each.ended for each in killed]]))
END
"""


def test_version_2_agrees_with_the_kernel(x86_guest, tmp_path):
    if sys.version_info[:2] != (3, 11) or not (shutil.which("uv") and shutil.which("cc")):
        pytest.skip("needs uv, a C compiler, and the guest's Python, 3.11")
    opt, share = tmp_path / "opt", tmp_path / "share"
    shutil.copytree(Path(memory.__file__).parent, share / "benchmarks")
    install_service(opt / "counterd", tmp_path / "wheel", "3.11")
    build("appetites", opt / "appetites", "-O1", "-static")
    outcome = x86_guest(share, GUEST_SCRIPT, opt=opt)
    assert outcome.status == 0, outcome.output[-6000:]
    peaks, endings = json.loads((share / "seen.json").read_text())
    for truth, found in peaks:
        assert found == pytest.approx(truth, rel=0.1)
    assert endings == ["out-of-memory"] * 2
