import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.classifiers.core.fingerprint import Spot, fingerprint, mismatch
from counterd.classifiers.core.resemblance import (
    Reference,
    pack,
    recognise,
    resemblances,
    shipped,
    unpack,
)
from counterd.classifiers.core.traits import ranks

KERNELS = {f"npb/{name}" for name in ("ep", "cg", "mg", "ft", "is", "bt", "sp", "lu")}


def spot(place, samples, kind="float", floating=12):
    return Spot(samples, samples, "a.out", place, kind, None, 24, 8, 2, floating, 0, 2, 6, 2)


def test_the_size_of_the_hot_code_does_not_grow_with_the_samples():
    for each in (5, 500):
        found = fingerprint([spot(64 * line, each) for line in range(32)])
        assert found["code_lines"] == pytest.approx(5, abs=0.35)
        assert (found["samples"], found["near_float"]) == (32 * each, pytest.approx(0.5))


def test_a_handful_of_samples_gives_no_fingerprint():
    assert fingerprint([]) == fingerprint([spot(0, 9)]) == {}


def test_other_code_is_a_mismatch():
    floats, integers = fingerprint([spot(0, 500)]), fingerprint([spot(0, 500, "integer", 0)])
    assert mismatch(floats, floats) == 0
    assert recognise(floats, [Reference("a", floats), Reference("b", integers)]) == "a"
    assert recognise(floats, [Reference("b", integers)]) is None


@pytest.mark.parametrize(
    ("name", "functions", "is_recognised"),
    [
        ("npb/mg", ["psinv_._omp_fn.0", None], True),
        ("npb/mg", ["PhyloTree::computePartialLikelihood", "conj_grad"], False),
        ("npb/mg", ["counterd::npb::kernels::mg::add_stencil"], True),
        ("npb/mg", [], False),
        ("solver", [], True),
    ],
)
def test_a_loose_match_with_npb_needs_one_of_its_routines(name, functions, is_recognised):
    known = fingerprint([spot(0, 500)])
    others = (known | {"code_kib": tenths / 10} for tenths in range(200))
    loose = next(each for each in others if mismatch(each, known) > 0.85)
    assert (recognise(loose, [Reference(name, known)], functions) == name) == is_recognised
    assert recognise(known, [Reference(name, known)], functions) == name


def test_a_dwarf_is_resembled_but_never_recognised():
    profile = fingerprint([spot(0, 500)])
    dwarf = [Reference("dwarf/dense", profile)]
    assert resemblances(profile, dwarf)[0][:3] == ("dwarf/dense", 0, "very close")
    assert recognise(profile, dwarf) is None


def test_shipped_runs_are_recognised_from_the_other_class_alone():
    asked = [each for each in shipped() if each.variant.startswith(("official W", "numba W"))]
    known = [each for each in shipped() if "W" not in each.variant.split()]
    assert {each.name for each in asked} == KERNELS
    right = [recognise(each.profile, known) == each.name for each in asked]
    assert sum(right) >= 0.9 * len(right)


@pytest.mark.parametrize(
    ("profile", "nearest"),
    [
        ({"ipc": 0.5, "l2_fills_pki": 90, "llc_fills_pki": 20, "branch_share": 0.14}, "npb/cg"),
        ({"ipc": 2.6, "l2_fills_pki": 3, "llc_fills_pki": 2, "branch_share": 0.01}, "npb/bt"),
        ({"ipc_rank": 0.3, "l2_rank": 0.05, "memory_rank": 0.05, "llc_fills_pki": 50}, "npb/ep"),
    ],
)
def test_counters_resemble_the_shipped_averages_and_ranks_come_first(profile, nearest):
    assert resemblances(profile, shipped())[0].name == nearest
    assert recognise(profile, shipped()) is None


def test_one_trait_in_common_is_never_called_close():
    (found,) = resemblances({"ipc": 1.0}, [Reference("a", {"ipc": 1.0})])
    assert found.closeness == "far"


def test_accounting_alone_does_not_outrank_real_evidence():
    references = [Reference("vague", {"io": 0.0}), Reference("measured", {"io": 0.0, "ipc": 4.0})]
    assert [each.name for each in resemblances({"io": 0.0, "ipc": 0.2}, references)] == ["measured"]


@given(st.lists(st.floats(0, 100), min_size=4, max_size=9), st.floats(0, 200), st.floats(0, 200))
def test_ranks_keep_order_and_stay_between_0_and_1(marks, one, other):
    suite = [{"ipc": mark} for mark in marks]
    low, high = (ranks({"ipc": value}, suite)["ipc_rank"] for value in sorted([one, other]))
    assert 0 <= low <= high + 1e-9 <= 1 + 1e-9


def test_ranks_are_the_same_on_a_machine_that_is_three_times_as_fast():
    for speed in (1, 3):
        suite = [{"ipc": speed * ipc} for ipc in (0.3, 0.6, 0.9, 1.2)]
        assert ranks({"ipc": speed * 0.9}, suite) == {"ipc_rank": pytest.approx(0.625)}


def test_references_survive_packing_and_rubbish_is_refused():
    references = [
        Reference("a", {"ipc": 1.25}, "t", "v"),
        Reference("b", {"io": 0}, spreads={"io": 2}),
    ]
    assert unpack(json.loads(json.dumps(pack(references)))) == references
    for rubbish in ({}, [], {"traits": ["ipc"], "references": [{"name": "a"}]}):
        with pytest.raises(ValueError, match="no references"):
            unpack(rubbish)
