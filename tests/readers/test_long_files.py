"""The bulk path must give what the line-by-line path gives, whatever interrupts the pattern."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.importing import (
    THREAD_LINES,
    busy,
    csv_line,
    json_line,
    text_line,
    thread_text_line,
)
from counterd.collectors.formats import perf, perf_bulk, source

EVENTS = ["cycles", "cycles:u", "r1b2", "r1b3", "instructions"]
SHARES = {
    csv_line: "{:16.9f},,,,,{:.1f},%  tma_retiring\n",
    text_line: "{:16.9f}       TopdownL1     #  {:8.1f} %  tma_retiring\n",
    json_line: '{{"interval" : {:.9f}, "metric-value" : "{:f}", '
    '"metric-unit" : "%  tma_retiring"}}\n',
}
FAULTS = ["log", "missing", "dropped", "swapped", "renamed", "restart", "cut", "glued"]


def _not_counted(value):
    return "<not counted>".rjust(18 * (" " in value[0]))


def interval_file(line, seed, faults, shares, cpus):
    rng, lines, end = random.Random(seed), [], 0.0
    for _ in range(150):
        fault = rng.choice(faults) if faults and rng.random() < 0.04 else None
        end = 0.1 if fault == "restart" else end + 0.1
        events = EVENTS[::-1] if fault == "swapped" else EVENTS
        rows = [
            line(end, cpu, event, rng.randrange(10 ** rng.randrange(1, 13)), 50)
            for event in events
            for cpu in (busy(cpus, rng) if line in THREAD_LINES else cpus)
        ]
        at = rng.randrange(len(rows))
        if fault == "log":
            rows.insert(at, "step 12 of 400, residual 1.25e-3\n")
        elif fault == "missing" and line in THREAD_LINES:
            rows[at] = re.sub(
                r'(?<=[",])\d+(\.0{6})?(?=,,\w|", "unit)|.{17}\d(?= {6}\w+\S* {9})',
                _not_counted,
                rows[at],
                count=1,
            )
        elif fault == "missing":
            rows[at] = line(end, cpus[at % len(cpus)], events[at // len(cpus)], 777, 50)
            rows[at] = rows[at].replace("777.000000", "777").replace("777", "<not counted>")
        elif fault == "dropped":
            del rows[at]
        elif fault == "renamed":
            rows[-1] = rows[-1].replace("instructions", "instructions:k")
        elif fault == "glued":
            rows[at] = "working..." + rows[at]
        elif fault == "cut":
            rows[at] = rows[at][: rng.randrange(24)] + "\n"
        lines += rows + ([SHARES[line].format(end, rng.uniform(0, 100))] if shares else [])
    return "".join(lines)


def contents(jobs):
    query = "SELECT event, tick, raw FROM counter_values WHERE job = ?1 ORDER BY 1, 2, 3"
    return [(list(job.tick_ends), list(job.query(query))) for job, _, _ in jobs]


@settings(max_examples=60)
@given(
    st.sampled_from(list(SHARES)),
    st.integers(0, 1000),
    st.lists(st.sampled_from(FAULTS), max_size=3),
    st.booleans(),
    st.sampled_from([[None], [9, 10]]),
)
def test_both_paths_agree(load, line, seed, faults, shares, cpus):
    text = interval_file(line, seed, faults, shares, cpus if line is csv_line else [None])
    check_both_paths(load, text, faults)


@settings(max_examples=25)
@given(
    st.sampled_from(THREAD_LINES),
    st.integers(0, 1000),
    st.lists(st.sampled_from(FAULTS), max_size=3),
)
def test_both_paths_agree_on_threads(load, line, seed, faults):
    header = "#    time    comm-pid    counts unit events\n" * (line is thread_text_line)
    check_both_paths(load, header + interval_file(line, seed, faults, False, [9, 10, 400]), faults)


def check_both_paths(load, text, faults):
    expected, in_bulk = contents(load(text)), []
    regular_start = perf_bulk.regular_start

    def watched(*arguments):
        regular = regular_start(*arguments)
        in_bulk.append(regular.length if regular else 0)
        return regular

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "_PIECE", 2000)
        patch.setattr(perf, "_BULK_CHARACTERS", 5000)
        patch.setattr(perf_bulk, "regular_start", watched)
        assert contents(load(text)) == expected
    if set(faults) <= {"log", "missing"}:
        assert sum(in_bulk) > 0.7 * len(text)


@pytest.mark.parametrize("line", list(SHARES))
def test_totals_of_a_file_above_the_bulk_size(load, line):
    rows = [line(n / 10, None, event, n * 1001, 25) for n in range(1, 8001) for event in EVENTS]
    ((job, counts, events),) = load("".join(rows))
    assert counts == dict.fromkeys(EVENTS, 1001 * 8000 * 8001 // 2)
    assert (len(job.tick_ends), job.info.elapsed_s) == (8000, 800)
    assert events["r1b2"].coverage == pytest.approx(0.25)
