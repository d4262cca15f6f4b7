"""From events under any tool's names to metrics and labels."""

import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.classifiers.core.evidence import Bandwidth, Observation
from counterd.classifiers.core.signals import parse_name
from counterd.inputs.importing.files import import_file
from counterd.store.counters import EventRow, Reading
from counterd.store.facts import PROCESSOR
from counterd.store.rows import JobInfo, TickEnd
from counterd.store.writer import Store
from counterd.verdict.counters import Counters

G = 1e9
XEON = "Intel(R) Xeon(R) Gold 6140"


def job_of(*ticks, processor=None, unit=""):
    writer = Store(Path("test")).add_job(JobInfo("test", "table", elapsed_s=len(ticks)))
    writer.append("events", [EventRow(group, 0, name, unit) for group, name in enumerate(ticks[0])])
    for tick, values in enumerate(ticks):
        writer.append("ticks", [TickEnd(tick, (tick + 1) * 10**6)])
        rows = [Reading(group, tick, None, None, v) for group, v in enumerate(values.values())]
        writer.append("readings", rows)
    if processor:
        writer.set_fact(PROCESSOR, {"name": processor})
    return Counters(writer.job())


def program(ipc, fills=0.05, waits=0.02, mispredicts=0.1):
    """Rates are per 1,000 instructions."""
    rates = {"cache-misses": fills, "LLC-load-misses": waits, "branch-misses": mispredicts}
    return {"cycles": G / ipc, "instructions": G} | {name: r * 1e6 for name, r in rates.items()}


@pytest.mark.parametrize(
    ("name", "parsed"),
    [
        ("cycles:uH", ("cycles", "", "user")),
        ("cpu_atom/cache-misses/u", ("cache_misses", "cpu_atom", "user")),
        ("cpu_core/cycles:u/", ("cycles", "cpu_core", "user")),
        ("cpu/instructions/k", ("instructions", "", "kernel")),
        ("PAPI-TOT-CYC", ("papi_tot_cyc", "", "all")),
        ("skx::MEM_LOAD_RETIRED:L3_MISS", ("mem_load_retired_l3_miss", "", "all")),
        ("uncore_imc/cas_count_read/", ("cas_count_read", "", "all")),
    ],
)
def test_names_lose_their_spelling(name, parsed):
    assert parse_name(name) == parsed


@pytest.mark.parametrize(
    "names",
    [
        ("cycles:u", "instructions:u", "branch-load-misses"),
        ("PAPI_TOT_CYC", "PAPI_TOT_INS", "PAPI_BR_MSP"),
        ("CPU_CLK_UNHALTED_CORE", "INSTR_RETIRED_ANY", "BR_MISP_RETIRED_ALL_BRANCHES"),
        ("ls_not_halted_cyc", "ex_ret_instr", "ex_ret_brn_misp"),
        ("CPU_CYCLES", "INST_RETIRED", "BR_MIS_PRED_RETIRED"),
    ],
)
def test_every_vocabulary_gives_the_same_metrics(names):
    metrics = job_of(dict(zip(names, (2 * G, G, 4e6), strict=True))).metrics
    assert (metrics["ipc"].value, metrics["branch_mpki"].value) == (0.5, 4)


def test_modes_are_never_compared():
    assert "ipc" not in job_of({"cycles": G, "instructions:u": G}).metrics


@pytest.mark.parametrize(
    ("events", "label"),
    [
        (program(3.2), "compute"),
        (program(0.7), "compute"),  # slow, but not for want of data
        (program(3.0, fills=10), "compute"),
        (program(0.2, fills=30, waits=28), "memory-latency"),
        (program(0.6, fills=40, waits=3), "memory-bandwidth"),
        (program(0.8) | {"l2_rqsts.miss": 4e7}, "cache"),
        (program(1.1, mispredicts=25), "branch"),
    ],
)
def test_labels_without_top_down(events, label):
    assert job_of(events, processor=XEON).diagnosis().label == label


@pytest.mark.parametrize(
    ("shares", "label"),
    [
        ({"Retiring": 80, "Backend_Bound": 10, "Frontend_Bound": 8}, "compute"),
        ({"Backend_Bound": 70, "Backend_Bound.Memory_Bound": 5}, "compute"),
        ({"tma_backend_bound": 75, "tma_memory_bound": 65}, "memory"),
        ({"Memory_Bound": 60, "L2_Bound": 45, "DRAM_Bound": 2}, "cache"),
        ({"Memory_Bound": 60, "MEM_Bandwidth": 70, "MEM_Latency": 9}, "memory-bandwidth"),
        ({"frontend bound": 55, "backend bound": 15, "retiring": 25}, "frontend"),
        ({"Speculation": 40, "Front End": 30, "Back End": 10, "Retiring": 20}, "branch"),
    ],
)
def test_labels_from_top_down_shares(shares, label):
    diagnosis = job_of(shares, shares, unit="%").diagnosis()
    assert diagnosis.label == label
    assert (diagnosis.confidence >= 0.8) == (label != "memory")  # which does not tell the level


