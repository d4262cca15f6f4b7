"""From the GPU tables to the verdict, and through the commands."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from counterd.classifiers.core.gpu import activity_limit, kernel_limit
from counterd.classifiers.core.resemblance import Reference
from counterd.collectors import gpu
from counterd.collectors.gpu.checks import check_gpus
from counterd.collectors.gpu.ncu import CHOSEN_LAUNCHES, refusal, with_estimated_launches
from counterd.collectors.gpu.records import Device, Kernel, Launch, Profile
from counterd.report.judging import judge
from counterd.report.wording.gpu import short_name
from counterd.store.gpu import GpuTables, SampleRow
from counterd.store.queries.launch_series import launch_series, launch_times
from counterd.store.reader import read_jobs
from counterd.store.references import keep_references
from counterd.store.rows import JobInfo, TickEnd, Usage
from counterd.store.writer import Store

S = 10**9
CARD = Device("GPU-1", None, "Card")
HAS_GPU = (
    "import counterd.collectors.gpu as g; g.CONTROL_DEVICE = '/dev/null'; import counterd.__main__"
)


def sleeping_job(seconds=10):
    """Its host side is asleep throughout."""
    writer = Store(Path("job")).add_job(JobInfo("job", "run", elapsed_s=seconds, finished=True))
    writer.append("ticks", [TickEnd(tick, (tick + 1) * 10**6) for tick in range(seconds)])
    writer.append("usage", [Usage(tick, 1000, 0, 0, 0, threads=1) for tick in range(seconds)])
    return GpuTables(writer)


def sampled(shared=False, **values):
    tables = sleeping_job()
    rows = [SampleRow(tick, tables.device(CARD), 10**6, shared, **values) for tick in range(10)]
    tables.writer.append("gpu_samples", rows)
    return judge(tables.writer.job())


def profile(name, compute, memory, microseconds, launches=1):
    metrics = {
        ("Compute (SM) Throughput", "%"): compute,
        ("Memory Throughput", "%"): memory,
        ("Achieved Occupancy", "%"): 50,
        ("Duration", "ns"): microseconds * 1000,
    }
    return Profile(Kernel(name, CARD), metrics, launches)


@pytest.mark.parametrize(
    ("signals", "label", "reason"),
    [
        ({"compute": 0.8, "memory": 0.8}, "gpu-compute", "saturated_compute"),
        ({"compute": 0.85, "memory": 0.9}, "gpu-memory", "saturated_memory"),
        ({"compute": 0.59, "memory": 0.59, "waves": 1}, "gpu-latency", "latency"),
        ({"compute": 0.1, "memory": 0.2, "waves": 0.99}, "gpu-latency", "small_grid"),
        ({"compute": 0.6, "memory": 0.7, "waves": 0.5}, "gpu-memory", "memory"),
        ({"compute": 0.65, "memory": 0.6}, "gpu-compute", "balanced"),
        ({"compute": 0.3, "dram": 0.9}, "gpu-memory", "saturated_memory"),
        ({"compute": 0.3}, "unknown", None),
        ({}, "unknown", None),
    ],
)
def test_the_rule_at_its_edges(signals, label, reason):
    limit = kernel_limit(signals)
    assert (limit.label, limit.reason) == (label, reason)


def test_device_counters_are_taken_over_the_busy_time_and_are_never_confident():
    limit = activity_limit({"busy": 0.5, "sm_active": 0.5, "tensor": 0.45, "dram": 0.1})
    assert (limit.label, limit.compute, limit.confidence) == ("gpu-compute", 0.9, 0.7)


def test_kernels_are_weighted_by_time_and_a_dwarf_is_only_a_resemblance():
    tables = sleeping_job()
    tables.add_profiles([profile("rare", 90, 10, 100), profile("often", 10, 90, 1, launches=300)])
    verdict = judge(tables.writer.job())
    assert (verdict.label, verdict.basis, verdict.recognised) == ("gpu-memory", "gpu", None)
    assert [(k.name, k.label, k.share, k.seconds) for k in verdict.gpu.kernels] == [
        ("often", "gpu-memory", 0.75, None),
        ("rare", "gpu-compute", 0.25, None),
    ]
    assert verdict.resembles[0].name.startswith("dwarf/") and verdict.resembles[0].distance > 0
    assert launch_series(tables.writer.job()) == []


def test_a_users_own_run_of_a_dwarf_becomes_the_reference(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    keep_references([Reference("dwarf/fsm", {"compute": 0.9, "memory": 0.1, "occupancy": 0.5})])
    tables = sleeping_job()
    tables.add_profiles([profile("kernel", 90, 10, 100)])
    assert judge(tables.writer.job()).resembles[0][:2] == ("dwarf/fsm", 0)


def test_utilisation_alone_says_busy_and_no_more():
    verdict = sampled(busy=0.97)
    assert (verdict.label, verdict.basis) == ("unknown", "gpu")
    assert verdict.evidence == ("the GPU was busy for 97% of the job",)
    assert "gpu_compute" not in verdict.profile


def test_gpm_gives_a_label_to_the_job_and_its_phases():
    verdict = sampled(busy=1, sm_active=1, fp32=0.2, dram=0.85)
    assert [verdict.label, *(phase.label for phase in verdict.phases)] == ["gpu-memory"] * 2


def test_a_gpu_that_waits_leaves_the_label_to_the_host():
    verdict = sampled(busy=0.1, sm_active=0.1, fp32=0.09, dram=0.01)
    assert (verdict.label, verdict.gpu.label, verdict.gpu.idle) == ("idle", "gpu-compute", 0.9)
    assert "waiting for the host, 90%" in verdict.evidence[-1]


def test_a_shared_card_says_nothing_of_the_job():
    verdict = sampled(shared=True, busy=1, sm_active=1, fp32=0.2, dram=0.85)
    assert (verdict.label, verdict.gpu.label) == ("unknown", "unknown")
    assert "shared" in verdict.sections["GPU"][0] and "gpu_dram" not in verdict.metrics


def test_overlapping_launches_count_once_and_keep_their_order():
    tables, work, copy = sleeping_job(), Kernel("work", CARD), Kernel("[copy]", CARD, is_copy=True)
    spans = [(work, 7, 3), (work, 0, 2), (work, 1, 1), (copy, 1, 4)]
    tables.add_launches(Launch(kernel, 0, start * S, length * S) for kernel, start, length in spans)
    job = tables.writer.job()
    (device,) = judge(job).gpu.devices
    assert (device.busy_s, device.span_s, device.copy_s) == (8, 10, 3)
    (series,) = launch_series(job)
    assert list(launch_times(job, series)) == [2, 1, 3]


def test_short_names_keep_what_tells_kernels_apart():
    name = (
        "void at::native::(anonymous namespace)::each<(int)4, at::Add<float>>(int, at::Add<float>)"
    )
    assert short_name(name) == "each<4, Add<float>>"


def run_with_gpu(tmp_path, *arguments):
    command = [sys.executable, "-c", HAS_GPU, "run", "-o", "job.db", *arguments]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


@pytest.mark.parametrize("values", [{}, {"shared": True, "busy": 1.0}], ids=["mig", "shared"])
def test_a_host_that_sleeps_on_a_gpu_whose_work_is_not_seen_is_not_idle(values):
    verdict = sampled(**values)
    assert (verdict.label, [phase.label for phase in verdict.phases]) == ("unknown", ["unknown"])
    assert "waiting for its GPU" in verdict.sections["Verdict"][0] and not verdict.advice
    assert sampled(busy=0.0).label == "idle"


def test_a_host_that_sleeps_where_gpus_cannot_be_read_is_not_idle():
    writer = sleeping_job().writer
    assert judge(writer.job()).label == "idle"
    writer.note("gpu", "failed", "GPU activity: the driver gave no answer")
    assert judge(writer.job()).label == "unknown"


def test_a_host_that_polls_in_the_driver_waits_for_its_gpu(cli, tmp_path, perf_events):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    spin = "#include <time.h>\nvoid cuCtxSynchronize(void) { while (clock() < 400000) for (volatile int i = 0; i < 99999; i++); }"
    main = "void cuCtxSynchronize(void); int main(void) { cuCtxSynchronize(); }"
    library = tmp_path / "libcuda.so.580.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=spin.encode())
    subprocess.run(["cc", "-xc", "-", "-xnone", library], input=main.encode(), cwd=tmp_path)
    text = cli("run", "./a.out").stderr
    assert "waits for its GPU" in text and "computation" not in text and "more cores" not in text


def test_doctor_tries_the_real_command_line(ncu, tmp_path):
    """Without a driver, an ncu that takes every option gets as far as missing it."""
    assert gpu.present() or "CUDA driver" in refusal(ncu)
    old = tmp_path / "ncu"
    old.write_text(
        '#!/bin/sh\ncase "$*" in *--forward-signals*) echo ==ERROR== unrecognised;; esac'
    )
    old.chmod(0o755)
    assert refusal(str(old)) is None


def test_our_own_subprocess_is_no_part_of_the_job(fake_gpu, cli, tmp_path):
    run_with_gpu(tmp_path, "sh", "-c", f"echo $$ > {fake_gpu('gpm')}/pids; exec sleep 1.5")
    (job,) = json.loads(cli("classify", "job.db", "--json").stdout)["jobs"]
    assert job["remarks"] == [] and job["cpu_seconds"] < 0.03 and job["peak_memory"] < 4 << 20


def test_run_finds_its_job_on_the_gpu_and_keeps_its_trace(fake_gpu, cuda_job, cli, tmp_path):
    pids = fake_gpu("gpm") / "pids"
    code = f"""
