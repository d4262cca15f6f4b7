"""When a job is said to resemble a reference."""

import os

import pytest

import counterd
from benchmarks.programs import build
from counterd.classifiers.core.families import REFERENCES, LoopMix, family_of, features
from counterd.classifiers.core.fingerprint import Spot
from counterd.classifiers.core.resemblance import shipped

NO_SYMPTOMS = dict.fromkeys(("both_sides", "both_sides_of_count", "many_targets"), 0.0)


def test_every_family_has_shipped_references():
    assert {name for names in REFERENCES.values() for name in names} <= {r.name for r in shipped()}


def test_a_divided_forest_says_nothing():
    tree = ["has_roots", 0.5, {"sort": 1.0}, {"n-body": 1.0}]
    assert family_of({"has_roots": 1}, [tree, tree, {}]) == "n-body"
    assert family_of({"has_roots": 1}, [tree, {"fft": 1.0}]) is None


def test_a_loop_of_integer_arithmetic_is_of_no_family():
    spot = Spot(9, 9, "a.out", 0, "integer", None, 24, 4, 18, 0, 0, 2, 0, 0)
    assert family_of(features([(spot, LoopMix(12, *[0] * 10, None))], NO_SYMPTOMS)) is None


@pytest.mark.usefixtures("perf_events")
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="only x86-64 is decoded")
@pytest.mark.parametrize(("kernel", "family"), [("bodies", "n-body"), ("hash_bytes", None)])
def test_the_words_name_a_reference_only_of_the_jobs_own_family(cli, tmp_path, kernel, family):
    cli("run", build("kernels", tmp_path / "sort-fft", "-O2"), kernel, 1, 0.7)
    verdict = counterd.classify(tmp_path / "job.db")
    assert verdict.family == family
    assert ("Resembles" in str(verdict)) == ("dwarf/nbody" in str(verdict)) == bool(family)
    close = {each.name for each in verdict.resembles if "close" in each.closeness}
    assert close <= {"dwarf/nbody", verdict.recognised}
