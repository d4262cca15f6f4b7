"""What every source owes the loop, whether `run` or the daemon opens it."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from benchmarks.node_rig import Rig
from counterd.collectors import gpu
from counterd.collectors.cgroup import Cgroup, hierarchies
from counterd.collectors.gpu.monitor import Monitor
from counterd.collectors.machine import online_cpus
from counterd.collectors.node import Node
from counterd.collectors.tree import ProcessTree
from counterd.recording import subjects
from counterd.recording.gpu import Tracer
from counterd.recording.loop import Recording, sample
from counterd.recording.options import Options
from counterd.recording.subjects import CgroupSubject, ProcessSubject, source_modules
from counterd.report.judging import judge
from counterd.store.files import JobFile
from counterd.store.reader import read_jobs
from counterd.store.rows import JobInfo

BUSY = [sys.executable, "-c", "while True: pass"]
CONTROLLERS = {"cgroup-2": [""], "cgroup-1": ["freezer", "cpuacct"]}


@pytest.fixture(params=["process", *CONTROLLERS])
def make_subject(request, tmp_path, monkeypatch):
    """A busy job on a node that seems to have a GPU, so that every source applies somewhere."""
    monkeypatch.setattr(gpu, "CONTROL_DEVICE", os.devnull)
    monkeypatch.setenv("CUDA_INJECTION64_PATH", "another tool's")  # spares building ours

    def of_process(recording):
        process = stack.enter_context(subprocess.Popen(BUSY))
        stack.callback(process.kill)
        tree, tids = ProcessTree(lambda: [process.pid]), [process.pid]
        job = ProcessSubject(recording, Options(), process.pid, tids, tree)
        return job._replace(gpu_profiler=Tracer(BUSY)), process

    def of_cgroup(recording):
        points = [hierarchies().get(name) for name in CONTROLLERS[request.param]]
        if os.geteuid() or not all(point and os.access(point, os.W_OK) for point in points):
            pytest.skip(f"needs root and a writable {request.param}")
        rig = stack.enter_context(Rig(tmp_path, CONTROLLERS[request.param]))
        process, node, cpus = rig.launch("job", *BUSY), Node(), online_cpus()
        stack.callback(node.close)
        cgroup = Cgroup(str(rig.bases[0] / "job"))
        job = CgroupSubject(
            recording, Options(), cgroup, cpus, cpus, None, node, lambda: Monitor(1)
        )
        return job, process

    with ExitStack() as stack:
        yield of_process if request.param == "process" else of_cgroup


def record_for(recording, seconds):
    deadline = time.monotonic() + seconds
    sample([recording], lambda s: time.sleep(s) or time.monotonic() < deadline, lambda: 0.05)


@pytest.mark.parametrize("job_ends_first", [False, True])
@pytest.mark.parametrize("name", source_modules())
def test_a_source_works_alone_and_leaves_nothing_open(make_subject, tmp_path, name, job_ends_first):
    with JobFile.create(tmp_path / "job.db") as file:
        recording = Recording(file.add_job(JobInfo("job", "run")), pytest.fail)
        file.commit()
        job, process = make_subject(recording)
        descriptors, children = psutil.Process().num_fds(), psutil.Process().children()

        recording.add(name, lambda: source_modules()[name].open_source(job))
        assert all(source.name and source.poll() >= 0 for source in recording.sources)
        record_for(recording, 0.2)
        if job_ends_first:
            process.kill()
            process.wait()
            record_for(recording, 0.1)
        assert recording.finish(time.monotonic())
        assert psutil.Process().num_fds() <= descriptors
        assert set(psutil.Process().children()) <= set(children)

    (stored,) = read_jobs(tmp_path / "job.db")
    assert judge(stored).finished


@pytest.mark.parametrize("broken", source_modules())
def test_a_source_that_cannot_open_stops_no_other(make_subject, tmp_path, monkeypatch, broken):
    monkeypatch.setattr(source_modules()[broken], "open_source", lambda job: 1 / 0)
    with JobFile.create(tmp_path / "job.db") as file:
        warnings = []
        recording = Recording(file.add_job(JobInfo("job", "run")), warnings.append)
        subjects.open_sources(make_subject(recording)[0])
        record_for(recording, 0.15)
        assert recording.finish(time.monotonic())
    assert len(warnings) == 1 and broken in warnings[0]
    verdict = judge(read_jobs(tmp_path / "job.db")[0])
    assert any(broken in line for line in verdict.not_measured)
    assert broken == "accounting" or verdict.cpu_seconds > 0


def test_sources_come_after_those_that_they_need():
    order = list(source_modules())
    assert sorted(order) == sorted(
        path.stem for path in Path(subjects.__file__).parent.glob("sources/[a-z]*.py")
    )
    for name, module in source_modules().items():
        assert set(getattr(module, "AFTER", ())) <= set(order[: order.index(name)])
