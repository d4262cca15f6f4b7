"""Python jobs lead to their own lines, with timer samples and without."""

import os
import sqlite3
from contextlib import closing

import pytest

import counterd
from tests.run.sandbox import forbid_perf_event

TWO_LINES = """
    import time, zlib
    data = bytes(range(256)) * 4000
    def interpreted():
        end = time.thread_time() + 0.06
        while time.thread_time() < end: [i * i for i in range(5000)]  # pure
    def native():
        end = time.thread_time() + 0.03
        while time.thread_time() < end: zlib.crc32(data)  # library
    for _ in range(12):
        interpreted()
        native()"""


def share_at(verdict, line):
    return sum(each.share for each in verdict.lines if each.line == line)


@pytest.mark.usefixtures("perf_events")
def test_each_line_has_its_own_split(program, recorded, marked):
    source, command = program("a.py", TWO_LINES)
    verdict = recorded(command)
    pure, library = verdict.lines[:2]
    assert (pure.line, library.line) == (marked(source, "# pure"), marked(source, "# library"))
    assert pure.share == pytest.approx(0.65, abs=0.2) and pure.file == str(source)
    assert pure.interpreter > 0.8


def test_lines_need_no_perf_event(program, recorded, marked):
    source, command = program("a.py", TWO_LINES)
    verdict = recorded(command, preexec_fn=forbid_perf_event())
    assert not verdict.hotspots
    assert share_at(verdict, marked(source, "# pure")) == pytest.approx(0.65, abs=0.25)
    assert share_at(verdict, marked(source, "# library")) > 0.1


@pytest.mark.usefixtures("perf_events")
@pytest.mark.parametrize("pool", ["ProcessPoolExecutor", "ThreadPoolExecutor"])
def test_workers_count_and_their_waiting_parent_does_not(program, recorded, marked, pool):
    source, command = program(
        "a.py",
        f"""
        import time
        from concurrent.futures import {pool}
        def work(seconds):
            while time.thread_time() < seconds: sum(range(9999))  # hot
        if __name__ == "__main__":
            with {pool}(2) as pool:
                list(pool.map(work, [0.6, 0.6]))""",
    )
    first = recorded(command).lines[0]
    assert (first.line, first.function) == (marked(source, "# hot"), "work") and first.share > 0.5


@pytest.mark.usefixtures("perf_events")
def test_time_in_the_kernel_goes_to_its_line(program, recorded, marked):
    source, command = program(
        "a.py",
        """
        import os, time
        while time.process_time() < 1.2:
            os.getrandom(1 << 22)  # hot
            sum(range(100_000))""",
    )
    first = recorded(command).lines[0]
    assert (first.line, first.label) == (marked(source, "# hot"), "kernel")


@pytest.mark.usefixtures("perf_events")
def test_a_line_whose_samples_explain_its_looks_gets_none_of_the_kernel(
    program, recorded, marked, tmp_path
):
    source, command = program(
        "a.py",
        """
        import os, time
        while time.process_time() < 1.2:
            for _ in range(100):
                os.getrandom(1 << 18)  # calls
                sum(range(10_000))  # computes""",
    )
    recorded(command)
    with closing(sqlite3.connect(tmp_path / "job.db")) as file, file:  # more than looks can show
        half = "(user_us + system_us) / 2"
        file.execute(f"UPDATE usage SET user_us = {half}, system_us = {half}")
        file.execute("DELETE FROM facts WHERE key = 'verdict'")
    verdict = counterd.classify(tmp_path / "job.db")
    assert share_at(verdict, marked(source, "# computes")) < 0.54
    assert share_at(verdict, marked(source, "# calls")) > 0.35


@pytest.mark.usefixtures("perf_events")
@pytest.mark.parametrize(
    ("body", "is_the_cost"), [("os.getrandom(1 << 18)", False), ("x = 1", True)]
)
def test_a_cpu_clock_gets_the_kernel_only_if_it_takes_it(
    program, recorded, marked, body, is_the_cost
):
    source, command = program(
        "a.py",
        f"""
        import os, time
        while time.process_time() < 1:  # clock
            {body}
            for _ in range(0 if {is_the_cost} else 3000): pass""",
    )
    verdict = recorded(
        command, preexec_fn=lambda: os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    )
    share = share_at(verdict, marked(source, "# clock"))
    assert share > 0.5 if is_the_cost else share < 0.1


@pytest.mark.usefixtures("perf_events")
def test_numba_is_named(program, recorded, marked):
    source, command = program(
        "a.py",
        """
        import numba, time
        @numba.njit
        def settle(x):
            for _ in range(10**7): x = x / 1.0001 + 1
            return x
        settle(1.0)
        end = time.process_time() + 2.5
        while time.process_time() < end: settle(1.0)  # hot""",
    )
    verdict = recorded(command, "--sample-rate", 100)
    assert verdict.hotspots[0].function == "settle"
    assert verdict.lines[0].line == marked(source, "# hot")


def test_no_share_comes_from_a_few_samples(program, recorded):
    verdict = recorded(program("a.py", "sum(range(3_000_000))")[1], "--sample-rate", 20)
    assert not verdict.hotspots and not verdict.interpreter
