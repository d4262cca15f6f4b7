"""What a sleeping job waits for, and from which line."""

import pytest

from counterd.collectors.processes import Scheduling
from counterd.collectors.stacks.looks import Sleeper, deciding
from counterd.collectors.stacks.reader import Stack
from counterd.collectors.waits import Wait
from counterd.report.terminal import verdict_text
from tests.run.sandbox import forbid_perf_event

WITH_AN_IDLE_POOL = """
    import os, socket, subprocess, threading, time
    from concurrent.futures import ThreadPoolExecutor
    pool = ThreadPoolExecutor(3)
    list(pool.map(time.sleep, [0.001] * 3))
    server = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(server.getsockname())
    client.settimeout(1)
    try: {}  # waits
    except TimeoutError: pass"""
WAITS = {
    "sleep": "time.sleep(1)",
    "socket": "client.recv(1)",
    "lock": "threading.Event().wait(1)",
    "child": "subprocess.run(['sleep', '1'])",
    "pipe": "os.popen('exec sleep 1').read()",
}


@pytest.mark.parametrize("kind", WAITS)
def test_the_kind_and_the_line(program, recorded, marked, kind):
    source, command = program("a.py", WITH_AN_IDLE_POOL.format(WAITS[kind]))
    verdict = recorded(command, preexec_fn=forbid_perf_event() if kind == "sleep" else None)
    wait, line = verdict.waits[0], marked(source, "# waits")
    assert (wait.kind, wait.line, verdict.lines[0].line) == (kind, line, line)
    assert wait.share > 0.4
    assert kind != "socket" or wait.target.startswith("127.0.0.1:")
    assert f"at a.py:{line}" in " ".join(verdict_text(verdict).split())


def test_a_compiled_programs_wait(program, recorded, marked):
    source, command = program(
        "a.c",
        """
        #include <unistd.h>
        int main(void) {
            for (int i = 0; i < 8; i++)
                usleep(100000);  // waits
            return 0;
        }""",
        "-O0",
        "-g",
    )
    first = recorded(command).lines[0]
    assert (first.line, first.function, first.label) == (marked(source, "waits"), "main", "idle")


def test_a_wait_does_not_count_while_a_thread_runs(program, recorded):
    _, command = program(
        "a.py",
        """
        import threading, time
        threading.Thread(target=time.sleep, args=[9], daemon=True).start()
        while time.process_time() < 0.5: sum(range(9999))""",
    )
    assert sum(wait.share for wait in recorded(command).waits) < 0.2


def test_a_wait_at_several_lines_is_put_on_none(program, recorded):
    verdict = recorded(program("a.py", "import time\ntime.sleep(0.6)\ntime.sleep(0.5)")[1])
    assert {(each.line, each.waits_for) for each in verdict.lines[:2]} == {
        (2, "sleep"),
        (3, "sleep"),
    }
    assert (verdict.waits[0].kind, verdict.waits[0].line) == ("sleep", None)


def sleeper(pid, tid, kind, *, own=True, run_ns=1, since=0):
    stack = Stack(f"{pid}/{tid}", ())
    return Sleeper((pid, tid), Wait(kind), stack, own, Scheduling(run_ns, 0, 1), since)


@pytest.mark.parametrize(
    ("sleepers", "kind", "stack"),
    [
        ([sleeper(1, 1, "lock"), sleeper(1, 2, "sleep")], "sleep", "1/2"),
        ([sleeper(1, 1, "child"), sleeper(1, 2, "sleep", run_ns=9)], "child", "1/1"),
        ([sleeper(1, 1, "child"), sleeper(2, 2, "socket")], "socket", "2/2"),
        ([sleeper(1, 1, "child"), sleeper(2, 2, "file", own=False)], "file", "1/1"),
        ([sleeper(1, 1, "sleep"), sleeper(2, 2, "pipe", run_ns=9, since=5)], "sleep", "1/1"),
        (
            [sleeper(1, 1, "lock"), sleeper(1, 2, "sleep"), sleeper(1, 3, "socket", run_ns=9)],
            "socket",
            "1/3",
        ),
        ([sleeper(1, 1, "lock"), sleeper(1, 2, "sleep"), sleeper(1, 3, "child")], "child", "1/3"),
    ],
    ids=["join", "heartbeat", "own child", "a tool's file", "pipeline", "busier", "beats beside"],
)
def test_which_thread_decides(sleepers, kind, stack):
    for order in (sleepers, sleepers[::-1]):
        found = deciding(order)
        assert (found.wait.kind, found.stack.program) == (kind, stack)
