"""Hardware counters on the emulated PMU of the arm64 guest: six general counters and cycles."""

import json

import pytest

SCRIPT = """
echo 2 > /proc/sys/kernel/perf_event_paranoid
python3 -m tests.counters.guest_probe
"""


def test_the_emulated_pmu(arm_guest, tmp_path):
    outcome = arm_guest(tmp_path, SCRIPT)
    assert outcome.status == 0, outcome.output
    seen = json.loads(outcome.output)

    def raw(run):
        return [count for name, count in seen[run]["counts"].items() if name.startswith("r0")]

    assert seen["status"][:3] == ["working", True, True]
    assert seen["exact"]["counts"]["instructions:u"] == pytest.approx(2e8, rel=0.01)

    # Five counters are left beside instructions, and a group of six would open but never run.
    assert seen["turns"]["groups"] == [5, 5, 2]
    running = seen["turns"]["running"]
    assert running["instructions"] == pytest.approx(running["task-clock"], rel=0.001)
    assert all(
        0.1 < running[name] / running["instructions"] < 0.7 for name in ("r8:u", "r000008:u")
    )
    assert raw("turns") == pytest.approx([1e9] * 11, rel=0.02)
    assert raw("cgroup") == pytest.approx([2e8] * 11, rel=0.05)
    assert raw("kernel_multiplexed") == pytest.approx([1e9] * 3, rel=0.03)

    # Another tool pins three counters after the probe, and then four before it.
    assert raw("never") == [*[None] * 9, *[pytest.approx(2e8, rel=0.05)] * 2]
    assert seen["crowded"]["groups"] == [1] * 12
    assert raw("crowded") == pytest.approx([4e8] * 11, rel=0.05)
    assert seen["busy"][0] == "busy"
    assert seen["free"]["groups"] == [3] * 4

    assert seen["table"]["table"] == "neoverse_v2"
    assert None not in seen["table"]["counts"].values()
    assert any("read 0 throughout" in line for line in seen["table"]["notes"])

    assert seen["user_status"][:3] == ["working", True, False]
    assert seen["user"]["counts"]["instructions"] == pytest.approx(2e8, rel=0.01)
    assert seen["user"]["counts"]["context-switches"] is None
