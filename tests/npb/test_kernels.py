import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from counterd import npb
from counterd.npb import harness
from counterd.npb.kernels.random import SEED, fill, skip
from counterd.npb.kernels.team import Team
from counterd.npb.output import read_output
from counterd.npb.problems import CLASSES, KERNELS, NpbError, demand
from counterd.npb.reference_values import VALUES, agrees


@pytest.mark.parametrize("kernel", KERNELS)
def test_class_s_verifies_on_one_thread_and_on_an_awkward_three(kernel):
    assert harness.run(kernel, "S", 1).verified
    assert harness.run(kernel, "S", 3).verified


@pytest.mark.parametrize("kernel", ["bt", "sp", "lu", "ft", "is"])
def test_class_w_verifies_where_s_has_converged_or_is_a_cube(kernel):
    assert harness.run(kernel, "W").verified


@pytest.mark.parametrize("kernel", ["cg", "mg", "ft", "is", "lu"])
def test_verification_fails_until_the_benchmark_has_run_and_survives_repeats(kernel):
    benchmark = harness.prepare(kernel, "S", 1)
    assert not benchmark.verify()
    for _ in range(2):
        benchmark.reset()
        benchmark.run()
        assert benchmark.verify()


def test_more_threads_than_planes_still_verify():
    assert harness.run("lu", "S", 11).verified


def test_a_nan_or_a_small_error_fails_verification():
    assert agrees("cg", "S", [8.5971775078648])
    assert not agrees("cg", "S", [8.59717751])
    assert not agrees("cg", "S", [np.nan])


def test_every_class_has_as_many_reference_values_as_it_needs():
    for kernel, count in {"ep": 2, "cg": 1, "mg": 1, "is": 5, "bt": 10, "sp": 10, "lu": 11}.items():
        assert [len(VALUES[kernel][name]) for name in CLASSES] == [count] * 5
    assert [len(VALUES["ft"][name]) for name in CLASSES] == [12, 12, 12, 40, 40]


def test_skipping_ahead_equals_drawing():
    assert fill(np.empty(1000), SEED) == skip(1000)


def test_the_matrix_and_the_gaussian_pairs_have_the_official_counts():
    from counterd.npb.kernels import cg, ep

    assert len(cg.Benchmark("S", Team(1)).matrix[2]) == 78148
    pairs = ep.Benchmark("S", Team(2))
    pairs.reset()
    pairs.run()
    assert pairs.rings.sum() == 13176389


def test_an_unknown_kernel_or_class_names_the_choices():
    with pytest.raises(NpbError, match="choose from ep, cg"):
        demand("ua", "S")
    with pytest.raises(NpbError, match="choose from S, W"):
        demand("ep", "D")


def test_compiled_code_is_cached_for_the_user_when_the_package_cannot_be_written(tmp_path):
    copy = tmp_path / "site" / "counterd"
    shutil.copytree(
        Path(npb.__file__).parents[1], copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    (copy / "npb/kernels/__pycache__").touch()  # a file in the way stops root too
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    environment["NUMBA_DEBUG_CACHE"] = "1"
    first, second = (
        subprocess.check_output(
            [sys.executable, "-m", "counterd.npb", "ep", "S"],
            cwd=copy.parent,
            env=environment,
            text=True,
        )
        for _ in range(2)
    )
    assert f"data saved to '{tmp_path}/cache/counterd/npb-" in first
    assert "data loaded" in second and "data saved" not in second
    assert read_output(second).verified
