"""What counts as a change of phase."""

import pytest

from counterd.classifiers.core import limits
from counterd.classifiers.core.evidence import Caches
from counterd.classifiers.core.tally import Code, Hit, tally
from counterd.store.reader import read_jobs
from counterd.verdict import phases
from counterd.verdict.counters import Counters
from counterd.verdict.timeline import Window
from tests.report.stories import write

CACHES = Caches(private=1 << 20, last=16 << 20, probed=True)
WORK = Code("app", "work", None, kind="float")
CHASE = WORK._replace(kind="move", pattern="irregular", turn_cycles=4, is_chained=True)


def second(tick, hit):
    time, samples = limits.split_time(1, 1, 0, 0, 0, 0, 0), tally([hit], 1e6, CACHES, 0, 1 << 30)
    return Window(tick, tick + 1, tick, tick + 1, time, 1 << 30, samples)


@pytest.mark.parametrize(
    ("each", "labels"), [(5, ["compute"]), (50, ["compute", "memory-latency"])]
)
def test_a_few_samples_make_no_phase_of_their_own(tmp_path, monkeypatch, each, labels):
    monkeypatch.setattr(phases, "caches_of", lambda _: CACHES)
    (job,) = read_jobs(write(tmp_path / "job.db", tick_s=1))
    hits = [Hit(WORK, 50)] * 7 + [Hit(CHASE, each, 500 << 20)] * 3
    found = phases.Phases(job, [second(*pair) for pair in enumerate(hits)], Counters(job))
    assert [stretch.diagnosis.label for stretch in found.stretches] == labels
