"""A label claims only what the events show, and no figure that a tool printed goes unused."""

from pathlib import Path

import pytest

import counterd
from counterd.classifiers.core.counter_rules import classify_counters
from counterd.classifiers.core.metrics import Measured, Processor
from counterd.report.terminal import verdict_text

CASES = Path(__file__).with_name("cases")


def judged(name):
    return counterd.classify(CASES / f"{name}.txt")


def test_without_an_event_for_the_level_main_memory_is_not_named():
    verdict = judged("caches-called-main-memory")
    assert "caches or memory" in verdict_text(verdict) and verdict.confidence < 0.8
    assert "main memory" not in verdict_text(verdict)


@pytest.mark.parametrize("ipc", [0.1, 0.9, 1.3, 3.9])
def test_ipc_alone_is_unknown(ipc):
    assert classify_counters(Measured({"ipc": ipc}, []), Processor(4)).label == "unknown"


def test_flops_name_no_cause():
    assert judged("guess-names-main-memory").label == "unknown"


def test_an_idle_machine_is_idle():
    verdict = judged("idle-machine-called-memory")
    assert (verdict.label, verdict.cpus_used) == ("idle", None)


def test_single_precision_gives_a_rate():
    verdict = judged("likwid-single-precision")
    assert verdict.metrics["single_gflops"] == 8 and "8 GFLOP/s" in verdict_text(verdict).replace(
        ".0", ""
    )


def test_amds_last_level_counts_feed_the_label():
    verdict = judged("likwid-zen3-l3-unused")
    assert verdict.metrics["llc_fills_pki"] == 30 and verdict.label.startswith("memory")


def test_new_perfs_shares_and_miss_rates_are_read():
    verdict = judged("new-perf-arm-shares-dropped")
    assert verdict.metrics["backend_bound"] == pytest.approx(0.84)
    assert verdict.metrics["llc_mpki"] == pytest.approx(0.45)
    assert verdict.label.startswith("memory")


def test_likwids_own_rates_stand_in_for_events_that_no_table_explains(tmp_path):
    text = (CASES / "guess-names-main-memory.txt").read_text()
    rows = "| DP [MFLOP/s] | 2500 |\n| Memory bandwidth [MBytes/s] | 12000 |\n"
    rows += "| Power [W] | 120 |\n| Runtime"
    (tmp_path / "out.txt").write_text(text.replace("SSE_AVX", "NEW").replace("| Runtime", rows))
    metrics = counterd.classify(tmp_path / "out.txt").metrics
    assert (metrics["double_gflops"], metrics["dram_gb_s"]) == (2.5, 12)
    assert metrics["package_watts"] == 120
