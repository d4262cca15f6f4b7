"""The three depths and the dwarfs on a real card. These have not run yet: see docs/gpu.md."""

import json
import sys
from importlib.util import find_spec

import pytest

from counterd.collectors import gpu
from counterd.collectors.gpu.checks import check_gpus

pytestmark = pytest.mark.skipif(
    not (gpu.present() and find_spec("cupy")), reason="there is no NVIDIA GPU, or no CuPy"
)

STREAM = """
import cupy
scale = cupy.ElementwiseKernel("float32 x", "float32 y", "y = 2 * x", "scale")
x, y = cupy.ones((2, 1 << 27), "float32")
for _ in range(10_000):
    scale(x, y)
cupy.cuda.Device().synchronize()
"""


def recorded(cli, depth):
    cli("run", "--gpu", depth, "-o", "job.db", "--", sys.executable, "-c", STREAM)
    return json.loads(cli("classify", "job.db", "--json").stdout)["jobs"][0]["gpu"]


def test_activity_sees_the_job(cli):
    device = recorded(cli, "auto")["devices"][0]
    assert device["uuid"].startswith("GPU-") and device["peak_memory"] >= 1 << 30


def test_a_trace_holds_every_launch(cli):
    found = recorded(cli, "trace")
    assert found["kernels"][0]["launches"] == 10_000 and found["devices"][0]["uuid"]


def test_counters_label_a_stream(cli):
    if (counters := list(check_gpus())[-1]).state != "ok":
        pytest.skip(counters.detail)
    kernel = recorded(cli, "counters")["kernels"][0]
    assert kernel["label"] == "gpu-memory" and 5_000 <= kernel["launches"] <= 20_000


def test_the_dwarfs_are_right_through_cupy(cli):
    done = cli("dwarfs", "run", "--size", "tiny", "--device", "cuda:0", "--no-label", "--json")
    assert [run["verified"] for run in json.loads(done.stdout)["runs"]] == [True] * 13
