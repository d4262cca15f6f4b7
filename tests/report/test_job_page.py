import json
import os
import random
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from counterd.base.errors import CounterdError
from counterd.classifiers.core import gpu_dwarfs, metrics
from counterd.cli.commands import report
from counterd.cli.main import main
from counterd.collectors.gpu.roofline import rates
from counterd.report.coverage import MEANINGS
from counterd.report.described import describe_files
from counterd.report.job_plots import timeline
from counterd.report.write import default_page, write_report
from counterd.store.service import Part
from counterd.studies.fleet.summary import fleet
from counterd.studies.fleet.view import write_fleet_report
from tests.report.browsing import HOSTILE, visit
from tests.report.stories import ALONE, ASLEEP, CROWDED, write

RATES = {"cycles": 3e9, "instructions": 2e9, "PAPI_FP_OPS": 4e9, "cache-misses": 2e9 / 64}
CALIBRATED = {
    "processor": {"name": "Intel(R) Xeon(R) Gold 6140"},
    "calibration": {
        "version": 1,
        "processor": "",
        "model": "",
        "measured_at": 0,
        "memory_latency_ns": 90,
        "caches": [],
        "remarks": [],
        "traits": [],
        "references": [],
        "threads": 4,
        "peak_gflops": {"one_thread": 50, "all_threads": 200},
        "bandwidth_gbs": {"one_thread": 10, "all_threads": 30},
    },
}


def headings(path):
    return re.findall("<h2>(.*?)</h2>", path.read_text())


def test_the_browser_would_show_a_request(browser, tmp_path):
    (tmp_path / "leaky.html").write_text(HOSTILE)
    tab, requests = visit(browser, tmp_path / "leaky.html")
    assert (tmp_path / "x.png").as_uri() in requests
    assert tab.title() == "ran"


@pytest.mark.parametrize("kind", ["one job", "several", "fleet"])
def test_in_chromium_a_page_asks_for_nothing_and_names_stay_text(browser, tmp_path, kind):
    names = dict.fromkeys(("command", "user", "host"), HOSTILE)
    job = write(tmp_path / "a/<b>.db", HOSTILE, [ALONE] * 5 + [CROWDED] * 5, rates=RATES, **names)
    write(tmp_path / "a/other.db", "w" * 5000, **names)
    page = tmp_path / "page.html"
    if kind == "fleet":
        write_fleet_report(fleet(job.parent), page)
    else:
        write_report(job if kind == "one job" else job.parent, page)
    tab, requests = visit(browser, page)
    assert requests == []
    assert tab.title().endswith("counterd")
    assert tab.locator("iframe, a, img:not([src^='data:'])").count() == 0
    assert tab.locator("script").count() == (2 if kind == "fleet" else 0)  # its own, and its data
    assert HOSTILE[: 39 if kind == "fleet" else None] in tab.inner_text("main")
    assert tab.locator(".summary").first.bounding_box()["y"] < 300
    widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert widths
    assert all(widths)
    for width in (1060, 400):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_a_real_recording_has_every_part_that_needs_no_pmu(cli, kernels, perf_events, tmp_path):
    cli("run", "-q", "-o", "job.db", "--", kernels, "horner", "1", "0.6")
    done = json.loads(cli("report", "job.db", "--json").stdout)
    assert (done["page"], done["jobs"][0]["name"]) == ("job.html", "kernels")
    found = headings(tmp_path / "job.html")
    assert {"Timeline", "Where the time went", "What it resembles", "What was measured"} < {*found}
    assert "Roofline" not in found
    assert "<td>horner</td>" in (tmp_path / "job.html").read_text()


def test_the_curves_tell_the_story(tmp_path):
    path = write(tmp_path / "a.db", ticks=[ALONE, CROWDED, ASLEEP], tick_s=10, rates=RATES)
    curves = describe_files([path])[0].detail.curves
    assert curves["user"] == ([0, 10, 20, 30], [1, 0.5, 0])
    assert curves["waiting"].values == curves["others"].values == [0, 0.5, 0]
    assert curves["ipc"].values == pytest.approx([2 / 3] * 3)


def test_a_roofline_needs_flops_and_bytes(tmp_path):
    both = write(tmp_path / "a.db", rates=RATES, facts=CALIBRATED)
    one = write(tmp_path / "b.db", rates=dict(list(RATES.items())[:3]), facts=CALIBRATED)
    (found,), none = (job.detail.rooflines for job in describe_files([both, one]))
    assert found.points[0][1:] == pytest.approx((4, 2))
    assert (found.roofs, none) == ([(1, 50, 10), (4, 200, 30)], [])
    write_report(both, tmp_path / "a.html")
    assert "Roofline" in headings(tmp_path / "a.html")


