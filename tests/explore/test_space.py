import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.base.errors import CounterdError
from counterd.cli.studies import seconds, share
from counterd.studies.explore.definition import read_definition
from counterd.studies.explore.replay import Replay
from counterd.studies.explore.space import Space
from counterd.studies.factor_notation import make_factor
from counterd.studies.factors import Categorical, Float, Integer, Levels


def drawn(space, count):
    return [space.configuration(point) for point in space.draw(np.random.default_rng(0), count)]


@pytest.mark.parametrize(
    ("written", "factor"),
    [
        ("1..64", Integer("x", 1, 64)),
        (" -4 .. 4 ", Integer("x", -4, 4)),
        ("1..1e6", Integer("x", 1, 1_000_000)),
        ("1,2,4,", Levels("x", [1, 2, 4])),
        ("3.9,3.10", Categorical("x", ["3.9", "3.10"])),
        ("0.05,0.10", Levels("x", [0.05, 0.1])),
        ("../a,../b", Categorical("x", ["../a", "../b"])),
        ("1:64", Integer("x", 1, 64)),
        ("1-64", Integer("x", 1, 64)),
        ("16..256:16", Integer("x", 16, 256, 16)),
        ("1..4096:LOG", Integer("x", 1, 4096, log=True)),
        ("1e-6..1e-2:log", Float("x", 1e-6, 1e-2, log=True)),
        ("0..1:float", Float("x", 0, 1)),
        ("0..0.3:0.1", Levels("x", [0, 0.1, 0.2, 0.3])),
        ("8, 2,4", Levels("x", [2, 4, 8])),
        ("1e-6", Levels("x", [1e-6])),
        ("01,02", Categorical("x", ["01", "02"])),
        ("-O2,-O3,", Categorical("x", ["-O2", "-O3", ""])),
        ("../a,../b", Categorical("x", ["../a", "../b"])),
        (range(2, 9, 2), Integer("x", 2, 8, 2)),
        ([True, False], Categorical("x", [True, False])),
        ({"type": "categorical", "values": [3, 1]}, Categorical("x", [3, 1])),
        ({"Min": 1, "Max": 2.0}, Float("x", 1, 2)),
    ],
)
def test_factors_as_people_write_them(written, factor):
    assert make_factor("x", written) == factor


@pytest.mark.parametrize(
    "written",
    [
        "",
        "9..1",
        "1..",
        "0..9:log",
        "1..9:0",
        "1..9:lgo",
        "1..1e999",
        [],
        [[1]],
        {"min": 1},
        {"mx": 1},
    ],
)
def test_a_bad_factor_is_named(written):
    with pytest.raises(CounterdError, match="factor x"):
        make_factor("x", written)


@given(
    st.integers(1, 10**6), st.integers(0, 10**6), st.integers(1, 99), st.booleans(), st.floats(0, 1)
)
def test_an_integer_stays_on_its_steps_and_keeps_its_position(low, span, step, log, position):
    factor = Integer("x", low, low + span, step, log)
    code = factor.at(np.array([position]))
    assert low <= code[0] <= low + span
    assert (code[0] - low) % step == 0
    assert factor.at(factor.position(code)) == code


def test_a_log_factor_fills_each_decade():
    values = [one["x"] for one in drawn(Space({"x": "1.0..1000:log"}), 900)]
    assert np.histogram(values, [1, 10, 100, 1000])[0] == pytest.approx([300] * 3, abs=45)


def test_a_vast_space_is_drawn_from_within_its_constraints():
    space = Space({"a": "1..1000000000", "b": "1..1000000000", "c": "x,y"}, ["a < b or c == 'y'"])
    assert all(one["a"] < one["b"] or one["c"] == "y" for one in drawn(space, 200))


def test_a_small_space_runs_out_with_every_point_drawn_once():
    found = drawn(Space({"a": "1..64", "b": "1..64"}, ["a * b == 64"]), 100)
    assert sorted(one["a"] for one in found) == [1, 2, 4, 8, 16, 32, 64]


def test_a_constraint_is_not_code():
    with pytest.raises(CounterdError, match="cannot use the expression"):
        Space({"a": "1..4"}, ["open('x').read()"])


def test_a_replay_takes_medians_and_keeps_failures():
    rows = {"n": [1, 1, 1, 2, 4], "how": list("aaabb"), "t": [1.0, 2.0, 9.0, None, 5.0]}
    replay = Replay(pd.DataFrame(rows))
    assert (replay.size, replay(n=1, how="a"), replay(n=4, how="B")) == (3, 2.0, 5.0)
    assert np.isnan(replay(n=2, how="b"))
    with pytest.raises(CounterdError, match="row 1: factor how: 'c'"):
        replay.points([{"n": 1, "how": "a"}, {"n": 1, "how": "c"}])


def test_a_slip_among_numbers_is_no_category():
    with pytest.raises(CounterdError, match="row 2: n is 'about 4'"):
        Replay(pd.DataFrame({"n": ["1", "2", "about 4", "8"], "t": range(4)}))
    assert Replay(pd.DataFrame({"n": ["1", "2", "auto", "auto"], "t": range(4)}))(n="auto") == 2.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("budget = '5'", "whole number"),
        ("budgt = 5", "budgt is unknown"),
        ("[factors]\nn = '1..4'\nconstraints = ['n > 1']", "move constraints to the top"),
        ("command = [", "not TOML"),
    ],
)
def test_a_bad_space_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "space.toml").write_text(text)
    with pytest.raises(CounterdError, match=cause):
        read_definition(tmp_path / "space.toml")


def test_times_and_shares():
    assert (seconds("--time", "1.5m"), share("--error", "5%")) == (90, 0.05)
    with pytest.raises(CounterdError, match="5% or"):
        share("--error", "5")


@pytest.mark.parametrize("written", ["1k..4k", "2^4..2^10", "1;2;4", "[1,2,4]"])
def test_spoilt_numbers_do_not_pass_for_categories(written):
    with pytest.raises(CounterdError, match="cannot read"):
        make_factor("x", written)


def test_points_come_as_one_mapping_or_as_columns():
    space = Space({"version": "3.9,3.10", "n": "1..9"})
    assert space.points({"version": 3.1, "n": 4}).tolist() == [[1, 4]]
    assert space.points({"version": ["3.9", "3.10"], "n": [4, 5]}).tolist() == [[0, 4], [1, 5]]


@pytest.mark.parametrize("line", ["budget = 5", "minimize = true", "sampler = 'hvs'"])
def test_a_setting_below_a_heading_is_no_factor(tmp_path, line):
    path = tmp_path / "space.toml"
    path.write_text("[factors]\nseed = '1..9'\nsampler_kind = 'hvs'\npattern = 'a,b'\n")
    assert len(read_definition(path).factors) == 3
    path.write_text(f"[factors]\nx = '1..9'\n{line}\n")
    with pytest.raises(CounterdError, match=f"move {line.split()[0]} to the top"):
        read_definition(path)


def test_row_numbers_without_a_name_are_no_factor(tmp_path):
    pd.DataFrame({"n": [4, 2, 1], "t": [1.5, 2.5, 3.5]}).to_csv(tmp_path / "t.csv")
    assert Replay(tmp_path / "t.csv").names == ["n"]
