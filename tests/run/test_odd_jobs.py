"""Jobs that change their own programs, files and threads under the recorder."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import counterd
from counterd.collectors import processes
from counterd.recording.session import check_attachable

SOURCE = r"""
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
int tenths = 3;
void *WORK(void *unused) {
    volatile double x = __func__[0];
    while (clock() < CLOCKS_PER_SEC * tenths / 10)
        for (int i = 0; i < 1000000; i++) x = x * 0.5 + 1;
    return unused;
}
int main(int count, char **words) {
    pthread_t thread;
    if (count > 1 && !strcmp(words[1], "unlink")) unlink(words[0]);
    if (count > 2) raise(SIGSTOP);
    if (count > 1 && !strcmp(words[1], "leave")) {
        tenths = 15;  // several ticks, even if a slow disk holds up the recorder
        pthread_create(&thread, 0, WORK, 0);
        pthread_exit(0);
    }
    WORK(0);
}
"""


@pytest.fixture
def build(tmp_path, perf_events):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")

    def build(name):
        command = ["cc", "-pthread", f"-DWORK={name}", "-xc", "-", "-o", tmp_path / name]
        subprocess.run(command, input=SOURCE, text=True, check=True)
        return tmp_path / name

    return build


def shares(tmp_path):
    return {spot.function: spot.share for spot in counterd.classify(tmp_path / "job.db").hotspots}


def test_a_program_that_is_deleted_keeps_its_functions(cli, tmp_path, build):
    cli("run", build("first"), "unlink")
    assert shares(tmp_path)["first"] > 0.8


def test_a_rebuilt_program_does_not_get_the_old_names(cli, tmp_path, build):
    build("first"), build("other")
    cli("run", "sh", "-c", "cp first a.out; ./a.out; sleep 0.3; cp other a.out; ./a.out")
    found = shares(tmp_path)
    assert min(found["first"], found["other"]) > 0.3


def test_a_process_outlives_its_first_thread(cli, tmp_path, build):
    cli("run", "--interval", 0.02, build("first"), "leave")
    assert shares(tmp_path)["first"] > 0.8
    assert counterd.load(tmp_path / "job.db").usage.memory_kb.dropna().iloc[1:-1].min() > 0


def test_attaching_to_a_deleted_program_names_its_functions(tmp_path, build, eventually):
    program = build("first")
    with subprocess.Popen([program, "unlink", "stop"]) as job:
        eventually(lambda: processes.status(job.pid).state == "T")
        command = [sys.executable, "-m", "counterd", "run", "--pid", str(job.pid)]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as recorder:
            recorder.stderr.readline()
            job.send_signal(signal.SIGCONT)
            recorder.stderr.read()
    assert counterd.load(tmp_path / "job.db").samples.function[0] == "first"


def test_a_process_without_its_first_thread_can_be_attached(eventually):
    code = (
        "import ctypes, sys, threading; threading.Thread(target=sys.stdin.read).start();"
        "ctypes.CDLL(None).pthread_exit(0)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as job:
        eventually(lambda: processes.status(job.pid).state == "Z")
        assert check_attachable(job.pid).parent == os.getpid()
        job.kill()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give a program away")
def test_a_set_uid_program_is_accounted_for_though_it_cannot_be_sampled(cli, tmp_path, build):
    program = build("first")
    if os.statvfs(program).f_flag & os.ST_NOSUID:
        pytest.skip("needs a folder that honours set-uid")
    os.chown(program, 65534, -1)
    program.chmod(0o4755)
    cli("run", program)
    verdict = counterd.classify(tmp_path / "job.db")
    assert verdict.counts["task-clock"] > 290
    assert any("set-uid" in line for line in verdict.not_measured)


@pytest.mark.parametrize("delay", [0, 0.5])
@pytest.mark.parametrize(
    ("script", "record", "left"),
    [
        ("rm out/*", "out/job.db", ["job.db"]),
        ("echo mine > new; mv new out/job.db", "out/job-2.db", ["job-2.db", "job.db"]),
        ("rm -r out", "spare/job.db", []),
    ],
)
def test_a_job_that_clears_its_folder_loses_neither_record_nor_own_file(
    tmp_path, delay, script, record, left
):
    (tmp_path / "spare").mkdir()
    command = [sys.executable, "-m", "counterd", "run", "-q", "-o", "out/", "sh", "-c"]
    done = subprocess.run(
        [*command, f"sleep {delay}; {script}"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path / "spare")},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stderr.strip().endswith(record)
    assert counterd.classify(tmp_path / record).finished
    assert sorted(path.name for path in tmp_path.glob("out/*.db")) == left
    if "mine" in script:
        assert (tmp_path / "out/job.db").read_text() == "mine\n"


@pytest.mark.parametrize("stop", [os.kill, os.killpg])
def test_a_suspended_job_is_not_called_idle(start, tmp_path, stop):
    process = start("import os, time\nprint(os.getpid())\nwhile time.process_time() < 0.5: pass")
    target = int(process.first_line) if stop is os.kill else process.pid
    stop(target, signal.SIGSTOP)
    time.sleep(1.5)
    stop(target, signal.SIGCONT)
    process.wait()
    verdict = counterd.classify(tmp_path / "job.db")
    assert any("suspended" in remark for remark in verdict.remarks)
    assert verdict.label != "idle"


def test_a_busy_recorder_does_not_lengthen_the_job(cli, tmp_path):
    slow = (
        "import time; from counterd.recording import environment; from counterd.cli.main import main;"
        "environment.describe_machine = lambda writer: time.sleep(3); main()"
    )
    subprocess.run([sys.executable, "-c", slow, "run", "-q", "true"], cwd=tmp_path, check=True)
    assert counterd.classify(tmp_path / "job.db").elapsed_s < 3


@pytest.mark.parametrize(
    ("name", "words"),
    [("/dev/null", "not a plain file"), ("x" * 252, "too long"), ("/dev/null/", "folder")],
)
def test_an_output_that_cannot_work_is_refused_before_the_launch(tmp_path, name, words):
    command = [sys.executable, "-m", "counterd", "run", "-o", name, "touch", "ran"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, words in done.stderr) == (1, True)
    assert not list(tmp_path.iterdir())
