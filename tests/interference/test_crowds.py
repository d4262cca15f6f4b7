"""Among very many neighbours only the likely ones are weighed, with the same result."""

import numpy as np
import pytest

from counterd.store.facts import USE_STEPS
from counterd.studies.fleet import culprits
from counterd.studies.fleet.records import JobRecord


def crowd(count, seed):
    random = np.random.default_rng(seed)
    for number in range(count):
        start, seconds = 1.8e9 + random.uniform(0, 100), random.uniform(50, 500)
        use = random.random((2, USE_STEPS)) * (count if number % (count // 3) == 0 else 1)
        fields = dict.fromkeys(JobRecord._fields) | JobRecord._field_defaults
        yield JobRecord(**fields)._replace(
            uuid=f"u{number}",
            whole=f"w{number // 2}",
            host="node",
            start=start,
            end=start + seconds,
            label=random.choice(["compute", "memory-bandwidth"]),
            cause=random.choice(["cpu", "disk", "memory"]),
            lost_s=1.0,
            episodes=[(0, seconds / 4), (seconds / 2, seconds)],
            apart=[f"u{random.integers(count)}"],
            use=use.astype("<f2").tobytes(),
        )


@pytest.mark.parametrize("seed", range(3))
def test_the_short_cut_blames_the_same_jobs_for_less_work(monkeypatch, seed):
    records = list(crowd(200, seed))
    quick = culprits.Neighbours(records)
    found = [quick.blame(victim) for victim in records]
    monkeypatch.setattr(culprits, "_CROWD", len(records))
    thorough = culprits.Neighbours(records)
    for victim, blamed in zip(records, found, strict=True):
        expected = {job.uuid: share for job, share in thorough.blame(victim)}
        assert {job.uuid: share for job, share in blamed} == pytest.approx(expected, rel=1e-4)
    assert any(found) and quick.compared < thorough.compared / 10
