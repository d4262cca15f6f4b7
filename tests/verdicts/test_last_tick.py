"""What a job did in its last tick on a busy node is not known."""

import pytest

import counterd
from tests.report.stories import ALONE, ASLEEP, CROWDED, write


@pytest.mark.parametrize(
    ("before", "tick_s", "has_slept"),
    [(CROWDED, 0.3, False), (ALONE, 0.3, True), (CROWDED, 60, True)],
)
def test_only_a_short_end_on_a_busy_node_is_no_sleep(tmp_path, before, tick_s, has_slept):
    path = write(tmp_path / "job.db", ticks=[before] * 9 + [ASLEEP], tick_s=tick_s)
    assert (counterd.classify(path).time.asleep > 0.05) == has_slept


@pytest.mark.parametrize(("waited", "label"), [(0.9, "unknown"), (0.5, "idle")])
def test_what_a_starved_jobs_waits_leave_over_is_not_called_sleep(tmp_path, waited, label):
    path = write(tmp_path / "job.db", ticks=[(0.003, waited)] * 10, tick_s=1)
    assert counterd.classify(path).label == label
