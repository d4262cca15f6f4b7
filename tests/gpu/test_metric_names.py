"""The real CUPTI knows every metric that we ask for, on every generation."""

import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

from counterd.collectors.gpu import ncu
from counterd.collectors.gpu.libraries import cupti_folders
from counterd.collectors.gpu.pm_sampling import METRIC_SETS
from counterd.collectors.gpu.signals import ELAPSED

CHIPS = ["TU104", "GA100", "GA102", "AD102", "GH100", "GB100", "GB202"]


@pytest.fixture(scope="module")
def passes(tmp_path_factory):
    program = tmp_path_factory.mktemp("passes") / "passes"
    source = Path(__file__).with_name("stand_ins") / "passes.cpp"
    for lib in reversed(cupti_folders() if shutil.which("c++") else []):
        flags = [f"-I{lib.parent}/include", f"-L{lib}", "-l:libcupti.so.13"]
        run = partial(subprocess.run, env={"LD_LIBRARY_PATH": str(lib)}, capture_output=True)
        built = subprocess.run(["c++", source, "-o", program, *flags]).returncode == 0
        if built and run([program, "pm", "GH100", "none"]).returncode == 0:
            break
    else:
        pytest.skip("no CUPTI here answers; that of CUDA 13.0 does so without a driver")
    return lambda *words: int(run([program, *words], check=True).stdout)


@pytest.mark.parametrize("chip", CHIPS)
def test_one_set_for_pm_sampling_fits_one_pass(passes, chip):
    assert 1 in [passes("pm", chip, *(name + ELAPSED for name in each)) for each in METRIC_SETS]


@pytest.mark.parametrize("chip", CHIPS)
def test_ncu_needs_few_passes(passes, chip):
    counters = [name for name in ncu.METRICS if not name.startswith("launch__")]
    assert 1 <= passes("range", chip, *counters) <= 10
