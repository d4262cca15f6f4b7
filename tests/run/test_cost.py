"""What bounds the recorder's cost, checked by counting its work rather than by timing it."""

import os
import resource
import shutil
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import counterd
from benchmarks import overhead, wide_node
from counterd.collectors import processes
from counterd.collectors.samples.maps import CodeMaps, Mapping
from counterd.collectors.tree import ProcessTree
from counterd.recording import budget, timer_targets

BURN = (
    "import time\nend = time.thread_time() + {}\nwhile time.thread_time() < end: sum(range(9999))\n"
)
needs_root = pytest.mark.skipif(
    os.geteuid() or not shutil.which("setpriv"), reason="only root has rights to give up"
)


def events_of(pid):
    listing = subprocess.run(["ls", "-l", f"/proc/{pid}/fd"], capture_output=True, text=True)
    return listing.stdout.count("perf_event")


@given(st.lists(st.floats(1e-5, 0.02), min_size=1, max_size=20), st.floats(0, 300))
def test_work_that_waits_out_its_debts_keeps_the_budget(costs, cpus_used):
    with pytest.MonkeyPatch.context() as patch:
        now = [0.0]
        patch.setattr(budget.time, "monotonic", lambda: now[0])
        own = budget.Budget()
        own.cpus_used, now[0], spent_s = cpus_used, 300.0, 0.0
        while now[0] < 900:
            for cost_s in costs:
                own["ticks"].charge(cost_s)
                spent_s += cost_s
                now[0] += max(1.0, own["ticks"].debt_s)
        allowed = own.share(now[0]) * 0.4
    assert allowed <= (0.0012 if cpus_used <= 1 else 0.005)
    assert spent_s <= allowed * (now[0] - 300 + 5)


@pytest.mark.parametrize(
    ("held_up", "is_young"),
    [(0.1, [True, False, False]), (0.75, [True, True, False]), (1, [True, True, False])],
)
def test_a_job_that_waits_for_its_cpu_stays_young_for_longer(monkeypatch, held_up, is_young):
    monkeypatch.setattr(budget.time, "monotonic", lambda: 0.0)
    own, now, found = budget.Budget(), 0.0, []
    for seconds in (1.9, 5, 4):
        own.hold_up(seconds, held_up)
        found.append(own.share(now := now + seconds) > 0.05)
    assert found == is_young


def test_idle_threads_and_processes_are_not_read_but_one_that_wakes_is(start, monkeypatch):
    code = (
        "import os, sys, threading\ngo = threading.Event()\n"
        "for _ in range(30): os.fork() or os.execvp('sleep', ['sleep', '600'])\n"
        "for _ in range(300): threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
        f"def work(): go.wait(); exec({BURN.format(0.1)!r}); print(threading.get_native_id()); go.clear(); go.wait()\n"
        f"threading.Thread(target=work).start(); print()\ninput(); exec({BURN.format(0.1)!r}); print(); input(); go.set(); input()"
    )
    job = start(code, prefix=[], stdin=subprocess.PIPE)
    tree, reads, read = ProcessTree(lambda: [job.pid]), [], processes.read
    monkeypatch.setattr(processes, "read", lambda path: reads.append(path) or read(path))

    def step():
        print(file=job.stdin, flush=True)
        return job.stdout.readline()

    while tree.read().used.cpu_ns:
        time.sleep(0.1)
    reads.clear()
    assert tree.read().thread_count == 332 and reads == []
    step(), tree.read()
    worker = int(step())
    assert tree.read().used.cpu_ns > 0.09e9 and tree.busy_threads[0] == worker


def test_a_busy_thread_among_idle_ones_costs_a_few_reads(monkeypatch):
    stop = threading.Event()
    for _ in range(500):
        threading.Thread(target=stop.wait).start()
    try:
        tree, reads, read = ProcessTree(lambda: [os.getpid()]), [], processes.read
        monkeypatch.setattr(processes, "read", lambda path: reads.append(path) or read(path))
        for _ in range(4):
            reads.clear()
            exec(BURN.format(0.05))
            tree.read()
        assert threading.get_native_id() in tree.busy_threads
        assert len([path for path in reads if f"/{os.getpid()}/" in path]) < 200
    finally:
        stop.set()