def test_a_gpu_kernels_rates_count_a_fused_operation_twice():
    given = {
        ("gpu__time_duration.sum", "ns"): 1e6,
        ("smsp__sass_thread_inst_executed_op_ffma_pred_on.sum.per_cycle_elapsed", ""): 100,
        ("smsp__sass_thread_inst_executed_op_fadd_pred_on.sum.per_cycle_elapsed", ""): 50,
        ("sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained", ""): 4000,
        ("smsp__cycles_elapsed.avg.per_second", "hz"): 1e9,
        ("sm__cycles_elapsed.avg.per_second", "hz"): 1e9,
    }
    assert rates(given) is None
    assert rates(given | {("dram__bytes.sum", "byte"): 5e7}) == (1e-3, 250e9, 50e9, 8e12, None)


def test_ranks_get_one_page_with_the_stragglers_timeline(tmp_path, monkeypatch):
    for rank, busy in enumerate([3, 10, 3]):
        ticks, part = [ALONE] * busy + [ASLEEP] * (10 - busy), Part("7", "rank", rank, 4)
        write(tmp_path / f"ranks/{rank}.db", ticks=ticks, facts={"part": part})
    monkeypatch.setattr(report, "_FEW_FILES", 2)
    page = tmp_path / "ranks.html"
    arguments = ["report", str(tmp_path / "ranks")]
    assert not CliRunner().invoke(main, [*arguments, "-o", str(page)]).exit_code
    assert headings(page)[:2] == ["Ranks", "Timeline of rank 1 on node"]
    assert "none of these figures: rank 3" in page.read_text()

    monkeypatch.setattr(report, "_FEW_JOBS", 0)
    assert "By user" in CliRunner().invoke(main, arguments).output


def test_a_day_of_restless_ticks_gives_a_small_page(tmp_path):
    chance = random.Random(0)
    ticks = [(0.5 * chance.random(), 0.5 * chance.random()) for _ in range(8640)]
    write_report(write(tmp_path / "a.db", ticks=ticks, tick_s=10, rates=RATES), tmp_path / "a.html")
    assert (tmp_path / "a.html").stat().st_size < 1e6


@pytest.mark.parametrize("ticks", [[], [ALONE], [ASLEEP] * 2])
def test_a_job_that_was_cut_short_at_once_has_a_page(tmp_path, ticks):
    path = write(tmp_path / "a.db", ticks=ticks, tick_s=0.001, finished=False, elapsed_s=None)
    write_report(path, tmp_path / "a.html")
    assert "cut short" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cpu/text_topdown.txt", {"Each job", "Top-down"}),
        ("cpu/text_interval_multiplexed_1.txt", {"Timeline", "What was measured"}),
        ("cpu/text_no_grouping_with_prompt.txt", {"Instruction mix"}),
        ("cpu/likwid_csv_knl_4threads.csv", {"What was measured"}),
        ("gpu/ncu_raw_2025.3_auto_3kernels.csv", {"GPU kernels", "What it resembles"}),
        ("gpu/nvprof_metrics_poly_syrk.csv", {"GPU kernels", "Roofline"}),
    ],
)
def test_other_tools_files_show_what_they_hold(corpus, tmp_path, name, expected):
    write_report(corpus / "formats" / name, tmp_path / "a.html")
    assert expected <= set(headings(tmp_path / "a.html"))
    assert "Where the time went" not in headings(tmp_path / "a.html")


def test_every_metric_is_explained():
    gpu = [f"gpu_{name}" for name in gpu_dwarfs.FEATURES]
    assert not {*metrics.SHARES, *metrics._RATIOS, *gpu} - MEANINGS.keys()


def test_a_damaged_file_among_others_is_named_on_the_page(tmp_path):
    write(tmp_path / "a/good.db", ticks=[ALONE])
    (tmp_path / "a" / os.fsdecode(b"bad\xff.db")).write_text("no")
    told = []
    assert len(write_report(tmp_path / "a", tmp_path / "a.html", skipped=told.append)) == 1
    assert "bad" in told[0]
    assert headings(tmp_path / "a.html")[-1] == "1 file could not be read"


def test_nothing_but_a_page_is_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = write(tmp_path / "job.db", ticks=[ALONE])
    with pytest.raises(CounterdError, match=r"job\.html"):
        write_report(job, job)
    write_report(job, default_page([job]))
    assert default_page([job]) == Path("job.html")
    Path("job.html").write_text("mine")
    with pytest.raises(CounterdError, match="-o"):
        default_page([job])


@pytest.mark.parametrize(
    ("limit_mib", "ended", "said", "top_mib"),
    [
        (None, "exit", [], 53),
        (100, "exit", ["limit, 100 MiB"], 115),
        (1024, "exit", ["the limit, 1 GiB, is far above"], 53),
        (1024, "out-of-memory", ["limit, 1 GiB", "killed for want of memory"], 1178),
    ],
)
def test_the_memory_chart_marks_the_limit_and_a_kill(tmp_path, limit_mib, ended, said, top_mib):
    path = write(tmp_path / "a.db", memory_limit=limit_mib and limit_mib << 20, ended=ended)
    detail = describe_files([path])[0].detail
    (axes,) = (
        a for a in timeline(detail.judgement, detail.curves).axes if a.get_ylabel() == "memory"
    )
    assert axes.get_legend_handles_labels()[1] == said
    assert round(axes.get_ylim()[1] / 2**20) == top_mib