import sqlite3, time
open({str(pids)!r}, 'w').write(str(os.getpid()))
start_cuda(); cupti.launch(b'_Z4stepv', 1, 900_000_000, 0, 200)
for _ in range(80):
    time.sleep(0.1)
    try:
        file = sqlite3.connect('file:job.db?mode=ro', uri=True)
        if file.execute('SELECT max(dram) FROM gpu_samples').fetchone()[0]:
            break
    except sqlite3.Error:
        pass
"""
    done = run_with_gpu(tmp_path, "--gpu", "trace", "--", *cuda_job(code))
    assert done.returncode == 0 and "step 100%" in done.stderr
    (job,) = json.loads(cli("classify", "job.db", "--json").stdout)["jobs"]
    assert job["gpu"]["kernels"][0]["launches"] == 200
    assert any(device["means"].get("dram") == 0.88 for device in job["gpu"]["devices"])


@pytest.fixture
def ncu_without_driver(ncu, ncu_reports, tmp_path, monkeypatch):
    """Stands in for the profiling run only: the real ncu checks the options and does the import."""
    (report,) = (path for path in ncu_reports if path.stem == "sobelFloat")
    program = tmp_path / "bin/ncu"
    program.parent.mkdir()
    program.write_text(f"""#!{sys.executable} -S