def test_a_kernel_without_thread_self_still_lists_children(monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _: "thread-self" not in path)
    assert processes._lists_children.__wrapped__()


def test_many_mappings_take_a_few_steps_each():
    class Counted(int):
        def __lt__(self, other):
            steps["compared"] += 1
            return int(self) < int(other)

    steps, maps = Counter(), CodeMaps()
    for start in range(0, 16_000 * 8192, 8192):
        maps.add(1, Mapping(Counted(start), Counted(start + 4096), 0, "//anon"))
    assert 16_000 < steps["compared"] < 16_000 * 40
    assert maps.find(1, 8192 * 999 + 5).start == 8192 * 999


@given(st.integers(1, 1024), st.integers(1, 3000), st.sampled_from([0, 64, 512, 8192]))
def test_events_and_locked_memory_do_not_grow_with_the_node(cpus, threads, limit_kb):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timer_targets, "_allowed_cpus", lambda _: list(range(cpus)))
        patch.setattr(resource, "getrlimit", lambda _: (limit_kb << 10,) * 2)
        tids = list(range(1, threads + 1))
        whole = timer_targets.everywhere(tids, 3, timer_targets.MOST_INHERITED_CPUS)
        placements = [timer_targets.on_threads(tids, threads), timer_targets.on_some_cpus(tids, [])]
    for each in filter(None, [whole, *placements]):
        rings = len(each.cpus) or len(each.targets)
        assert 0 < len(each.targets) <= 768 and len(each.cpus) <= 8
        assert rings * (each.ring_bytes + 4096) <= max(limit_kb, 40) << 10


@pytest.mark.parametrize(
    "script",
    [
        '"$0" atomic 1 0.6; true',
        'for i in $(seq 50); do "$0" atomic 1 0.03; done',
    ],
    ids=["lasting", "short-lived"],
)
def test_a_wide_node_gives_the_same_verdict(tmp_path, kernels, perf_events, script):
    command = [*overhead.ON_256_CPUS, "sh", "-c", script, kernels]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    verdict = counterd.classify(tmp_path / "job.db")
    # On a crowded machine, what so many ended processes waited for is only estimated.
    labels = ("sync", "mixed") if verdict.time.cpu_wait > 0.15 else ("sync",)
    assert verdict.label in labels and verdict.basis == "sampling"


def test_a_job_that_switches_all_the_time_is_left_alone_between_bursts(
    start, eventually, perf_events
):
    code = (
        "import os\n(a, b), (c, d) = os.pipe(), os.pipe()\n"
        "if os.fork(): print(); os.write(d, b'.'); a, d = c, b\n"
        "while True: os.write(d, os.read(a, 1))"
    )
    recorder = start(code)
    if Path("/sys/bus/event_source/devices/cpu").exists():
        pytest.skip("hardware counters stay open")
    assert events_of(recorder.pid) > 0
    eventually(lambda: events_of(recorder.pid) == 0)


@needs_root
def test_every_recorder_gets_samples_under_a_low_limit_on_locked_memory(tmp_path, perf_events):
    assert wide_node.ranks_with_samples(6, tmp_path) == 6


@needs_root
@pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")
def test_the_jobs_own_perf_record_has_room(tmp_path, run_prefix, perf_events):
    perf = ["perf", "record", "-q", "-N", "-e", "cpu-clock:u", "--", "true"]

    def fits(prefix):
        return not subprocess.run(
            [*wide_node.WITHOUT_RIGHTS, *prefix, *perf],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (64 << 10,) * 2),
            cwd=tmp_path,
        ).returncode

    # Other processes of this user take and return its allowance of locked memory at any time.
    for _ in range(8):
        if fits(run_prefix):
            return
        if not (fits([]) and fits([])):
            pytest.skip("other processes of this user hold its allowance of locked memory")
    pytest.fail("perf record fits alone, but never beside the recorder")
