"""All 13 dwarfs on a real OpenCL device, and through NVIDIA's real run-time compiler."""

import ctypes
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from counterd.base.errors import CounterdError
from counterd.store.queries.launch_series import launch_series, launch_times
from counterd.store.reader import read_jobs
from counterd.studies.dwarfs import discovery
from counterd.studies.dwarfs.catalogue import DEFAULT_GROUP, DWARFS, find
from counterd.studies.dwarfs.discovery import DwarfDevice
from counterd.studies.dwarfs.problems import base
from counterd.studies.dwarfs.study import run_dwarfs
from counterd.studies.dwarfs.worker import open_device


@pytest.fixture(scope="session")
def address():
    working = [d for d in discovery.dwarf_devices() if not d.problem and not d.is_cuda]
    return working[0].address if working else pytest.skip("no OpenCL device can build a kernel")


def test_there_are_thirteen_and_each_has_several_names():
    assert len({dwarf.pattern for dwarf in DWARFS.values()}) == 13
    assert find("FFT") is find("Spectral methods") is find("spectral")


@pytest.mark.parametrize("name", DWARFS)
def test_a_dwarf_is_right_with_an_odd_work_group_and_its_check_can_fail(address, name):
    device, problem = open_device(address, 48), base.create(name, DWARFS[name].sizes[0])
    device.build(base.source(name))
    problem.load(device)
    for _ in range(2):
        problem.solve(device)
    answer = device.download(problem.result)
    assert problem.is_right(answer)
    answer.flat[-1] += 1 if answer.dtype.kind in "iu" else 0.01 * np.abs(answer).max()
    assert not problem.is_right(answer)


@pytest.mark.parametrize("name", DWARFS)
def test_the_same_source_compiles_for_cuda(cuda_kit, name):
    for builtins in cuda_kit.glob("lib/libnvrtc-builtins.so*"):
        ctypes.CDLL(str(builtins))
    nvrtc, program = ctypes.CDLL(str(cuda_kit / "lib/libnvrtc.so.13")), ctypes.c_void_p()
    prelude = Path(discovery.__file__).with_name("devices").joinpath("cuda_prelude.h").read_text()
    source = f"#define GROUP {DEFAULT_GROUP}\n{prelude}{base.source(name)}"
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"dwarf.cu", 0, None, None)
    status, log = nvrtc.nvrtcCompileProgram(program, 0, None), ctypes.create_string_buffer(1 << 20)
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == 0, log.value.decode()


def test_the_command_verifies_plots_and_stores_every_launch(address, cli, tmp_path):
    options = "--size", "tiny", "--device", address, "--plot", "d.html", "--json"
    runs = json.loads(cli("dwarfs", "run", "fft", "nqueens", *options).stdout)["runs"]
    assert [(run["dwarf"], run["verified"]) for run in runs] == [
        ("spectral", True),
        ("backtrack", True),
    ]
    assert all(run[key] > 0 for run in runs for key in ("seconds", "transfer_s", "build_s", "rate"))
    job = read_jobs(tmp_path / "dwarfs.db")[0]
    counts = {series.name: len(launch_times(job, series)) for series in launch_series(job)}
    assert counts == {"fft_pass": 6 * runs[0]["repeats"], "fft_transpose": 2 * runs[0]["repeats"]}
    total_s = sum(series.total_s for series in launch_series(job))
    assert total_s == pytest.approx(sum(job.facts["solution_times_s"]))
    assert "Gflop/s" in (tmp_path / "d.html").read_text()


def test_bare_prints_one_number_and_keeps_no_file(address, cli, tmp_path):
    done = cli("dwarfs", "run", "sparse", "--size", "tiny", "--device", address, "--bare")
    assert float(done.stdout) > 0 and not any(tmp_path.iterdir())


def test_a_work_group_that_is_too_large_is_explained(address):
    (run,) = run_dwarfs(["sparse"], "tiny", devices=[address], work_group=10**6, label=False)
    assert not run.verified and "work groups of at most" in run.problem


def test_the_cuda_backend_passes_on_the_carve_out(address, tmp_path, monkeypatch):
    packages = Path(__file__).with_name("stand_ins") / "packages"
    monkeypatch.syspath_prepend(packages)
    monkeypatch.setenv("PYTHONPATH", str(packages))
    monkeypatch.setenv("STAND_IN_OPENCL", address)
    (run,) = run_dwarfs(["graph"], "tiny", carveout=25, label=False, output=tmp_path / "d.db")
    assert (run.address, run.verified) == ("cuda:0", True)
    with closing(sqlite3.connect(tmp_path / "d.db")) as file:
        assert file.execute(
            "SELECT DISTINCT carveout_percent FROM gpu_launch_times"
        ).fetchall() == [(25,)]


def test_without_a_driver_the_way_out_is_named(cli, tmp_path):
    if any(device.is_cuda and not device.problem for device in discovery.dwarf_devices()):
        pytest.skip("this machine has a CUDA device")
    done = cli("dwarfs", "run", status=1, env={**os.environ, "OCL_ICD_VENDORS": str(tmp_path)})
    assert "no device works" in done.stderr and "install" in done.stderr


def test_cuda_is_used_only_for_cards_that_opencl_does_not_reach(monkeypatch):
    found = [
        DwarfDevice("opencl:0.0", "H100", "gpu"),
        DwarfDevice("opencl:0.1", "L4", "gpu", "it cannot build"),
        DwarfDevice("cuda:0", "H100", "gpu"),
        DwarfDevice("cuda:1", "L4", "gpu"),
    ]
    monkeypatch.setattr(discovery, "dwarf_devices", lambda: found)
    assert discovery.choose([], needs_cuda=False) == [found[0], found[3]]
    assert discovery.choose(["CUDA"], needs_cuda=False) == discovery.choose([], needs_cuda=True)
    with pytest.raises(CounterdError, match="choose from opencl"):
        discovery.choose(["cpu"], needs_cuda=False)


def test_a_plot_never_replaces_the_runs(cli):
    done = cli("dwarfs", "run", "fft", "-o", "both.html", "--plot", "both.html", status=1)
    assert "named twice" in done.stderr


def test_one_dwarf_and_one_device_need_no_list(address):
    (run,) = run_dwarfs("fft", "tiny", devices=address, label=False)
    assert (run.dwarf, run.address, run.verified) == ("spectral", address, True)


def test_the_list_gives_each_dwarfs_pattern_and_sizes(cli):
    first = json.loads(cli("dwarfs", "list", "--json").stdout)["dwarfs"][0]
    assert (first["dwarf"], first["pattern"]) == ("dense", "Dense linear algebra")
    assert list(first["sizes"]) == ["tiny", "small", "medium", "large"]