import os, shutil, subprocess, sys
words = sys.argv[1:]
if "--import" in words:
    os.execv({ncu!r}, [{ncu!r}, *words])
said = subprocess.run([{ncu!r}, *words], capture_output=True, text=True)
assert "failed to connect to the CUDA driver" in said.stdout + said.stderr, said
if os.environ.get("DENY"):
    open(words[words.index("--log-file") + 1], "w").write("==ERROR== ERR_NVGPUCTRPERM - no\\n")
else:
    shutil.copy({str(report)!r}, words[words.index("--export") + 1] + ".ncu-rep")
sys.exit(subprocess.call(words[words.index("--metrics") + 2 :]))
""")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    if gpu.present():
        pytest.skip("this machine has a driver")


def test_run_with_counters_labels_kernels_and_stores_no_launch_times(ncu_without_driver, tmp_path):
    done = run_with_gpu(tmp_path, "--gpu", "counters", "--", "sh", "-c", "echo mine; exit 4")
    assert (done.returncode, done.stdout) == (4, "mine\n")
    (job,) = read_jobs(tmp_path / "job.db")
    assert (judge(job).label, job.info.name, launch_series(job)) == ("gpu-compute", "sh", [])


def test_denied_counters_are_explained(ncu_without_driver, tmp_path, monkeypatch):
    monkeypatch.setenv("DENY", "1")
    assert "NVreg_Restrict" in run_with_gpu(tmp_path, "--gpu", "counters", "--", "true").stderr
    assert "denied" in [note.state for note in read_jobs(tmp_path / "job.db")[0].notes]


def test_the_real_ncu_takes_our_choice_of_launches(ncu, ncu_reports):
    def keeps_the_first(choice):
        command = [ncu, "--import", ncu_reports[0], "--csv", "--kernel-id", choice]
        return "Kernel Name" in subprocess.check_output(command, text=True)

    assert keeps_the_first(CHOSEN_LAUNCHES) and not keeps_the_first(
        CHOSEN_LAUNCHES.replace("1", "2")
    )


def test_a_few_profiles_tell_how_often_a_kernel_ran():
    for true in (1, 2, 3, 9, 10, 29, 99, 2999, 10**6):
        chosen = [n * 10**power for power in range(7) for n in (1, 3) if n * 10**power <= true]
        profiles = with_estimated_launches([profile("k", 1, 1, 1)] * len(chosen))
        assert 1 / 2 <= sum(each.launches for each in profiles) / true <= 2


def test_classify_reads_a_binary_report_through_ncu(ncu_reports, cli):
    (report,) = (path for path in ncu_reports if path.stem == "sobelDouble")
    (job,) = json.loads(cli("classify", report, "--json").stdout)["jobs"]
    assert (job["label"], job["counts"]["gpu__time_duration.sum"]) == ("gpu-compute", 628032)


@pytest.mark.skipif(gpu.present(), reason="this machine has a driver")
def test_counters_without_a_gpu_are_refused_before_the_job_starts(cli, tmp_path):
    done = cli("run", "--gpu", "counters", "--", "touch", "ran", status=1)
    assert "no NVIDIA GPU" in done.stderr and not any(tmp_path.iterdir())


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_doctor_explains_a_missing_driver(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "CONTROL_DEVICE", str(tmp_path / "none"))
    assert [check.state for check in check_gpus(tmp_path)] == ["unsupported"]
    card = "sys/bus/pci/devices/0000:01:00.0"
    write_files(tmp_path, {f"{card}/vendor": "0x10de\n", f"{card}/class": "0x030200\n"})
    assert "driver is not loaded" in next(check_gpus(tmp_path)).detail


def test_doctor_explains_restricted_counters(fake_gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "CONTROL_DEVICE", "/dev/null")
    fake_gpu("gpm")
    parameters = "ResmanDebugLevel: 4294967295\nRmProfilingAdminOnly: 1\n"
    write_files(
        tmp_path, {"proc/driver/nvidia/params": parameters, "proc/self/status": "CapEff:\t00\n"}
    )
    activity, _, counters = check_gpus(tmp_path)
    assert (activity.state, activity.detail) == ("ok", "1 x Stand-in GPU, with counters from GPM")
    assert counters.state == "denied" and "NVreg_Restrict" in counters.advice
