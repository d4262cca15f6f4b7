"""The NVML subprocess, under the real nvidia-ml-py and a stand-in driver."""

import os
import time
from pathlib import Path

import pytest

from counterd.collectors.gpu import monitor as monitor_module
from counterd.collectors.gpu.monitor import Monitor
from counterd.recording.gpu import ActivitySource
from counterd.recording.loop import Recording
from counterd.store.gpu import DeviceRow, GpuTables, SampleRow
from counterd.store.rows import JobInfo
from counterd.store.writer import Store

ME, OTHER = os.getpid(), os.getppid()
UUID = "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f"


class Watch:
    def __init__(self, monitor=None, pid=ME):
        self.monitor = monitor or Monitor(0.02)
        self.writer = Store(Path("job")).add_job(JobInfo("job", "run"))
        self.recording = Recording(self.writer, print)
        tables = GpuTables(self.writer)
        self.recording.add("gpu", lambda: ActivitySource(self.monitor, tables, pid.__eq__))

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, self.notes
            time.sleep(0.03)
            self.recording.tick(time.monotonic())
        return self

    def row_with(self, field):
        self.until(lambda: self.rows and getattr(self.rows[-1], field) is not None)
        return self.rows[-1]

    @property
    def rows(self):
        return self.writer.job().rows("gpu_samples", SampleRow)

    @property
    def notes(self):
        return self.writer.job().notes

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.recording.close_sources()


def test_a_card_without_gpm_gives_utilisation_power_and_the_jobs_memory(fake_gpu):
    fake_gpu("", ME)
    with Watch() as watch:
        row = watch.row_with("busy")
    assert (row.busy, row.power_w, row.memory_bytes, row.shared) == (1, 300, 2**30, False)
    assert row.dram is row.sm_active is None
    assert watch.writer.job().rows("gpu_devices", DeviceRow) == [
        DeviceRow(0, UUID, None, "Stand-in GPU", None)
    ]


@pytest.mark.parametrize(("mode", "instance"), [("gpm", None), ("gpm mig", 5)])
def test_gpm_gives_counters_and_what_it_cannot_tell_is_missing(fake_gpu, mode, instance):
    fake_gpu(mode, ME)
    with Watch() as watch:
        row = watch.row_with("dram")
    assert (row.busy, row.dram, row.tensor, row.fp16, row.fp64) == (1, 0.88, 0.12, None, None)
    assert watch.writer.job().rows("gpu_devices", DeviceRow)[0][1:3] == (UUID, instance)


def test_counters_that_read_0_on_a_busy_card_are_left_out(fake_gpu):
    fake_gpu("gpm zeros", ME)
    with Watch() as watch:
        watch.until(lambda: watch.notes and watch.rows)
    assert {(row.busy, row.dram) for row in watch.rows} == {(1, None)}
    assert [note.state for note in watch.notes] == ["invalid"]


def test_releasing_one_card_starts_the_others_anew(monkeypatch):
    from counterd.collectors.gpu import pm_sampling, sampler

    alive = set()

    class Collector:
        def __init__(self, uuid):
            alive.add(self)

        def read(self):
            assert self in alive
            return {"dram": 0.5}

        close = staticmethod(alive.clear)  # as cupti-python's `disable` does

    monkeypatch.setattr(pm_sampling, "PmSampler", Collector)
    samplers = sampler._PmSamplers()
    for first in ([1], [1], [], [], []):
        for uuid, processes in (("a", first), ("b", [2])):
            device = {"uuid": uuid, "has_gpm": False, "instance": None, "values": {}}
            samplers.add_values(device | {"processes": processes})
    assert device["values"] == {"dram": 0.5}


def test_no_value_codes_are_missing(fake_gpu):
    fake_gpu("blank", ME)
    with Watch() as watch:
        row = watch.row_with("span_us")
    assert row.busy is row.power_w is row.memory_bytes is None


def test_jobs_share_one_subprocess_and_a_shared_card_is_marked(fake_gpu):
    fake_gpu("", ME, OTHER)
    with Watch() as first, Watch(first.monitor, pid=1) as bystander:
        row = first.row_with("busy")
        bystander.recording.tick(time.monotonic())
        process = first.monitor._process
    assert row.shared and row.memory_bytes == 2**30
    assert bystander.rows == []
    assert process.wait(60) is not None


def test_a_denied_driver_is_explained(fake_gpu):
    fake_gpu("deny")
    with Watch() as watch:
        watch.until(lambda: watch.notes)
    assert [(note.state, "doctor" in note.text) for note in watch.notes] == [("denied", True)]


@pytest.mark.parametrize(("mode", "cause"), [("crash", "Segmentation"), ("hang", "no answer")])
def test_a_failing_driver_costs_only_the_time_that_it_is_down(fake_gpu, monkeypatch, mode, cause):
    monkeypatch.setattr(monitor_module, "RETRY_S", 0)
    fake_gpu("", ME)
    with Watch() as watch:
        watch.row_with("busy")
        fake_gpu(mode, ME)
        if mode == "hang":
            monkeypatch.setattr(monitor_module, "SILENCE_LIMIT_S", 0.3)
        watch.until(lambda: any(cause in note.text for note in watch.notes))
        monkeypatch.setattr(monitor_module, "SILENCE_LIMIT_S", 60)
        fake_gpu("idle", ME)
        watch.until(lambda: watch.rows[-1].busy == 0.1)


@pytest.fixture
def fake_pm_sampling(fake_gpu, compile_c, nvml_library, monkeypatch):
    driver = compile_c("cuda.c", "libcuda.so.1", "-shared", "-fPIC")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{nvml_library.parent}:{driver.parent}")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("stand_ins") / "packages"))


def holds_counters(folder):
    holder = folder / "holder"
    return holder.exists() and Path("/proc", holder.read_text() or "none").exists()


def test_pm_sampling_gives_an_older_card_counters_and_pause_releases_them(
    fake_gpu, fake_pm_sampling
):
    folder = fake_gpu("turing", ME)
    with Watch(Monitor(0.02, pm_sampling=True)) as watch:
        row = watch.row_with("dram")
        assert (row.dram, row.issue, row.tensor) == (0.5, 0.25, None)
        assert holds_counters(folder)
        watch.until(watch.monitor.pause)
        assert not holds_counters(folder)
        watch.until(lambda: watch.rows[-1].dram is None)
        assert watch.rows[-1].busy == 1 and not holds_counters(folder)
        watch.monitor.resume()
        watch.row_with("dram")


def test_denied_pm_sampling_leaves_nvml_running(fake_gpu, fake_pm_sampling):
    fake_gpu("restricted", ME)
    with Watch(Monitor(0.02, pm_sampling=True)) as watch:
        watch.until(lambda: watch.notes and len(watch.rows) > 2)
    assert [note.state for note in watch.notes] == ["denied"]


def test_a_crash_in_pm_sampling_is_followed_by_nvml_alone(fake_gpu, fake_pm_sampling, monkeypatch):
    monkeypatch.setattr(monitor_module, "RETRY_S", 0)
    fake_gpu("abort", ME)
    with Watch(Monitor(0.02, pm_sampling=True)) as watch:
        assert watch.row_with("busy").dram is None
    assert [note.state for note in watch.notes] == ["failed"]


@pytest.mark.parametrize("pid", [1, 2**22 + 1])
def test_a_pid_that_a_container_cannot_place_makes_the_card_shared(fake_gpu, monkeypatch, pid):
    monkeypatch.setattr("counterd.recording.gpu._HOST_PID_NAMESPACE", None)
    fake_gpu("", pid)
    with Watch() as watch:
        assert watch.row_with("busy").shared
