"""The job runs as it would without us, and we end as it did."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys
import time

import pytest

import counterd

COUNT_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [{number}])
print("ready")
signal.sigwaitinfo([{number}])
print(1 + (signal.sigtimedwait([{number}], 0.4) is not None))
"""


@pytest.mark.parametrize("options", [[], ["--interval", "0.01"]])
@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("exit 0", 0),
        ("exit 7", 7),
        ("kill -SEGV $$", -11),
        ("kill -KILL $$", -9),
        ("kill -PIPE $$", -13),
    ],
)
def test_we_end_as_the_job_did(cli, tmp_path, options, script, status):
    cli("run", *options, "--", "sh", "-c", f"ulimit -c 0; {script}", status=status)
    assert counterd.classify(tmp_path / "job.db").exit_code == status


def test_the_job_has_the_same_surroundings(tmp_path, run_prefix):
    script = (
        "tr '\\0' '\\n' < /proc/$$/environ; ls /proc/$$/fd; cat /proc/$$/limits; umask; cat;"
        "exec grep -E '^(Sig(Blk|Ign)|Cpus_allowed|NoNewPrivs)' /proc/self/status"
    )

    def unusual():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 300))
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.umask(0o027)

    with (tmp_path / "extra").open("w") as extra:
        plain, recorded = (
            subprocess.run(
                [*prefix, "sh", "-c", script],
                env={"PATH": os.environ["PATH"], "ODD": "caf\udce9 =x", "HOME": str(tmp_path)},
                input=b"the input\n",
                capture_output=True,
                cwd=tmp_path,
                pass_fds=[extra.fileno()],
                preexec_fn=unusual,
                check=True,
            )
            for prefix in ([], run_prefix)
        )
    assert b"the input" in plain.stdout
    assert (recorded.stdout, recorded.stderr) == (plain.stdout, b"")


@pytest.mark.parametrize("separator", [["--"], []])
def test_the_commands_words_are_not_ours(cli, separator):
    words = ["-o", "--help", "--", "", "$HOME", "--quiet"]
    code = "import json, sys; print(json.dumps(sys.argv[1:]))"
    done = cli("run", *separator, sys.executable, "-c", code, *words)
    assert json.loads(done.stdout) == words


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "XCPU"])
def test_a_signal_for_us_is_passed_on_once(start, tmp_path, name):
    number = int(signal.Signals[f"SIG{name}"])
    process = start(COUNT_SIGNALS.format(number=number))
    process.send_signal(number)
    assert (process.stdout.read(), process.wait()) == ("1\n", 0)
    assert counterd.classify(tmp_path / "job.db").finished


def test_a_signal_for_the_group_arrives_once_and_a_later_one_for_us_still_does(start):
    code = COUNT_SIGNALS.format(number=int(signal.SIGUSR1))
    process = start(code * 2)
    time.sleep(0.3)
    os.killpg(process.pid, signal.SIGUSR1)
    assert [process.stdout.readline() for _ in range(2)] == ["1\n", "ready\n"]
    process.send_signal(signal.SIGUSR1)
    assert (process.stdout.read(), process.wait()) == ("1\n", 0)


def test_a_terminals_ctrl_c_arrives_once(start):
    keyboard, terminal = pty.openpty()
    process = start(
        COUNT_SIGNALS.format(number=int(signal.SIGINT)),
        preexec_fn=lambda: os.open(os.ttyname(terminal), os.O_RDWR),
    )
    time.sleep(0.3)
    os.write(keyboard, b"\x03")
    assert (process.stdout.read(), process.wait()) == ("1\n", 0)
    os.close(keyboard)
    os.close(terminal)


def test_a_reader_sees_the_end_when_the_job_closes_its_output(start):
    process = start("import os, time; print('ready'); os.close(1); time.sleep(600)")
    assert process.stdout.read() == ""
    assert process.poll() is None


def test_a_script_without_an_interpreter_line_runs(cli, tmp_path):
    (tmp_path / "script").write_text('echo "$1"')
    (tmp_path / "script").chmod(0o700)
    assert cli("run", "./script", "a b").stdout == "a b\n"


def test_a_command_that_cannot_run_ends_as_in_a_shell_and_leaves_no_file(cli, tmp_path):
    (tmp_path / "data").touch()
    assert "not found" in cli("run", "no-such-program", status=127).stderr
    assert "sh -c" in cli("run", "A=1", "true", status=127).stderr
    assert "not executable" in cli("run", "./data", status=126).stderr
    assert not list(tmp_path.glob("*.db"))


def test_closed_standard_streams_stay_closed(tmp_path, run_prefix):
    prefix = [word for word in run_prefix if word != "-q"]
    script = "test ! -e /proc/$$/fd/0 -a ! -e /proc/$$/fd/1 -a ! -e /proc/$$/fd/2 && exit 5"
    done = subprocess.run(
        [*prefix, "sh", "-c", script], cwd=tmp_path, preexec_fn=lambda: os.closerange(0, 3)
    )
    assert done.returncode == counterd.classify(tmp_path / "job.db").exit_code == 5


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&-", "<&- 2>&-", ">&- 2>&-"])
def test_some_closed_streams_stay_closed_too(closed, tmp_path, run_prefix):
    script = "for n in 0 1 2; do if [ -e /proc/$$/fd/$n ]; then open=$open$n; fi; done; exit 1$open"
    statuses = [
        subprocess.call(["sh", "-c", f'"$@" {closed}', "-", *job], cwd=tmp_path, timeout=60)
        for job in (["sh", "-c", script], [*run_prefix, "sh", "-c", script])
    ]
    assert statuses[0] == statuses[1]


def test_ignored_children_do_not_hide_the_exit_code(cli):
    cli(
        "run",
        "sh",
        "-c",
        "exit 4",
        status=4,
        preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
    )


def test_every_repetition_gets_the_input_and_keeps_its_status(cli, tmp_path):
    (tmp_path / "input").write_text("x\n")
    with (tmp_path / "input").open() as given:
        script = "cat; test -e ran || { touch ran; exit 3; }"
        done = cli("run", "--repeat", 3, "sh", "-c", script, stdin=given, status=3)
    assert done.stdout == "x\n" * 3
    assert [v.exit_code for v in counterd.classify_all(tmp_path / "job.db")] == [3, 0, 0]
