import json
import time

import pytest

from tests.report.scheduled import accounting, rows

RULES = """
[[rules]]
name = "idle"
resource = "cpus"
below = 0.3
least_hours = 10
text = "Ask the help desk."
[[rules]]
resource = "memory"
below = 0.1
partitions = ["main"]
pause_days = 0
"""


@pytest.fixture
def notify(tmp_path, cli, monkeypatch):
    """With a mail program that keeps each mail in `outbox`, and fails for eve."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    (tmp_path / "outbox").mkdir()
    mail = tmp_path / "mail"
    mail.write_text('#!/bin/sh\n[ "$3" != eve@site.test ] && cat > "outbox/$3"\n')
    mail.chmod(0o755)

    def run(jobs, *options, rules=RULES, status=0):
        settings = f'[mail]\nprogram = "{mail}"\ndomain = "site.test"\n{rules}'
        (tmp_path / "site.toml").write_text(settings)
        start = int(time.time()) - 7200
        accounting(
            tmp_path / "week.txt", *(rows(n, start=start, **j) for n, j in enumerate(jobs, 1))
        )
        return cli("notify", "week.txt", "--config", "site.toml", *options, status=status)

    return run


JOBS = [
    {"user": "ann", "cpus": 8, "name": "~!touch ran"},
    {"user": "ann", "cpus": 8, "peak": 1},
    {"user": "bob", "cpus": 8},  # too little
    {"user": "cat", "cpus": 64, "busy": 60},
    {"user": "dan", "cpus": 1, "peak": 1, "gpus": 1},  # another partition
]


def test_messages_are_only_shown_until_the_admin_sends_them(notify, tmp_path):
    assert "To: ann" in notify(JOBS).stdout and not list((tmp_path / "outbox").iterdir())
    assert "Sent 1 of 1 message" in notify(JOBS, "--send").stdout
    (mail,) = (tmp_path / "outbox").iterdir()
    text = mail.read_text()
    assert mail.name == "ann@site.test" and "\n~" not in text
    for words in ("2 jobs used under 30%", "14 core-hours", "help desk", "--mem=1300M"):
        assert words in text
    assert text.count("core-hours unused") == 3


@pytest.mark.parametrize("resource", ["cpus", "memory", "gpus"])
def test_a_rule_that_is_stricter_than_the_findings_still_gives_a_reason(notify, resource):
    job = {"cpus": 20, "busy": 15, "gib": 16, "peak": 12, "gpus": 4, "gpu_busy": 3}
    rule = f'[[rules]]\nresource = "{resource}"\nbelow = 0.8\n'
    assert "It used 75% of the" in notify([job], rules=rule).stdout


def test_a_rule_pauses_after_it_was_sent(notify):
    def rules(*options):
        return [each["rules"] for each in json.loads(notify(JOBS, *options).stdout)["messages"]]

    assert rules("--json") == rules("--json", "--send") == [["idle", "memory"]]
    assert rules("--json") == [["memory"]]


def test_a_mail_that_cannot_go_holds_up_no_other_and_starts_no_pause(notify, tmp_path):
    jobs = [{"user": user, "cpus": 64} for user in ("-oX", "eve", "fay")]
    done = notify(jobs, "--send", status=1)
    assert "eve@site.test failed" in done.stderr and "'-oX' is no user name" in done.stderr
    assert [mail.name for mail in (tmp_path / "outbox").iterdir()] == ["fay@site.test"]
    assert "2 messages" in notify(jobs).stdout


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("", "no rules"),
        (RULES.replace("0.3", "30"), "`below` of rule 1"),
        (RULES * 2, "one `name`"),
    ],
)
def test_wrong_rules_are_refused(notify, rules, words):
    assert words in notify(JOBS, rules=rules, status=1).stderr
