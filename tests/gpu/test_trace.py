"""The injection library in a real process, under a stand-in CUPTI with NVIDIA's records."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from counterd.base.errors import CounterdError
from counterd.collectors.gpu import trace
from counterd.recording.gpu import Tracer
from counterd.recording.loop import Recording
from counterd.store.gpu import DeviceRow, KernelRow
from counterd.store.rows import JobInfo
from counterd.store.writer import Store


def traced(command, status=0, while_running=None):
    tracer = Tracer(command)
    recording = Recording(Store(Path("job")).add_job(JobInfo("job", "run")), pytest.fail)
    recording.add(tracer.name, lambda: tracer.open(recording.writer))
    with subprocess.Popen(tracer.command, env={**os.environ, **tracer.environment}) as process:
        if while_running:
            while_running(process, recording)
    assert process.returncode == status
    recording.finish(time.monotonic())
    assert not tracer.folder.exists()
    return recording.writer.job()


def launches(job):
    return list(
        job.query("SELECT name, start_ns, duration_ns FROM gpu_launch_times WHERE job = ?1")
    )


def test_every_field_of_a_launch_arrives(cuda_job):
    job = traced(
        cuda_job("start_cuda(); cupti.upload(70); cupti.launch(b'_Z3addPfi', 9, 500, 20, 2)")
    )
    assert job.rows("gpu_devices", DeviceRow) == [
        DeviceRow(0, "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f", 5, "Stand-in GPU", None)
    ]
    copy, kernel = job.rows("gpu_kernels", KernelRow)
    assert copy[1:4] == ("[CUDA memcpy HtoD]", 0, True)
    assert kernel == (1, "add(float*, int)", 0, False, 9, 2, 3, 32, 4, 1, 40, 1024, 25, 65536)
    first, second = launches(job)
    assert (first[2], second[1] - first[1]) == (500, 520)
    assert 0 < first[1] < job.info.elapsed_s * 1e9
    assert job.notes == []


def test_more_configurations_than_the_library_remembers_keep_their_own_launches(cuda_job):
    code = "start_cuda()\nfor n in [*range(1, 20001)] * 2: cupti.launch(b'k', n, n, 0, 1)"
    job = traced(cuda_job(code))
    query = "SELECT count(*), count(DISTINCT kernel), sum(grid_x = duration_ns)"
    assert [*job.query(f"{query} FROM gpu_launch_times WHERE job = ?1")] == [(40000, 20000, 40000)]


def test_a_forked_child_repeats_nothing_and_a_second_program_adds_its_own(cuda_job):
    child = cuda_job("start_cuda(); cupti.launch(b'child', 1, 1, 0, 1)")
    code = (
        "start_cuda(); cupti.launch(b'parent', 1, 1, 0, 1)\n"
        "os.fork() or sys.exit(); os.wait()\n"
        f"os.spawnv(os.P_WAIT, sys.executable, {child})"
    )
    assert sorted(name for name, *_ in launches(traced(cuda_job(code)))) == ["child", "parent"]


def test_a_killed_job_that_always_has_a_launch_unfinished_keeps_the_others(cuda_job):
    code = (
        "start_cuda(); cupti.keep_busy(); cupti.launch(b'k', 1, 9, 0, 100); os.kill(os.getpid(), 9)"
    )
    assert 50 < len(launches(traced(cuda_job(code), -signal.SIGKILL))) < 100


def test_a_killed_job_keeps_its_launches(cuda_job):
    def kill_once_stored(process, recording):
        while not launches(recording.writer.job()):
            time.sleep(0.1)
            recording.tick(time.monotonic())
        process.kill()

    command = cuda_job(
        "import signal; start_cuda(); cupti.launch(b'k', 1, 1, 0, 3); signal.pause()"
    )
    assert len(launches(traced(command, -signal.SIGKILL, kill_once_stored))) == 3


@pytest.mark.parametrize(
    ("code", "state", "words"),
    [
        (
            "cupti.cuptiSubscribe(); start_cuda(); cupti.launch(b'k', 1, 1, 0, 1)",
            "busy",
            "CUPTI client",
        ),
        ("start_cuda(); cupti.launch(b'k', 1, -5, 0, 2); cupti.drop(40)", "invalid", "42 GPU"),
        ("pass", "unsupported", "GPU launches"),
    ],
)
def test_what_was_not_traced_is_said_and_the_job_runs(cuda_job, code, state, words):
    job = traced(cuda_job(f"{code}; sys.exit(3)"), status=3)
    assert [(note.state, words in note.text) for note in job.notes] == [(state, True)]
    assert launches(job) == []


def test_another_injected_tool_is_left_in_place(monkeypatch):
    monkeypatch.setenv("CUDA_INJECTION64_PATH", "/opt/tool.so")
    job = traced(["sh", "-c", 'test "$CUDA_INJECTION64_PATH" = /opt/tool.so'])
    assert [note.state for note in job.notes] == ["busy"]


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a driver")
def test_the_real_cupti_without_a_driver_fails_without_harming_the_job(
    cuda_job, cuda_kit, monkeypatch
):
    monkeypatch.setenv("STAND_IN_CUPTI", "libm.so.6")
    (note,) = traced(cuda_job("start_cuda()")).notes
    assert note.state == "failed" and "CUPTI failed with error" in note.text


def test_a_trace_ends_at_its_limit(cuda_job, monkeypatch):
    monkeypatch.setattr(trace, "MOST_LAUNCHES", 1000)
    job = traced(cuda_job("start_cuda(); cupti.launch(b'k', 1, 1, 0, 100000)"))
    assert 1000 <= len(launches(job)) < 10000
    assert "after the first" in job.notes[0].text


def test_without_a_compiler_the_job_does_not_start(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(CounterdError, match="C compiler"):
        Tracer(["true"])


def test_a_launch_that_comes_before_its_device_waits_for_it(tmp_path):
    """Each thread has its own buffer, and the device is in that of the one that started CUDA."""
    kernels = []
    reader = trace.TraceReader(tmp_path, lambda kernel: kernels.append(kernel) or 0, 0)
    shape = b"shape 0 0 0 1 1 1 32 1 1 8 0 -1 0 backward\n\0"
    for process in "ab":
        (tmp_path / f"{process}.0.trace").write_bytes(b"status 0\n\0")
        (tmp_path / f"{process}.1.trace").write_bytes(shape)
    list(reader.batches(running=True))
    assert (reader.statuses, kernels) == ([0, 0], [])
    (tmp_path / "a.2.trace").write_bytes(b"device 0 " + b"0" * 32 + b" -1 Card\n\0")
    list(reader.batches(running=True))
    assert [kernel.device.name for kernel in kernels] == ["Card"]
    list(reader.batches())
    assert [kernel.device.name for kernel in kernels] == ["Card", None]
