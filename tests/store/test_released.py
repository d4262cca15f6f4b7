"""Files that released versions wrote. They are never rewritten, and must always open whole."""

from pathlib import Path

import pytest

import counterd

RELEASED = Path(__file__).with_name("released")


def test_format_1_opens_whole():
    job = counterd.load(RELEASED / "format-1.db")
    rows = {"ticks": 22, "usage": 22, "readings": 22, "samples": 28, "sites": 5, "node": 22}
    assert {name: len(job.table(name)) for name in rows} == rows
    verdict = job.verdict
    assert (verdict.name, verdict.label, verdict.exit_code) == ("two-phases", "memory-latency", 0)
    assert (verdict.counts["page-faults"], verdict.counts["cycles"]) == (65733, None)
    assert verdict.cpu_seconds == pytest.approx(2.127829)
    assert [spot.function for spot in verdict.hotspots[:2]] == ["chase", "horner"]
