"""Real programs with one fault get its finding, at its line, and their mended twins do not."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from counterd.report.terminal import verdict_fields, verdict_text
from counterd.report.wording.lines import line_sentences
from counterd.store.reader import read_jobs
from counterd.verdict.call_tree import CallTree
from counterd.verdict.parts import TimeShares

pytestmark = [
    pytest.mark.usefixtures("perf_events"),
    pytest.mark.skipif(os.uname().machine != "x86_64", reason="only x86-64 is decoded"),
]

IN_C = """
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <time.h>
    #include <unistd.h>
    volatile double sink;
    float x[2048], y[2048], grid[3000][3000];
    char text[1 << 16];
    int main(void) {{
        int null = open("/dev/null", O_WRONLY);
        memset(grid, 1, sizeof grid);
        for (int i = 0; i < 2048; i++) x[i] = i;
        while (clock() < CLOCKS_PER_SEC) {{
            {}  // hot
            __asm__ volatile("" : : "r"(x), "r"(y), "r"(grid), "r"(text) : "memory");
        }}
    }}"""
IN_PYTHON = """
import os, subprocess, time
import numpy as np
a, kept, end = np.ones(200_000), [], time.process_time() + 1
while time.process_time() < end:
    {}  # hot
"""
AXPY = "for (int r = 0; r < 999; r++) for (int i = 0; i < 2048; i++) y[i] = y[i] * 0.5f + x[i];"
SWEEP = "for (int i = 0; i < 3000; i++) for (int j = 0; j < 3000; j++) sink = grid[{}][{}];"
FRESH = "{ char *p = malloc(1 << 26); for (int i = 0; i < 1 << 26; i += 64) ((volatile char *)p)[i] = 1; free(p); }"
FAULTS = {
    "unoptimised": ("a.c", AXPY, "-O0"),
    "scalar": ("a.c", AXPY, "-O1"),
    "stride": ("a.c", SWEEP.format("j", "i"), "-O1"),
    "copying": ("a.c", "for (int i = 0; i < 999; i++) memmove(text, text + 1, 65000);", "-O2"),
    "small-io": ("a.c", "for (int i = 0; i < 9999; i++) sink = write(null, text, 8);", "-O2"),
    "allocation": ("a.c", FRESH, "-O2"),
    "interpreter": ("a.py", "for i in range(99_999): a[i] = a[i + 1] * 0.5 + 1"),
    "many-files": ("a.py", "for _ in range(99_999): open('f', 'w').close(); os.remove('f')"),
    "polling": ("a.py", "for i in range(999): os.path.exists('done')"),
}
HEALTHY = {
    "frame pointer": ("a.c", AXPY, "-O3", "-march=native", "-fno-omit-frame-pointer"),
    "vectors": ("a.c", AXPY, "-O3", "-march=native"),
    "rows": ("a.c", SWEEP.format("i", "j"), "-O1"),
    "arrays": ("a.py", "np.sin(a, out=a)"),
}


@pytest.fixture
def judged(program, recorded):
    def judge(name, body, *flags):
        text = (IN_C if name == "a.c" else IN_PYTHON).format(body)
        source, command = program(name, text, "-g", *flags)
        return source, recorded(command)

    return judge


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_found_at_its_line(judged, marked, kind):
    source, verdict = judged(*FAULTS[kind])
    found = {each.id: each for each in verdict.findings[:2]}
    assert (found[kind].file, found[kind].line) == (str(source), marked(source, " hot"))
    assert found[kind].fix in verdict.advice
    assert f"{source.name}:{found[kind].line} " in verdict_text(verdict).partition("Fix")[2]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_gets_none(judged, name):
    verdict = judged(*HEALTHY[name])[1]
    assert verdict.was_examined and not verdict.findings


def test_unoptimised_code_that_mostly_computes_addresses(judged):
    stencil = "grid[i][j] = grid[i - 1][j] + grid[i + 1][j] + grid[i][j - 1] - 3 * grid[i][j + 1];"
    loops = f"for (int i = 1; i < 99; i++) for (int j = 1; j < 2999; j++) {stencil}"
    assert judged("a.c", loops, "-O0")[1].findings[0].id == "unoptimised"


def test_recompiling_gets_facts_and_no_forecast(judged):
    verdict = judged(*FAULTS["scalar"])[1]
    assert verdict.vectors.scalar_share > 0.9 and verdict.vectors.width_available >= 128
    assert [each.gain_at_most for each in verdict.findings] == [None]


def test_a_line_in_an_openmp_region_is_called_from_its_directive(program, recorded, marked):
    source, command = program(
        "a.c",
        """
        int main(void) {
            double sum = 0;
            #pragma omp parallel for reduction(+:sum) num_threads(1)  // directive
            for (long i = 1; i < 200000000; i++) sum += 1.0 / i;  // hot
            return sum < 0;
        }""",
        "-g",
        "-O2",
        "-fopenmp",
    )
    (job,) = read_jobs(Path(recorded(command).path))
    tree = CallTree(job)
    lines = {tuple(frame.line for frame in tree.frames(stack)[-2:]) for stack in tree.chains}
    assert (marked(source, " directive"), marked(source, " hot")) in lines


def test_a_search_of_a_list(judged):
    body = "kept = kept or list(range(99_999)); [-i in kept for i in range(9)]"
    verdict = judged("a.py", body)[1]
    if not any(each.function == "long_richcompare" for each in verdict.hotspots):
        pytest.skip("this Python is stripped")
    assert "a set" in verdict.findings[0].fix


def test_functions_are_shown_where_the_lines_leave_most_of_the_time_out(judged):
    _, verdict = judged(*FAULTS["scalar"])
    minor = replace(verdict, lines=(verdict.lines[0]._replace(share=0.1),))
    assert "Functions" in dict(verdict_fields(minor)).keys() - dict(verdict_fields(verdict))


def test_a_job_with_too_few_samples_is_told_how_to_get_more(program, recorded):
    _, command = program("a.py", "import time\nwhile time.process_time() < 1.5: sum(range(99_999))")
    shown = dict(verdict_fields(recorded(command, "--sample-rate", "5")))
    assert "too few" in shown["Evidence"][0] and "--sample-rate" in shown["Measure next"][0]


def test_a_neighbour_does_not_hide_the_functions(judged):
    _, verdict = judged(*FAULTS["scalar"])
    starved = replace(verdict, time=TimeShares(0.1, 0.9, 0, 0))
    assert dict(verdict_fields(starved, verbose=True))["Functions"].startswith("main")


def test_a_call_into_a_python_library_is_named_and_is_no_loop_of_the_users(program, recorded):
    _, command = program(
        "a.py",
        """
        import difflib, time
        words = [str(n**7) for n in range(2000)]
        while time.process_time() < 0.7:
            difflib.get_close_matches("1234567890123456789", words)""",
    )
    verdict = recorded(command)
    assert verdict.lines[0].calls == "difflib: get_close_matches"
    assert "in `get_close_matches` of difflib" in line_sentences(verdict.lines)[0]
    assert "interpreter" not in [each.id for each in verdict.findings]


@pytest.mark.parametrize("pool", ["ThreadPoolExecutor", "ProcessPoolExecutor"])
def test_a_pools_work_goes_to_the_lines_that_wait_for_it(program, recorded, marked, pool):
    source, command = program(
        "a.py",
        f"""
        import concurrent.futures, hashlib, multiprocessing
        multiprocessing.set_start_method("spawn", force=True)
        if __name__ == "__main__":
            with concurrent.futures.{pool}(1) as pool:
                pool.submit(hashlib.pbkdf2_hmac, "sha512", b"a", b"b", 1_000_000).result()
                pool.submit(hashlib.pbkdf2_hmac, "sha512", b"a", b"b", 3_000_000).result()  # more""",
    )
    verdict = recorded(command)
    assert verdict.lines[0][:2] == (str(source), marked(source, " more"))
    assert verdict.lines[0].share < 0.9 and not verdict.findings


def test_code_that_a_library_wrote_is_not_the_users(program, recorded, marked):
    source, command = program(
        "a.py",
        """
        import dataclasses, time
        Point = dataclasses.make_dataclass("Point", "abcdefgh")
        while time.process_time() < 0.7:
            for _ in range(9999): Point(1, 2, 3, 4, 5, 6, 7, 8)  # hot""",
    )
    first = recorded(command).lines[0]
    assert first[:2] == (str(source), marked(source, " hot")) and first.share > 0.7
