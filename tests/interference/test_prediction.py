import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterd.base.errors import CounterdError
from counterd.base.file_kinds import CSV, PAGE
from counterd.base.outputs import check_output
from counterd.classifiers.interference import placement
from counterd.classifiers.interference.placement import mean_slowdown, place, random_slowdown
from counterd.studies.interference.planning import plan_interference
from counterd.studies.interference.prediction import predict_interference
from counterd.studies.interference.view import save

PAIRS = "victim,corunner,slowdown\nmg,mg,1.8\nmg,ep,1.02\nep,mg,1.01\nep,ep,1.0\n"


@pytest.fixture
def pairs(tmp_path):
    (tmp_path / "pairs.csv").write_text(PAIRS)
    return tmp_path / "pairs.csv"


def world(jobs=16, seed=1):
    rng = np.random.default_rng(seed)
    load = rng.random(jobs)
    truth = np.exp(0.6 * np.outer(load, load) + rng.normal(0, 0.02, (jobs, jobs)))
    rows = [(f"j{v}", f"j{c}", truth[v, c]) for v in range(jobs) for c in range(jobs)]
    solo = pd.DataFrame({"job": [f"j{n}" for n in range(jobs)], "bandwidth": 80 * load})
    return solo, pd.DataFrame(rows, columns=["victim", "corunner", "slowdown"])


def error_and_coverage(prediction, truth):
    both = truth.merge(pd.DataFrame(prediction.pairs), on=["victim", "corunner"])
    both = both[~both.measured]
    error = (both.slowdown_y / both.slowdown_x - 1).abs().mean()
    return error, both.slowdown_x.between(both.low, both.high).mean()


def test_some_pairs_predict_the_rest():
    _, truth = world()
    known = truth.sample(frac=0.3, random_state=0)
    error, covered = error_and_coverage(predict_interference(pairs=known), truth)
    assert error < 0.04
    assert 0.8 < covered < 0.99


def test_a_profile_predicts_a_job_that_never_shared_a_node():
    solo, truth = world()
    heaviest = solo.job[solo.bandwidth.idxmax()]
    known = truth[(truth.victim != heaviest) & (truth.corunner != heaviest)]
    informed, _ = error_and_coverage(predict_interference(solo, known), truth)
    blind, _ = error_and_coverage(predict_interference(pairs=known, others=[heaviest]), truth)
    assert informed < 0.05 < blind


def test_intervals_are_wide_on_an_unknown_machine():
    solo, truth = world()
    prediction = predict_interference(solo)
    assert error_and_coverage(prediction, truth)[1] > 0.9
    assert all(pair.high / pair.low > 1.15 for pair in prediction.pairs)
    assert "guesses" in prediction.notes[0]


def test_the_next_pair_to_measure_has_the_job_that_is_least_known():
    _, truth = world(6)
    known = truth[(truth.victim != "j0") | (truth.corunner == "j0")]
    assert predict_interference(pairs=known).measure_next(1)[0][0] == "j0"


def test_published_pairs_with_a_benchmark_left_out(corpus):
    folder = corpus / "data/interference"
    table = pd.read_csv(folder / "npb_pairs.csv").rename(columns={"slowdown_vs_quiet": "slowdown"})
    profiled = pd.read_csv(folder / "npb_solo.csv").job
    table = table[table.victim.isin(profiled) & table.corunner.isin(profiled)]
    known = table[~table.victim.str.startswith("lu") & ~table.corunner.str.startswith("lu")]
    prediction = predict_interference(folder / "npb_solo.csv", known)
    assert error_and_coverage(prediction, table)[0] < 0.065


def test_a_table_as_people_save_it_gives_the_same_result(pairs, tmp_path):
    saved = "My pairs\n\nVictim;Co-runner;Slowdown\nmg;mg;1,8\nMG;ep;1,02\n\nep;mg;1,01\nep;ep;1\n"
    (tmp_path / "saved.csv").write_text(saved)
    assert predict_interference(pairs=tmp_path / "saved.csv").pairs == (
        predict_interference(pairs=pairs).pairs
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("victim,corunner,slowdown\na,b,0\n", "line 2: a slowdown of 0"),
        ("victim,corunner,slowdown\na,b,1.1\n,b,1.2\n", "line 3: victim is empty"),
        ("victim,corunner,ratio\na,b,1.1\n", "choose from: victim, corunner, ratio"),
        ("machine,victim,corunner,slowdown\nx,a,b,1.1\ny,a,b,1.2\n", "2 machines"),
    ],
)
def test_bad_pairs_name_the_cause(tmp_path, text, words):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(CounterdError, match=words):
        predict_interference(pairs=tmp_path / "bad.csv")


