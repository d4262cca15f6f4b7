"""Which lines a comparison names."""

import json
import sys

from hypothesis import given
from hypothesis import strategies as st

from counterd.studies.compare.lines import LineChange, RunLines, _Place, changed_lines


def run(seconds, *, file="/src/a.c", size=100, samples=5000):
    total = sum(seconds.values())
    shares = {
        _Place(file if line else None, "f", line): each / total for line, each in seconds.items()
    }
    return RunLines(total, samples, shares, {file: size})


def changes(a, b):
    return [
        (line, a_s and round(a_s, 2), b_s and round(b_s, 2))
        for _, line, _, a_s, b_s in changed_lines(a, b)
    ]


def test_a_line_is_judged_by_its_seconds_not_its_share():
    assert changed_lines([run({10: 6, 20: 2})], [run({10: 2, 20: 2})]) == (
        LineChange("/src/a.c", 10, "f", 6, 2),
    )


def test_a_line_that_moved_and_got_faster_is_one_change():
    assert changes([run({10: 6, 12: 2})], [run({12: 1, 14: 2}, size=140)]) == [(12, 6, 1)]


def test_an_edit_that_moves_lines_names_only_the_new_one():
    after = run({10: 3, 14: 5, 24: 1}, file="/elsewhere/b.c", size=140)
    assert changes([run({10: 3, 20: 1})], [after]) == [(14, None, 5)]


def test_in_an_unedited_file_work_that_shifts_is_a_change():
    assert changes([run({10: 3})], [run({20: 3.1})]) == [(20, None, 3.1), (10, 3, None)]


def test_the_noise_of_few_samples_or_of_restless_runs_is_no_change():
    assert changes([run({10: 4, 20: 6})], [run({10: 6, 20: 4})])
    assert not changes([run({10: 4, 20: 6}, samples=40)], [run({10: 6, 20: 4}, samples=40)])
    assert not changes([run({10: s}) for s in (1, 5, 9)], [run({10: s}) for s in (3, 7, 11)])


def test_a_side_without_lines_gives_no_changes():
    assert changes([run({10: 4})], [None]) == changes([run({10: 4})], [run({None: 4})]) == []


@given(
    st.dictionaries(st.integers(1, 40), st.floats(0.1, 9), min_size=1, max_size=20),
    st.integers(0, 30),
)
def test_lines_that_only_moved_never_changed(seconds, shift):
    moved = {line + shift: each for line, each in seconds.items()}
    assert changes([run(seconds)], [run(moved, size=100 + shift)]) == []


def test_the_command_names_the_line_that_got_slower(cli, tmp_path):
    (tmp_path / "job.py").write_text(
        "import sys, time\ntime.sleep(0.4)\ntime.sleep(float(sys.argv[1]))\n"
    )
    for name, seconds in (("a.db", 0), ("b.db", 1.5)):
        cli("run", "-o", name, sys.executable, "job.py", seconds)
    assert "job.py:3: " in cli("compare", "a.db", "b.db").stdout
    first = json.loads(cli("compare", "a.db", "b.db", "--json").stdout)["jobs"][0]["lines"][0]
    assert (first["file"], first["line"], first["a_s"]) == (str(tmp_path / "job.py"), 3, None)
