"""Jobs with unusual habits, run bare and recorded: status, output and effects are the same."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

import counterd
from tests.run.sandbox import KILL, forbid_perf_event

COUNTERD = Path(sysconfig.get_path("scripts"), "counterd")
PYTHON = shlex.quote(sys.executable)


@pytest.fixture
def both(tmp_path):
    """Run a script in which `job` is nothing, then counterd. Returns the recorded run's folder."""

    def run(script, expected, options="", **popen):
        recorder = f"{shlex.quote(str(COUNTERD))} run -q {options} --"
        runs = {}
        for name, prefix in (("bare", "env"), ("recorded", recorder)):
            (folder := tmp_path / name).mkdir()
            runs[name] = subprocess.Popen(
                ["bash", "-c", f'{script.replace("JOB", prefix)}\necho "status $?"'],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
                **popen,
            )
        for name, process in runs.items():
            output, errors = process.communicate(timeout=120)
            assert output.splitlines() == expected, (name, errors)
            assert "Traceback" not in errors
        return folder

    return run


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param(
            "trap '' PIPE; JOB sh -c 'kill -PIPE $$; echo alive'",
            ["alive", "status 0"],
            id="ignored SIGPIPE",
        ),
        pytest.param(
            "trap 'echo told' USR1; JOB sh -c 'kill -USR1 $PPID; sleep 0.2; echo alive'",
            ["alive", "told", "status 0"],
            id="a signal for the parent",
        ),
        pytest.param(
            "trap 'echo told' USR1; JOB sh -c 'kill -USR1 $PPID'",
            ["told", "status 0"],
            id="a last signal for the parent",
        ),
        pytest.param(
            "trap 'echo told' TERM; JOB sh -c 'trap \"echo once\" TERM; kill 0; sleep 0.2'",
            ["once", "told", "status 0"],
            id="kill 0",
        ),
        pytest.param(
            "JOB sh -c 'grep -l only-on[e] /proc/$$/cmdline /proc/$PPID/cmdline | wc -l' only-${x:-o}ne",
            ["1", "status 0"],
            id="looking for its own name",
        ),
        pytest.param(
            "JOB sh -c '(setsid sh -c \"sleep 0.2; echo daemon\" &); wait; echo first' | cat",
            ["first", "daemon", "status 0"],
            id="a daemon",
        ),
    ],
)
def test_habits(both, script, expected):
    both(script, expected)


@pytest.mark.parametrize("options", ["--interval 0.01", "-o out.db"])
def test_the_folder_holds_still_under_tar(both, options):
    """Its reader is slow, so that tar has the folder open for longer than between two commits."""
    pack = "sleep 0.3; head -c 200000 /dev/zero > data; tar -b1 -cf - . | (sleep 1.8; cksum >&2)"
    folder = both(f"JOB bash -o pipefail -c '{pack}'", ["status 0"], options)
    assert counterd.classify(folder).finished
    assert len(list(folder.iterdir())) == 2


def test_a_file_that_was_read_stays_as_it_was_while_the_record_goes_on(start, eventually, tmp_path):
    path = tmp_path / "job.db"
    start("print(); input()", stdin=subprocess.PIPE)
    eventually(lambda: path.stat().st_size)
    with path.open("rb") as held:
        before = held.read()
        first_s = counterd.classify(path).elapsed_s
        eventually(lambda: counterd.classify(path).elapsed_s > first_s)
        assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_the_file_alone_reads_on_another_machine_after_kill_9(start, eventually, tmp_path):
    process = start("print(); input()", stdin=subprocess.PIPE)
    path = tmp_path / "job.db"
    first = eventually(lambda: path.stat().st_size and path.stat().st_mtime_ns)
    eventually(lambda: path.stat().st_mtime_ns > first + 10**9)
    process.kill()
    process.wait()
    verdict = counterd.classify(shutil.copy(path, tmp_path / "elsewhere.db"))
    assert (verdict.elapsed_s > 1, verdict.finished) == (True, False)
    path.write_bytes(b"")  # as a new file that got the same inode
    with pytest.raises(counterd.CounterdError, match="is empty"):
        counterd.classify(path)


