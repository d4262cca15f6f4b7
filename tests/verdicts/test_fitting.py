"""Twins, the fit on them, and the model that a job is judged by."""

import os
import random
import subprocess
import sys

import pytest

from counterd.base.plain import plain
from counterd.classifiers.core import costs, symptoms
from counterd.collectors import machine
from counterd.studies.calibration.twins.bench import Program
from counterd.studies.calibration.twins.fitting import Example, fit
from counterd.studies.calibration.twins.kernels import programs as generated
from counterd.studies.calibration.twins.measuring import share_lost
from counterd.verdict.machine import calibrated_cost_model


def examples(seed, count):
    """A processor on which a fast stream from memory loses little, unlike the shipped one."""
    chance = random.Random(seed)
    for number in range(count):
        stream, sides = chance.random(), chance.random()
        lost = {"data": 0.3 * stream + chance.uniform(0, 0.1), "branch": 0.8 * sides}
        shares = {"memory_stream_at_64": stream, "both_sides": sides}
        yield Example(f"family {number % 10}", shares, 500, lost)


def test_the_shipped_model_weighs_every_symptom_of_today():
    model = costs.shipped()
    assert model.is_usable
    assert (*model.data.weights, *model.branch.weights) == (*symptoms.DATA, *symptoms.BRANCH)


def test_a_refit_learns_what_it_sees_and_keeps_the_rest():
    before = costs.shipped()
    after = fit(list(examples(0, 160)), "other", before)
    assert before.data.weights["memory_stream_at_64"] > 0.6
    assert after.data.weights["memory_stream_at_64"] == pytest.approx(0.38, abs=0.05)
    assert after.data.weights["memory_chained"] == before.data.weights["memory_chained"]
    assert calibrated_cost_model({"cost_model": plain(after)}) == after


def test_ranges_cover_about_nine_in_ten_new_cases():
    model, fresh = fit(list(examples(0, 600)), "other"), list(examples(1, 400))
    found = [model.estimate(model.branch, each.symptoms, each.samples) for each in fresh]
    pairs = zip(found, fresh, strict=True)
    assert sum(a.low <= b.lost["branch"] <= a.high for a, b in pairs) > 0.85 * len(fresh)
    assert max(each.high - each.low for each in found) < 0.2


@pytest.mark.parametrize(
    "change", [{"version": 0}, {"data": {"weights": {}, "outcomes": []}}, {"branch": 3}]
)
def test_a_stale_or_damaged_model_is_not_used(change):
    assert calibrated_cost_model({"cost_model": plain(costs.shipped()) | change}) is None


def test_processors_of_one_generation_are_of_one_kind():
    kind = costs.kind_of_processor
    assert kind("AuthenticAMD-26-2-1-32768K") == kind("AuthenticAMD-26-68-0-98304K")
    assert kind("GenuineIntel-6-85-4-33792K") != kind("GenuineIntel-6-143-8-107520K")


def test_the_truth_is_the_middle_round_and_unknown_without_a_twin():
    program = Program("p", "f", dict, untested=("branch",))
    timings = {"real": [4, 8, 4], "data": [1, 2, 3]}
    lost = [share_lost(program, timings, cause) for cause in ("data", "branch", "sync")]
    assert lost == [0.75, None, 0]


@pytest.mark.skipif(len(machine.data_caches()) < 2, reason="the caches are not described")
def test_every_way_to_reach_data_compiles_and_runs():
    programs = generated(0, 32)[::2]
    assert len({program.name.split("-")[1] for program in programs}) == 16
    for program in programs:
        assert all(step() > 0 for step in program.prepare().values())


@pytest.mark.usefixtures("perf_events")
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="only x86-64 is decoded")
def test_costs_are_given_without_loading_a_numerical_library(cli, tmp_path, kernels):
    cli("run", kernels, "horner", 1, 0.5)
    code = "import counterd, sys; assert counterd.classify('job.db').costs.data.high < 0.5; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"sklearn", "numpy", "scipy"} & {*loaded}
