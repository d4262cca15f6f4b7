"""The verdict that a file carries, and what else outlives a job."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import counterd
from counterd.base.decoding import decode
from counterd.report.judging import VERDICT, judge, saved_verdict, store_verdict
from counterd.store.history import EARLIER_RUNS
from counterd.store.reader import read_jobs
from counterd.store.writer import Store
from counterd.verdict.history import update_history
from tests.report.stories import ALONE, ASLEEP, CROWDED, tell, write

RATES = {"cycles": 3e9, "instructions": 2e9}


def change(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement, parameters)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([ALONE, CROWDED, ASLEEP]), min_size=1, max_size=20))
def test_a_saved_verdict_is_the_one_that_was_stored(ticks):
    writer = tell(Store(None), ticks=ticks, rates=RATES)
    stored = store_verdict(writer)
    assert saved_verdict(writer.job()) == stored
    assert decode(counterd.Verdict, json.loads(json.dumps(stored.to_dict()))) == stored


def test_the_verdicts_on_other_tools_files_can_be_decoded(corpus):
    verdicts = []
    for path in [*corpus.glob("formats/cpu/text_*"), *corpus.glob("formats/gpu/ncu_raw_2025*")]:
        verdicts += counterd.classify_all(path)
    assert any(verdict.gpu for verdict in verdicts)
    for verdict in verdicts:
        assert decode(counterd.Verdict, verdict.to_dict()) == verdict


@pytest.mark.parametrize(
    ("edit", "label"),
    [
        ({}, "cache"),
        ({"a key of a later version": 1}, "cache"),
        ({"rules": 0}, "idle"),
        ({"label": "a label of a later version"}, "idle"),
        ({"time": [1, 0]}, "idle"),
        ({"interference": {}}, "idle"),
    ],
)
def test_only_a_current_and_whole_verdict_is_trusted(tmp_path, edit, label):
    path = write(tmp_path / "job.db", ticks=[ASLEEP] * 5)
    saved = read_jobs(path)[0].fact(VERDICT) | {"label": "cache"} | edit
    change(path, "UPDATE facts SET value = ? WHERE key = 'verdict'", json.dumps(saved))
    (job,) = read_jobs(path.rename(tmp_path / "moved.db"))
    assert (saved_verdict(job).label, saved_verdict(job).path) == (label, str(job.path))
    assert judge(job).label == "idle"


def test_what_a_job_resembles_is_told_but_not_kept():
    writer = tell(Store(None), rates=RATES)
    told = store_verdict(writer, with_resemblance=True)
    assert told == judge(writer.job()) and told.resembles
    saved = saved_verdict(writer.job())
    assert not saved.resembles and "Resembles" not in saved.sections
    assert replace(told, resembles=(), recognised=None, sections=saved.sections) == saved


def test_interference_is_read_by_key(tmp_path):
    verdict = counterd.classify(write(tmp_path / "job.db", ticks=[ALONE, CROWDED, CROWDED]))
    assert verdict.interference["detected"] and verdict.interference["when"][0]["cause"] == "cpu"
    assert verdict.interference == verdict.to_dict()["interference"]


@pytest.mark.parametrize("command", ["classify", "report"])
def test_damage_that_only_judging_finds_skips_that_file(cli, tmp_path, command):
    write(tmp_path / "jobs/good.db", "good")
    change(write(tmp_path / "jobs/bad.db"), "UPDATE usage SET user_us = 'text' WHERE tick = 3")
    done = cli(command, "jobs")
    assert "bad.db is damaged" in done.stdout + done.stderr
    assert "bad.db is damaged" in cli(command, "jobs/bad.db", status=1).stderr


@pytest.mark.parametrize("junk", ["", "[1]", '{"at": 1}', '[{"key": "k", "at": "x", "run": {}}]'])
def test_a_damaged_history_starts_again(tmp_path, junk):
    def earlier_runs():
        writer = tell(Store(None))
        update_history(writer, ["solver"], tmp_path)
        return len(writer.job().fact(EARLIER_RUNS))

    earlier_runs()
    next(tmp_path.glob("*.json")).write_text(junk)
    assert [earlier_runs(), earlier_runs()] == [0, 1]


def test_a_large_folder_gets_the_verdicts_that_its_files_get_alone(cli, tmp_path):
    stories = [[ALONE] * 4, [ALONE, CROWDED, CROWDED], [ASLEEP] * 3] * 5
    paths = [write(tmp_path / f"{n:02}.db", ticks=t, rates=RATES) for n, t in enumerate(stories)]
    alone = [counterd.classify(path) for path in paths]
    assert counterd.classify_all(tmp_path) == alone and alone[-3].resembles
    printed = json.loads(cli("classify", "--json", tmp_path).stdout)
    assert printed == {"jobs": [each.to_dict() for each in alone]}