@pytest.mark.parametrize(
    "write", ["echo mine >", "sleep 0.4; echo mine >", "sleep 0.4; echo mine >>"]
)
def test_the_job_may_write_to_the_records_name(both, write):
    script = f"JOB sh -c '{write} $0.db; sleep 0.2' job; cat job.db"
    assert counterd.classify(both(script, ["mine", "status 0"]) / "job-2.db").finished


@pytest.mark.usefixtures("perf_events")
def test_a_signal_for_the_parent_from_a_sender_that_ends_at_once(both):
    script = "trap 'echo told' USR1; JOB sh -c '/bin/kill -USR1 $PPID; sleep 0.2; echo alive'"
    both(script, ["alive", "told", "status 0"])


def test_a_name_in_the_script_is_left_to_it(both):
    script = "echo 'ls job.db 2>/dev/null || echo free' > script; JOB sh script"
    assert counterd.classify(both(script, ["free", "status 0"]) / "job-2.db").finished


def test_a_name_in_the_command_is_left_to_it(both):
    both("JOB mkdir job.db", ["status 0"])


@pytest.mark.parametrize(
    "script",
    [
        "--mount-proc JOB sh -c 'sleep 0.2; echo log > /proc/1/fd/1; exit 3'",
        "JOB sh -c 'echo log; exit 3'",
    ],
)
def test_as_the_first_process_of_a_container(both, script):
    if subprocess.run(["unshare", "-Urpf", "--mount-proc", "true"]).returncode:
        pytest.skip("cannot make a pid namespace")
    both(f"unshare -Urpf {script}", ["log", "status 3"])


def test_a_filter_that_kills_on_perf_event_open(both):
    script = "ulimit -c hard; JOB sh -c 'sleep 0.2; exit 3'"
    folder = both(script, ["status 3"], preexec_fn=forbid_perf_event(KILL))
    assert [path.name for path in folder.iterdir()] == ["job.db"]
    assert counterd.classify(folder).exit_code == 3


def test_a_limit_on_cpu_time_that_only_the_recorder_would_reach(both):
    script = "ulimit -t 1; JOB sh -c 'sleep 2; exit 3'"
    both(script, ["status 3"], "--interval 0.001 --sample-rate 10000")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become a user with no processes")
def test_orphans_do_not_use_up_the_limit_on_processes():
    """Bare, that depends on init. The user may read all, as the checkout can be private."""
    forks = (
        "import os\nfor _ in range(1500):\n"
        " if not os.fork(): os.fork(); os._exit(0)\n"
        " assert not os.wait()[1]"
    )
    rights = "+dac_override"
    user = f"setpriv --reuid 54321 --inh-caps {rights} --ambient-caps {rights}"
    with tempfile.TemporaryDirectory() as home:
        Path(home).chmod(0o777)
        run = f"{shlex.quote(str(COUNTERD))} run -q --interval 10"
        script = f"ulimit -u 1024; {user} {run} {PYTHON} -Sc '{forks}'"
        env = {"PATH": "/usr/bin:/bin", "HOME": home}
        subprocess.run(["bash", "-c", script], cwd=home, env=env, check=True)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("seq 100000 | RUN cksum", ["2052179976 588895"] * 3),
        ("(echo a; sleep 0.5; echo b) | RUN paste -s", ["a\tb"] * 3),
        ("yes | RUN head -1", ["y"] * 3),
        ("true | RUN wc -c", ["0"] * 3),
        ("mkfifo idle; RUN echo ran <> idle", ["ran"] * 3),
        ("seq 2 | while read n; do RUN echo $n; done", ["1"] * 3 + ["2"] * 3),
    ],
)
def test_every_repetition_gets_the_piped_input(tmp_path, script, expected):
    script = script.replace("RUN", f"{PYTHON} -m counterd run -q --repeat 3 --")
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout.splitlines(), done.returncode) == (expected, 0), done.stderr


def test_repeating_ends_with_a_reason_if_the_input_cannot_be_kept(tmp_path):
    script = f"ulimit -f 400; seq 200000 | {PYTHON} -m counterd run -q --repeat 2 -- wc -l"
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "200000\n"
    assert "no more runs" in done.stderr
