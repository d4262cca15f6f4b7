"""Real programs, really sampled."""

import os
import shutil
import subprocess
import sys

import pytest

import counterd
from benchmarks.labels import ENVIRONMENT
from benchmarks.programs import build
from counterd.collectors.machine import data_caches
from counterd.store.reader import read_jobs

pytestmark = pytest.mark.usefixtures("perf_events")
decoded = pytest.mark.skipif(os.uname().machine != "x86_64", reason="only x86-64 is decoded")


def beyond_the_caches():
    return 1 << (max([32 << 20, *(cache.size for cache in data_caches())]) * 3 >> 20).bit_length()


@decoded
@pytest.mark.parametrize(
    ("kernel", "is_large", "label"),
    [
        ("horner", False, "compute"),
        ("chase", False, "compute"),
        ("chase", True, "memory-latency"),
        ("copy", True, "memory-bandwidth"),
        ("spin", False, "sync"),
    ],
)
def test_a_program_of_one_character_gets_its_label(cli, tmp_path, kernels, kernel, is_large, label):
    # The name suggests something else, and must not matter.
    program = shutil.copy(kernels, tmp_path / "libmpi.sleep-io")
    cli("run", program, kernel, beyond_the_caches() if is_large else 1 / 64, 0.7)
    verdict = counterd.classify(tmp_path / "job.db")
    assert verdict.label == label
    assert kernel in (verdict.hotspots[0].function, "copy")  # which is in the C library


@decoded
def test_phases_have_their_own_labels_and_functions(cli, tmp_path, kernels):
    cli("run", "sh", "-c", f"{kernels} horner 1 0.6; sleep 0.8; {kernels} atomic 1 1.2")
    verdict = counterd.classify(tmp_path / "job.db")
    phases = [phase for phase in verdict.phases if phase.label in ("compute", "idle", "sync")]
    # On a busy machine, the last wait for a CPU of a process that has ended is only estimated.
    assert [phase.label for phase in phases[:3]] == ["compute", "idle", "sync"]
    assert [phases[n].hotspots[0].function for n in (0, 2)] == ["horner", "atomic"]
    assert phases[1].end_s - phases[1].start_s == pytest.approx(0.8, abs=0.45)


@decoded
def test_generated_code_is_decoded(cli, tmp_path):
    code = (
        "import ctypes, mmap\n"
        "page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)\n"
        # lock inc qword [rdi]; dec esi; jnz back; ret
        "page.write(bytes.fromhex('90' * 32 + 'f048ff07 ffce 75f8 c3'))\n"
        "address = ctypes.addressof(ctypes.c_char.from_buffer(page))\n"
        "import time; end = time.process_time() + 0.7\n"
        "while time.process_time() < end: ctypes.CFUNCTYPE(None)(address)(ctypes.byref(ctypes.c_long()), 10**6)"
    )
    cli("run", sys.executable, "-c", code)
    verdict = counterd.classify(tmp_path / "job.db")
    assert verdict.hotspots[0].library == "[generated code]"
    assert verdict.label == "compute"  # decoded; and one thread's atomics wait for nobody


@decoded
def test_a_few_lines_spread_over_much_memory_are_no_large_working_set(cli, tmp_path):
    program = build("lookalikes", tmp_path / "spread", "-O2")
    cli("run", "--sample-rate", 997, program, "spread")
    verdict = counterd.classify(tmp_path / "job.db")
    assert verdict.label == "compute"
    assert verdict.costs.data.share < 0.2


@decoded
@pytest.mark.parametrize(("mode", "is_sync"), [("yield", True), ("alone", False)])
def test_only_a_thread_with_company_waits_for_another(cli, tmp_path, mode, is_sync):
    cli("run", "--sample-rate", 997, build("lookalikes", tmp_path / "waits", "-O2"), mode)
    assert (counterd.classify(tmp_path / "job.db").label == "sync") == is_sync


def test_a_starved_job_does_not_sleep_through_its_last_tick(cli, tmp_path):
    """It yields, so that it gets too little CPU time to tell how long its ended threads waited."""
    pinned = "taskset", "-c", str(max(os.sched_getaffinity(0)))
    program = build("lookalikes", tmp_path / "waits", "-O2")
    with subprocess.Popen([*pinned, "timeout", "60", "sh", "-c", "while :; do :; done"]) as hog:
        try:
            cli("run", *pinned, "timeout", 1.56, program, "yield", status=124)
        finally:
            hog.terminate()
    (job,) = read_jobs(tmp_path / "job.db")
    query = "SELECT (user_us + system_us + cpu_wait_us) / 1e6 FROM usage WHERE job = ?1"
    *_, (ready_s,) = job.query(query)
    assert ready_s > 0.6 * (job.tick_ends[-1] - job.tick_ends[-2]) - 0.005


def test_openmp_waits_are_sync(cli, tmp_path, kernels):
    program = build("openmp_waits", tmp_path / "waits", "-O2", "-fopenmp")
    cli("run", program, "barrier", 1, env=os.environ | {"OMP_WAIT_POLICY": "active"})
    assert counterd.classify(tmp_path / "job.db").label == "sync"


@pytest.mark.skipif(not shutil.which("orterun"), reason="Open MPI is not installed")
def test_polling_in_mpi_is_communication(cli, tmp_path):
    program = build("mpi_waits", tmp_path / "waits", "-O2", compiler="mpicc")
    launcher = ["mpirun", "--oversubscribe", "-n", 2]
    cli("run", *launcher, program, "late", 2, env=os.environ | ENVIRONMENT)
    verdict = counterd.classify(tmp_path / "job.db")
    assert max(verdict.phases, key=lambda p: p.end_s - p.start_s).label == "communication"
