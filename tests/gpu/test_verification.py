"""`doctor --verify` at each depth, on the stand-ins for the driver, NVML and CUPTI."""

import json
import shutil
import subprocess
import sys

import pytest

from counterd.collectors.gpu import known_copies
from counterd.report.judging import judge
from counterd.store.gpu import DeviceRow, SampleRow
from counterd.store.verifications import VERIFIED, Standing, Trial
from counterd.verification.gpu import with_counts
from tests.gpu.test_verdicts import profile, sleeping_job

# The recorder stays in this process, which alone believes that there is a GPU.
VERIFY = """
import functools, counterd.collectors.gpu as g, counterd.verification.gpu as v
from counterd.recording.recorder import Recorder
g.CONTROL_DEVICE = g.__file__
v.record = functools.partial(v.record, recorder=Recorder(print))
import counterd.__main__
"""


@pytest.fixture(scope="module")
def driver(compile_c):
    return compile_c("driver.c", "libcuda.so.1", "-shared", "-fPIC", "-ldl")


@pytest.fixture
def verify(driver, fake_gpu, cuda_job, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver.parent), prepend=":")

    def outcomes(mode):
        fake_gpu(mode)
        subprocess.run(
            [sys.executable, "-c", VERIFY, "doctor", "--verify"], cwd=tmp_path, check=True
        )
        (path,) = tmp_path.glob("counterd/verification-*.json")
        found = json.loads(path.read_text())
        return {each["signal"]: each["comparisons"][0] for each in found["outcomes"]}

    return outcomes


def test_a_sound_gpu_gives_what_was_launched(verify):
    found = verify("gpm")
    assert (found["gpu_launches"]["counted"], found["gpu_launches"]["state"]) == (200, "passed")
    assert found["gpu_launch_seconds"]["counted"] == pytest.approx(0.2)
    # The stand-in card always reports 88% of its peak, whenever it is asked.
    rate = found["gpu_device_bytes"]["counted"] / found["gpu_busy_seconds"]["counted"]
    assert rate == pytest.approx(2 * known_copies.BYTES * 1000, rel=0.01)
    assert found["gpu_kernel_bytes"]["state"] == "not checked"


def test_lost_launches_and_a_busy_card_that_reads_idle_fail(verify, monkeypatch):
    monkeypatch.setenv("LOSE_LAUNCHES", "1")
    found = verify("idle")
    assert found["gpu_launches"]["state"] == found["gpu_busy_seconds"]["state"] == "failed"


def test_without_a_device_nothing_is_checked(verify, monkeypatch):
    monkeypatch.setenv("NO_DEVICE", "1")
    launches = verify("gpm")["gpu_launches"]
    assert (launches["state"], launches["reason"][-14:]) == ("not checked", "CUDA error 100")


def test_kernel_counters_give_bytes_and_feed_no_label_once_they_fail():
    tables, copy = sleeping_job(), profile("copy", 10, 90, 1000)
    copy.metrics["dram throughput", "%"] = 80
    tables.add_profiles([copy])
    trial = with_counts(Trial("", "gpu_counters", operations=10), tables.writer.job(), 1e12)
    assert trial.counts == {"gpu_kernel_bytes": pytest.approx(10 * 0.8 * 1e12 * 1e-3)}
    assert judge(tables.writer.job()).label == "gpu-memory"
    tables.writer.set_fact(VERIFIED, Standing(failed=["gpu_kernel_bytes"]))
    verdict = judge(tables.writer.job())
    assert verdict.label == "unknown" and "--verify" in verdict.not_measured[0]


@pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not on PATH")
def test_the_copy_compiles(tmp_path):
    (tmp_path / "copy.ptx").write_text(known_copies.PTX)
    subprocess.run(["ptxas", "-arch=sm_90", "copy.ptx", "-o", "copy.o"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("failed", ["gpu_device_bytes", "gpu_busy_seconds"])
def test_device_values_that_failed_feed_no_label(failed):
    writer = sleeping_job().writer
    writer.append("gpu_devices", [DeviceRow(0, "GPU-1", None, "card", None)])
    row = SampleRow(0, 0, 10**6, False, busy=1.0, sm_active=1.0, dram=0.9, issue=0.1)
    writer.append("gpu_samples", [row._replace(tick=tick) for tick in range(10)])
    assert judge(writer.job()).label == "gpu-memory"
    writer.set_fact(VERIFIED, Standing(failed=[failed]))
    assert judge(writer.job()).label == "unknown"
