"""On arm64, as an ordinary user under Yama's scope 1."""

import json

SCRIPT = """
echo 1 > /proc/sys/kernel/yama/ptrace_scope
echo ann:x:1000:1000::/tmp:/bin/sh >> /etc/passwd
echo ann:x:1000: >> /etc/group
chmod 1777 /tmp
chmod 755 /
su ann -c 'cd /tmp; PYTHONPATH=/src /usr/bin/python3 -m tests.python.guest_probe'
"""


def test_frames_and_waits_are_read_and_a_child_can_be_let_in(arm_guest, tmp_path):
    outcome = arm_guest(tmp_path, SCRIPT)
    assert outcome.status == 0, outcome.output
    assert json.loads(outcome.output) == {
        "frames": [True, True],
        "waits": [["pipe", None, None, "read"]] * 2,
        "tid": True,
        "yama": [False, True],
    }