def test_saved_predictions_are_not_read_back_as_measurements_or_run_as_formulas(tmp_path):
    known = pd.DataFrame({"victim": ["=1+1"], "corunner": ["<b>"], "slowdown": [1.3]})
    for name, kind in (("out.csv", CSV), ("out.html", PAGE)):
        save(check_output(tmp_path / name, kind), predict_interference(pairs=known))
    again = predict_interference(pairs=tmp_path / "out.csv")
    assert [pair[:3] for pair in again.pairs if pair.measured] == [("=1+1", "<b>", 1.3)]
    assert "\n=" not in (tmp_path / "out.csv").read_text()
    assert "<b>" not in (tmp_path / "out.html").read_text()


def test_predict_takes_job_files_by_their_names_or_their_files(cli, pairs):
    for name, seconds in (("mg", "0"), ("ep", "0.01")):
        cli("run", "-q", "-o", f"{name}.db", "--", "sleep", seconds)
    document = json.loads(
        cli("interference", "predict", "mg.db", "ep.db", "--pairs", pairs, "--json").stdout
    )
    assert [(p["victim"], p["corunner"], p["slowdown"]) for p in document["pairs"]] == [
        ("mg", "mg", 1.8),
        ("mg", "ep", 1.02),
        ("ep", "mg", 1.01),
        ("ep", "ep", 1.0),
    ]
    assert all(pair["low"] < pair["slowdown"] < pair["high"] for pair in document["pairs"])


def test_plan_keeps_heavy_jobs_apart_and_the_tail_waiting(cli, pairs, tmp_path):
    (tmp_path / "queue.csv").write_text("id,job\n7,mg\n8,mg\n9,ep\n10,ep\n11,mg\n")
    arguments = "interference", "plan", "--pairs", pairs, "--queue", "queue.csv", "--nodes", 2
    plan = json.loads(cli(*arguments, "--json").stdout)
    assert [node[0] for node in plan["nodes"]] == ["7", "8"]
    assert (plan["waiting"], plan["apart"]) == (["11"], {"mg": ["mg"]})
    assert plan["expected"]["gain"] == pytest.approx((1.6 + 0.12) / 12 - 0.015)
    assert "mg from mg" in cli(*arguments).stdout


@pytest.mark.parametrize("text", ["mg\nmg\nnew\n", "Job\nmg\n\nmg\nnew\n"])
def test_a_spare_node_goes_to_a_job_that_needs_it(pairs, tmp_path, text):
    (tmp_path / "queue.txt").write_text(text)
    plan = plan_interference(pairs=pairs, queue=tmp_path / "queue.txt", nodes=2)
    assert [job.job for job in plan.jobs if job.beside is None] == ["mg"]
    assert "new" in plan.notes[0]


@settings(max_examples=20)
@given(st.integers(1, 6), st.integers(0, 3), st.integers(0, 1000))
def test_no_placement_beats_the_plan(jobs, spare, seed):
    slowdown = 1 + np.random.default_rng(seed).random((jobs, jobs))
    nodes = min((jobs + 1) // 2 + spare, 3) if jobs > 3 else (jobs + 1) // 2 + spare % 2
    found = place(slowdown, nodes)
    assert sorted([*itertools.chain(*found.together), *found.alone]) == list(range(jobs))
    assert len(found.together) + len(found.alone) <= nodes
    for order in itertools.permutations(range(2 * nodes)):
        pairs = [pair for pair in zip(order[::2], order[1::2], strict=True) if max(pair) < jobs]
        other = placement.Placement(pairs, [])
        assert mean_slowdown(slowdown, found) <= mean_slowdown(slowdown, other) + 1e-4


def test_the_method_for_long_queues_is_close_to_the_exact_one(monkeypatch):
    slowdown = world(60)[1].slowdown.to_numpy().reshape(60, 60)
    random, exact = random_slowdown(slowdown, 30), mean_slowdown(slowdown, place(slowdown, 30))
    monkeypatch.setattr(placement, "_MOST_SOLVED_EXACTLY", 20)
    quick = place(slowdown, 30)
    assert sorted(itertools.chain(*quick.together)) == list(range(60))
    assert random - mean_slowdown(slowdown, quick) > 0.95 * (random - exact)
