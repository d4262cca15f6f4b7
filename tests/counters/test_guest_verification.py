"""`doctor --verify` in the arm64 guest: an ordinary user, no compiler, and an emulated PMU."""

import json

import pytest

SCRIPT = """
echo 2 > /proc/sys/kernel/perf_event_paranoid
chmod 1777 /tmp
echo 'user:x:1000:1000::/tmp:/bin/sh' >> /etc/passwd
su user -c 'python3 -m counterd doctor --verify' > doctor.txt
cp /tmp/.local/share/counterd/verification-*.json verified.json
python3 -m tests.counters.guest_verification
"""


def test_known_counts_on_the_emulated_pmu(arm_guest, tmp_path):
    outcome = arm_guest(tmp_path, SCRIPT, cpu="max,pauth=off")
    assert outcome.status == 0, outcome.output
    seen, standing = (
        json.loads(outcome.output),
        json.loads((tmp_path / "verified.json").read_text())["standing"],
    )
    assert standing == {"passed": ["cpu_seconds", "cycles", "instructions"], "failed": []}
    assert "ok: 3 signals passed" in (tmp_path / "doctor.txt").read_text()

    assert "SVE double" in seen["ratios"]
    assert seen["ratios"] == pytest.approx(dict.fromkeys(seen["ratios"], 1), rel=0.01)
    expected = {"passed": standing["passed"], "failed": ["loads"]}
    assert seen["under_wrong_table"] == expected, seen["loads"]