def test_cache_misses_mean_what_the_vendor_means():
    events = {"cycles": 3 * G, "instructions": G, "cache-misses": 3e7}
    intel, amd, unknown = (job_of(events, processor=p) for p in (XEON, "AMD Ryzen 7", None))
    assert intel.metrics["llc_fills_pki"].value == amd.metrics["l2_fills_pki"].value == 30
    assert "llc_fills_pki" not in amd.metrics
    assert unknown.diagnosis().confidence < 0.9 * intel.diagnosis().confidence


def test_back_end_stalls_without_misses_give_only_a_guess():
    shares = {"Backend_Bound": 75, "Retiring": 15, "Frontend_Bound": 5}
    diagnosis = job_of(shares, shares, unit="%").diagnosis()
    assert diagnosis.confidence <= 0.5
    assert Observation.NO_CACHE_MISSES_COUNTED in diagnosis.evidence


@pytest.mark.parametrize(
    "events",
    [
        program(0.2, fills=30) | {"instructions": 2.0**64},
        program(0.2, fills=30) | {"cycles": -5},
        program(0.2, fills=30) | {"cycles": 0},
        program(500),
        {"Retiring": 0.9, "Backend_Bound": 0.9, "Frontend_Bound": 0.3},
        {"Retiring": 27, "Bad_Speculation": 1327, "Backend_Bound": -1325},
    ],
)
def test_impossible_values_feed_no_label(events):
    diagnosis = job_of(events).diagnosis()
    assert diagnosis.label == "unknown"
    assert diagnosis.evidence[0] is Observation.TOO_MANY_IMPOSSIBLE_COUNTS


NAMES = [*program(1), "slots", "topdown-retiring", "topdown-be-bound", "task-clock", "ipc"]
NAMES += ["cpu_atom/cycles/", "Memory_Bound", "branches", "CAS_COUNT_RD", "CAS_COUNT_WR"]


@given(st.dictionaries(st.sampled_from(NAMES), st.floats() | st.floats(0, 1e11), min_size=1))
def test_any_numbers_give_finite_metrics(events):
    counters = job_of(events)
    diagnosis = counters.diagnosis()
    assert diagnosis is None or 0 <= diagnosis.confidence <= 1
    assert all(0 <= metric.value < math.inf for metric in counters.metrics.values())
    assert counters.counts.keys() == events.keys()


def test_any_range_of_a_long_job_has_its_own_diagnosis():
    counters = job_of(*[program(3.2)] * 1001, *[program(0.2, 30, 28)] * 502, processor=XEON)
    assert counters.diagnosis(10, 990).label == "compute"
    assert (
        counters.diagnosis(1100, 1101).label == counters.diagnosis(1010).label == "memory-latency"
    )
    assert counters.signals(1, 1503)["instructions"] == pytest.approx(1502 * G)
    assert counters.series("ipc")[::1502] == pytest.approx([3.2, 0.2])


def test_an_imported_gap_is_not_scaled_up():
    assert job_of({"cycles": G}, {"cycles": None}, {"cycles": G}).counts["cycles"] == 2 * G


def imported(path):
    store = Store(path)
    import_file(path, store)
    return Counters(store.jobs()[0])


def test_knights_landing_runs_get_sensible_verdicts(corpus):
    paths = sorted((corpus / "formats/knl_likwid").glob("*.csv"))
    diagnoses = {path.stem: imported(path).diagnosis() for path in paths}
    for name, diagnosis in diagnoses.items():
        assert "MCDRAM" in [e.memory for e in diagnosis.evidence if isinstance(e, Bandwidth)], name
        if name.startswith("basic-2048"):  # columns of a large matrix, one element a line
            assert diagnosis.label == "memory-latency", name
        if name.startswith(("blas-2048", "blocked-2048-16")):
            assert diagnosis.label == "compute", name
    assert diagnoses["basic-128-128-15"].label == "unknown"  # its counters wrapped


def test_perf_s_scaling_of_hybrid_cores_is_undone(corpus):
    signals = imported(corpus / "formats/cpu/text_hybrid_dots_1.txt").signals()
    assert signals["cycles"] == pytest.approx(4.96e9, rel=0.01)  # the printed two add up to 8.6e9
