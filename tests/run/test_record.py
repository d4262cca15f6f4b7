"""`counterd.record`, from a process that has a life of its own."""

import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import counterd


def test_it_returns_the_verdict_that_the_file_gives(tmp_path):
    code = "import sys; sum(range(10**7)); sys.exit(3)"
    verdict = counterd.record([sys.executable, "-c", code], tmp_path / "job.db", name="sums")
    assert isinstance(verdict, counterd.Verdict)
    assert (verdict.name, verdict.exit_code, verdict.cpu_seconds > 0.02) == ("sums", 3, True)
    assert verdict.to_dict() == counterd.classify(tmp_path / "job.db").to_dict()


def test_text_is_split_but_reaches_no_shell(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SET_LATE", "yes")
    assert counterd.record("echo 'a  b' $HOME; ls").path == "job.db"
    assert counterd.record("sh -c 'echo $SET_LATE; ls /proc/$$/fd'").path == "job-2.db"
    assert capfd.readouterr() == ("a  b $HOME; ls\nyes\n0\n1\n2\n", "")


def test_the_caller_keeps_its_children_and_signals(tmp_path):
    own = subprocess.Popen(["sh", "-c", "exit 9"])
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    with ThreadPoolExecutor() as pool:
        verdicts = pool.map(counterd.record, ["sleep .2", "sh -c 'kill $$'"], [tmp_path] * 2)
    assert [verdict.exit_code for verdict in verdicts] == [0, -15]
    assert (own.wait(), signal.pthread_sigmask(signal.SIG_BLOCK, [])) == (9, mask)


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ("no-such-program", {}, "not found"),
        ([], {}, "give a command"),
        ("echo 'a", {}, "quot"),
        ("touch ran", {"interval": float("nan")}, "interval"),
        ("touch ran", {"events": "cylces"}, "cylces"),
        ("touch ran", {"gpu": "on"}, "gpu"),
        ("touch ran", {"output": "precious"}, "exists"),
        ("touch ran", {"output": "precious", "force": True}, "not a job file"),
    ],
)
def test_bad_input_is_an_error_before_the_launch(tmp_path, monkeypatch, command, options, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "precious").write_text("text")
    with pytest.raises(counterd.CounterdError, match=words):
        counterd.record(command, **options)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("precious", "text")]


def test_an_interruption_ends_the_job_and_keeps_its_record(start, tmp_path):
    process = start("import counterd; counterd.record(['sh', '-c', 'echo $$; exec sleep 600'])", [])
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT
    assert counterd.classify(tmp_path / "job.db").exit_code == -signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.kill(int(process.first_line), 0)


def test_a_failure_to_store_is_a_warning_and_an_error(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", "import counterd; counterd.record('echo ran')"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "ran\n"
    assert "RuntimeWarning: cannot write" in done.stderr and "not be recorded" in done.stderr


@pytest.mark.parametrize("script", [["cat", "job.db"], ["sh", "-c", "cat <./job.db"]])
def test_force_never_replaces_an_input(cli, tmp_path, script):
    cli("run", "true")
    before = (tmp_path / "job.db").read_bytes()
    assert "is an input" in cli("run", "--force", "-o", "job.db", *script, status=1).stderr
    assert (tmp_path / "job.db").read_bytes() == before


def test_a_slip_in_judging_is_ours_and_costs_neither_record_nor_status(tmp_path):
    slip = (
        "from counterd.report import judging; from counterd.cli.main import main;"
        "judging.store_verdict = lambda *_, **__: {}['slip']; main()"
    )
    command = [sys.executable, "-c", slip, "run", "sh", "-c", "exit 3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "internal error of counterd" in done.stderr) == (3, True)
    assert counterd.classify(tmp_path / "job.db").exit_code == 3
