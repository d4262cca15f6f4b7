"""The record against what the jobs themselves, and the kernel, say that they used."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import counterd
from tests.run.sandbox import forbid_perf_event

BURN = "import time\nend = time.process_time() + {}\nwhile time.process_time() < end: sum(range(9999))\n"


def test_short_lived_children_are_counted(cli, tmp_path):
    code = (
        "import os, resource\n"
        "for _ in range(400): os.waitpid(os.posix_spawnp('true', ['true'], {}), 0)\n"
        "used = [resource.getrusage(who) for who in (0, -1)]\n"
        "print(sum(u.ru_utime + u.ru_stime for u in used), sum(u.ru_minflt for u in used))"
    )
    seconds, faults = map(float, cli("run", sys.executable, "-c", code).stdout.split())
    job = counterd.load(tmp_path / "job.db")
    assert job.verdict.cpu_seconds == pytest.approx(seconds, rel=0.05, abs=0.03)
    assert job.usage.minor_faults.sum() == pytest.approx(faults, rel=0.05)


def test_an_orphans_work_is_counted_and_a_survivor_is_named(cli, tmp_path):
    survivor = "tail --pid=$PPID -f /dev/null >/dev/null 2>&1"
    script = f'mkfifo done; ("$0" -c "$1" > done &); ({survivor} &); cat done'
    cli("run", "sh", "-c", script, sys.executable, BURN.format(0.4))
    verdict = counterd.classify(tmp_path / "job.db")
    assert 0.4 < verdict.cpu_seconds < 0.6
    assert "outlived" in verdict.remarks[0]


def test_a_child_that_nobody_waits_for_hides_no_later_work(cli, tmp_path):
    code = (
        "import os, signal, sys\nsignal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
        f"if not os.fork(): exec({BURN.format(0.5)!r}); os._exit(0)\n"
        f"try: os.wait()\nexcept ChildProcessError: exec({BURN.format(0.5)!r})"
    )
    cli("run", "--interval", 0.02, sys.executable, "-c", code)
    assert 0.9 < counterd.classify(tmp_path / "job.db").cpu_seconds < 1.2


def test_a_sleeping_job_is_idle_and_its_shares_add_up(cli):
    cli("run", "sleep", 1)
    (job,) = json.loads(cli("classify", "--json", "job.db").stdout)["jobs"]
    assert (job["label"], job["basis"]) == ("idle", "accounting")
    assert job["time"]["asleep"] > 0.8
    assert sum(job["time"].values()) == pytest.approx(1)
    assert job["elapsed_s"] >= 1
    assert job["phases"][-1]["end_s"] == pytest.approx(job["elapsed_s"])


def test_a_job_too_short_to_judge_is_unknown_with_the_reason(cli, tmp_path):
    assert "too short" in cli("run", "true").stderr
    verdict = counterd.classify(tmp_path / "job.db")
    assert (verdict.label, verdict.confidence) == ("unknown", 0)


def test_waiting_for_a_cpu_is_kept_apart(cli, start, tmp_path):
    def pin():
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

    start("print()\nwhile True: pass", prefix=[], preexec_fn=pin)
    cli("run", sys.executable, "-c", BURN.format(0.6), preexec_fn=pin)
    verdict = counterd.classify(tmp_path / "job.db")
    assert verdict.time.cpu_wait > 0.3
    assert verdict.time.asleep < 0.15
    assert verdict.cpus_allotted == 1


@pytest.mark.parametrize("shell", [(), ("sh", "-c", '"$@"; true', "sh")])
def test_a_brief_job_that_waited_for_a_cpu_is_not_called_asleep(tmp_path, shell):
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    rivals = [subprocess.Popen([*pinned, "sh", "-c", "while :; do :; done"]) for _ in range(3)]
    try:
        work = "import time\nwhile time.process_time() < 0.02: pass"
        command = [*pinned, *shell, sys.executable, "-Sc", work]
        assert counterd.record(command, tmp_path / "job.db").label != "idle"
    finally:
        for each in rivals:
            each.kill()
            each.wait()


def test_waits_for_a_cpu_that_another_took_are_no_regression(cli, start, tmp_path):
    def pin():
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

    work = sys.executable, "-Sc", "import time\nwhile time.process_time() < 0.4: sum(range(9999))"
    cli("run", "-q", "-o", "a.db", *work, preexec_fn=pin)
    for _ in range(3):
        start("print()\nwhile True: pass", prefix=[], preexec_fn=pin)
    cli("run", "-q", "-o", "b.db", *work, preexec_fn=pin)
    found = counterd.compare(tmp_path / "a.db", tmp_path / "b.db")
    assert found.jobs[0].run_time == "own_s"
    assert found.jobs[0].change("own_s").b == pytest.approx(0.4, rel=0.3)
    assert not found.regressions(35)


def test_a_brief_peak_of_memory_is_seen_and_ours_is_not(cli, tmp_path):
    cli("run", "--interval", 60, sys.executable, "-c", "b'x' * (200 << 20)")
    assert 200 << 20 < counterd.classify(tmp_path / "job.db").peak_memory < 230 << 20
    cli("run", "sleep", 0.3)
    assert counterd.classify(tmp_path / "job-2.db").peak_memory < 8 << 20


def test_attaching_counts_existing_threads_and_children_from_then_on(start, tmp_path):
    work = "def work():\n go.wait(); end = time.thread_time() + 0.3\n while time.thread_time() < end: sum(range(9999))\n"
    code = (
        f"{BURN.format(0.3)}import os, threading\ngo = threading.Event()\n{work}"
        "gate, opener = os.pipe()\n"
        "if not os.fork(): os.read(gate, 1); go.set(); work(); os._exit(0)\n"
        "thread = threading.Thread(target=work); thread.start()\n"
        "print(); input(); go.set(); os.write(opener, b'x'); thread.join(); os.wait(); print(); input()"
    )
    job = start(code, prefix=[], stdin=subprocess.PIPE)
    command = [sys.executable, "-m", "counterd", "run", "--pid", str(job.pid)]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as recorder:
        assert "recording" in recorder.stderr.readline()
        print(file=job.stdin, flush=True)
        job.stdout.readline()
        recorder.send_signal(signal.SIGINT)
        assert "Verdict" in recorder.stderr.read()
    assert (recorder.returncode, job.poll()) == (0, None)
    verdict = counterd.classify(tmp_path / "job.db")
    assert verdict.cpu_seconds == pytest.approx(0.6, abs=0.08)
    if verdict.counts.get("task-clock"):
        assert 500 < verdict.counts["task-clock"] < 900


def test_attaching_to_nothing_says_so(cli):
    assert "no running process" in cli("run", "--pid", 2**22 + 1, status=1).stderr


@pytest.mark.parametrize(
    ("command", "label"),
    [
        (["sleep", "0.5"], "idle"),
        (["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=200"], "kernel"),
        (["sh", "-c", "i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done"], "compute"),
    ],
)
def test_accounting_alone_gives_a_verdict(cli, tmp_path, command, label):
    cli("run", *command, preexec_fn=forbid_perf_event())
    verdict = counterd.classify(tmp_path / "job.db")
    assert (verdict.label, verdict.basis) == (label, "accounting")
    assert label != "compute" or verdict.confidence <= 0.5
    assert any("not permitted" in line for line in verdict.not_measured)
    assert verdict.counts["task-clock"] == pytest.approx(1000 * verdict.cpu_seconds, abs=1)


def test_doctor_says_what_is_denied_and_how_to_fix_it(cli):
    report = json.loads(cli("doctor", "--json", preexec_fn=forbid_perf_event()).stdout)
    checks = {check["name"]: check for check in report["checks"]}
    assert checks["accounting"]["state"] == "ok"
    assert checks["timer samples"]["state"] == "denied"
    assert checks["timer samples"]["fix"]


def test_doctor_finds_timer_samples(cli, perf_events):
    assert "ok: hot functions" in cli("doctor").stdout


def test_a_user_without_rights_gets_a_verdict_from_samples(
    tmp_path, run_prefix, kernels, perf_events
):
    if os.geteuid() or not shutil.which("setpriv"):
        pytest.skip("only root has rights to give up")
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--securebits=+noroot"]
    subprocess.run([*drop, *run_prefix, kernels, "atomic", "1", "0.4"], cwd=tmp_path, check=True)
    verdict = counterd.classify(tmp_path / "job.db")
    if any("not permitted (" in line for line in verdict.not_measured):
        pytest.skip("this kernel refuses perf_event to ordinary users")
    assert (verdict.label, verdict.basis) == ("sync", "sampling")
    assert verdict.counts.get("context-switches") != 0


def test_ticks_shorter_than_the_kernels_clock_do_not_look_like_sleep(cli, tmp_path):
    cli("run", "--interval", 0.001, sys.executable, "-c", BURN.format(0.5))
    assert counterd.classify(tmp_path / "job.db").time.asleep < 0.15


UNWAITED = (
    "import os, signal, time\nsignal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
    "for _ in range(60):\n"
    f" if not os.fork(): exec({BURN.format(0.02)!r}); os._exit(0)\n"
    " try: os.wait()\n except ChildProcessError: pass"
)


def test_children_that_nobody_waits_for_are_counted(cli, tmp_path, perf_events):
    cli("run", sys.executable, "-c", UNWAITED)
    verdict = counterd.classify(tmp_path / "job.db")
    assert 1.15 < verdict.cpu_seconds < 1.7
    assert verdict.label != "idle"


def test_without_a_second_clock_nothing_confident_is_said_of_them(cli, tmp_path):
    cli("run", sys.executable, "-c", UNWAITED, preexec_fn=forbid_perf_event())
    verdict = counterd.classify(tmp_path / "job.db")
    assert verdict.confidence <= 0.5
    assert any("nobody waited" in line for line in verdict.not_measured)


def test_a_record_whose_clocks_disagree_gets_no_confident_verdict(cli, tmp_path):
    cli("run", "sleep", 1)
    assert counterd.classify(tmp_path / "job.db").confidence > 0.8
    with closing(sqlite3.connect(tmp_path / "job.db")) as file, file:
        file.execute("UPDATE readings SET v0 = 1e9")
    verdict = counterd.classify(tmp_path / "job.db")
    assert (verdict.label, "more CPU time" in verdict.evidence[0]) == ("unknown", True)


def test_derived_counts_agree_with_the_jobs_own(cli, tmp_path):
    code = (
        "import os, resource, time\n"
        "for _ in range(50): os.wait() if os.fork() else os._exit(time.sleep(0.001) or 0)\n"
        "for n in range(200): os.sched_setaffinity(0, [CPUS[n % len(CPUS)]]); time.sleep(0.001)\n"
        "used = [resource.getrusage(who) for who in (0, -1)]\n"
        "print(sum(u.ru_nvcsw + u.ru_nivcsw for u in used), sum(u.ru_minflt for u in used))"
    )
    cpus = sorted(os.sched_getaffinity(0))
    said = cli("run", sys.executable, "-c", f"CPUS = {cpus}\n{code}").stdout
    switches, faults = map(int, said.split())
    verdict = counterd.classify(tmp_path / "job.db")
    assert verdict.counts["context-switches"] == pytest.approx(switches, rel=0.1)
    assert verdict.counts["page-faults"] == pytest.approx(faults, rel=0.1)
    assert verdict.counts["task-clock"] == pytest.approx(1000 * verdict.cpu_seconds, abs=1)
    assert "cpu-migrations" in verdict.counts


def test_migrations_are_counted_without_any_right(cli, tmp_path):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2 or not os.access("/proc/self/sched", os.R_OK):
        pytest.skip("needs two CPUs and /proc/PID/sched")
    code = f"import os, time\nfor n in range(200): os.sched_setaffinity(0, [{cpus}[n % 2]])"
    code += "\ntime.sleep(0.3)\nos._exit(0)"  # work after the last reading would be estimated
    cli("run", sys.executable, "-c", code, preexec_fn=forbid_perf_event())
    assert 198 <= counterd.classify(tmp_path / "job.db").counts["cpu-migrations"] < 260
