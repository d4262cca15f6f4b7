"""ncu's and nvprof's files: real ones with their expected values, and small ones of our own."""

import csv
import io
import json
import os
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.classifiers.core.gpu import kernel_limit
from counterd.collectors.formats import numerals
from counterd.collectors.gpu import ncu_output, nvprof_output
from counterd.collectors.gpu.signals import signals

SIGNALS = {
    "duration_ns": ("duration_ns", 1),
    "sm_pct": ("compute", 100),
    "memory_pct": ("memory", 100),
    "occupancy_pct": ("occupancy", 100),
    "l2_hit_pct": ("l2_hits", 100),
    "waves_per_sm": ("waves", 1),
    "memory_bytes_per_s": ("dram_bytes_per_s", 1),
    "shared_mem_config_bytes": ("carveout", 1),
}


def samples(corpus, kind):
    folder = corpus / "formats/gpu"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if re.match(kind, expected.get("format", "")):
            yield (folder / name).read_text(encoding="utf-8-sig"), expected


def test_real_ncu_files_give_their_values_and_nvidias_verdict(corpus):
    verdicts = 0
    for text, expected in samples(corpus, "ncu-(csv|text)"):
        assert ncu_output.recognises(text) and not nvprof_output.recognises(text)
        profiles = ncu_output.read(text.splitlines()).profiles
        assert len(profiles) == expected["launches"]
        for index, values in expected["values"].items():
            profile = profiles[int(index)]
            found = signals(profile.metrics)
            assert values["kernel_contains"] in profile.kernel.name
            for key in values.keys() & SIGNALS.keys():
                name, factor = SIGNALS[key]
                assert found[name] * factor == pytest.approx(values[key], rel=1e-6), key
            by_name = {name: value for (name, _), value in profile.metrics.items()}
            assert values.get("metrics", {}).items() <= by_name.items()
            if "nvidia_verdict" in values:
                assert kernel_limit(found).reason == values["nvidia_verdict"]
                verdicts += 1
    assert verdicts >= 11


def test_real_ncu_errors_name_their_cause(corpus):
    for text, expected in samples(corpus, "ncu-error"):
        assert ncu_output.recognises(text)
        with pytest.raises(ValueError, match=expected["error"].replace("no_k", "no k")):
            ncu_output.read(text.splitlines())


def test_real_nvprof_traces_give_their_launches(corpus):
    for text, expected in samples(corpus, "nvprof-csv-trace"):
        launches = [
            x for x in nvprof_output.read(text.splitlines()).launches if not x.kernel.is_copy
        ]
        assert len(launches) == expected["launches"]
        for index, values in expected["values"].items():
            kernel, _, _, duration_ns = launches[int(index)]
            assert values["kernel_contains"] in kernel.name and "[" not in kernel.name
            assert duration_ns == values["duration_ns"]
            assert all(list(getattr(kernel, x)) == values[x] for x in {"grid", "block"} & {*values})


def test_real_nvprof_metrics_give_their_means(corpus):
    for text, expected in samples(corpus, "nvprof-csv-metrics"):
        profiles = {
            x.kernel.name.split("(")[0]: x for x in nvprof_output.read(text.splitlines()).profiles
        }
        assert profiles.keys() == expected["values"].keys()
        for kernel, values in expected["values"].items():
            profile = profiles[kernel]
            assert (profile.launches, len(profile.metrics)) == (values["invocations"], 120)
            by_name = {name: value for (name, _), value in profile.metrics.items()}
            for name, mean in values["avg"].items():
                value, unit = mean if isinstance(mean, list) else (mean, "")
                assert by_name[name] == pytest.approx(value * (2**30 if unit == "GB/s" else 1))


def test_the_duration_that_nvprofs_throughputs_imply_is_that_of_its_trace(corpus):
    metrics, trace = (
        nvprof_output.read((corpus / "formats/gpu" / name).read_text().splitlines())
        for name in ("nvprof_metrics_poly_syrk.csv", "nvprof_trace_poly_syrk_ms.csv")
    )
    implied = signals(metrics.profiles[0].metrics)["duration_ns"]
    assert implied == pytest.approx(trace.launches[2].duration_ns, rel=0.05)


def printed_by(ncu, report, *options):
    command = [ncu, "--import", report, *options]
    return subprocess.check_output(command, text=True, env={**os.environ, "LC_ALL": "C"})


def test_the_label_is_that_of_the_real_ncus_own_rule(ncu, ncu_reports):
    phrases = {
        r"greater than 80.*Compute Workload": "saturated_compute",
        r"greater than 80.*Memory Workload": "saturated_memory",
        "Compute is more heavily": "compute",
        "Memory is more heavily": "memory",
        "well-balanced": "balanced",
        "indicate latency issues": "latency",
        "grid is too small": "small_grid",
    }
    for report in ncu_reports:
        text = printed_by(ncu, report, "--csv")
        (rule,) = (line for line in text.splitlines() if "SOLBottleneck" in line)
        (expected,) = (reason for phrase, reason in phrases.items() if re.search(phrase, rule))
        (profile,) = ncu_output.read(text.splitlines()).profiles
        assert kernel_limit(signals(profile.metrics)).reason == expected


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--page raw",
        "--print-summary per-kernel",
        "--csv --print-summary per-kernel --page raw",
        "--csv --print-metric-name label-name",
    ],
)
def test_every_page_of_the_real_ncu_gives_the_same_kernel(ncu, ncu_reports, options):
    (report,) = (path for path in ncu_reports if path.stem == "sobelFloat")
    text = printed_by(ncu, report, *options.split())
    assert ncu_output.recognises(text)
    ((kernel, metrics, launches, _),) = ncu_output.read(text.splitlines()).profiles
    assert kernel.name == "void Sobel<float>(uchar4 *, uchar4 *, int, int)"
    assert (kernel.grid, kernel.block, launches) == ((64, 64, 1), (16, 16, 1), 1)
    found = [signals(metrics)[name] for name in ("compute", "memory", "duration_ns")]
    assert found == pytest.approx([0.7767, 0.4636, 31872], rel=1e-3)


ROWS = [
    [
        "ID",
        "Process ID",
        "Kernel Name",
        "Section Name",
        "Metric Name",
        "Metric Unit",
        "Metric Value",
    ],
    ["0", "7", "add(int, int)", "S", "Duration", "ns", "628,032"],
    ["0", "7", "add(int, int)", "S", "Memory Throughput", "%", "85.25"],
    ["0", "7", "add(int, int)", "M", "Memory Throughput", "Gbyte/s", "1,020.50"],
    ["0", "7", "add(int, int)", "M", "L2 Hit Rate", "%", "n/a"],
]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(("group", "mark"), [(",", "."), (".", ","), ("\u202f", ","), ("", ".")])
def test_any_locale_separator_and_surrounding_output_give_the_same_values(separator, group, mark):
    local = str.maketrans({",": group, ".": mark})
    file = io.StringIO()
    file.write('A title with a " in it\n\n')
    rows = [
        [name.upper() for name in ROWS[0]],
        *([*x[:-1], x[-1].translate(local)] for x in ROWS[1:]),
    ]
    csv.writer(file, delimiter=separator).writerows([*rows, [""] * 7])
    (profile,) = ncu_output.read(file.getvalue().splitlines()).profiles
    assert signals(profile.metrics) == {
        "duration_ns": 628032,
        "memory": 0.8525,
        "dram_bytes_per_s": 1020.5e9,
    }


def test_a_row_that_is_cut_short_gives_no_wrong_value():
    lines = [",".join(f'"{cell}"' for cell in row) for row in ROWS[:3]]
    report = ncu_output.read([*lines[:2], lines[2][:-5]])
    assert signals(report.profiles[0].metrics) == {"duration_ns": 628032}
    assert "cut short" in report.problems[0]


def test_the_text_of_2021_is_read():
    text = """[9] app@127.0.0.1
  add(int, float *), 2021-Mar-01 19:10:59, Context 1, Stream 7
    Section: GPU Speed Of Light
    -------------------- --------------- ----------
    Memory [%]                         %      70.50
    Duration                     usecond       2.50
    SM [%]                             %      20.00
    -------------------- --------------- ----------
"""
    (profile,) = ncu_output.read(text.splitlines()).profiles
    assert profile.kernel.name == "add(int, float *)"
    assert signals(profile.metrics) == {"memory": 0.705, "compute": 0.2, "duration_ns": 2500}


def test_nvprofs_summary_and_its_metrics_by_launch_are_read():
    text = """"Type","Time(%)","Time","Calls","Avg","Min","Max","Name"
,%,ms,,us,us,us,
"GPU activities",90.0,9.0,100,90.000,80.0,99.0,"add(int)"
"GPU activities",10.0,1.0,1,1000.0,1000.0,1000.0,"[CUDA memcpy HtoD]"
"API calls",100.0,50.0,1,50000.0,50000.0,50000.0,"cudaMalloc"
"Device","Context","Stream","Kernel","Correlation_ID","issue_slot_utilization","dram_utilization"
,,,,,%,
"Tesla K40c (1)","1","7","scale(int)",113,12.5,"High (8)"
"""
    add, scale = nvprof_output.read(text.splitlines()).profiles
    assert (add.launches, signals(add.metrics)) == (100, {"duration_ns": 90000})
    assert signals(scale.metrics) == {"issue": 0.125, "dram": 0.75}


@given(st.integers(0, 10**12), st.sampled_from([",.", ".,", "'.", " ,"]))
def test_numbers_as_ncu_prints_them_come_back(hundredths, marks):
    printed = [f"{hundredths:,}", f"{hundredths / 100:,.2f}"]
    printed = [text.translate(str.maketrans(",.", marks)) for text in printed]
    mark = numerals.decimal_mark(printed, numerals.NO_FRACTIONS)
    assert [numerals.number(text, mark) for text in printed] == [hundredths, hundredths / 100]
    assert (
        numerals.number(printed[0], numerals.decimal_mark(printed[:1], numerals.NO_FRACTIONS))
        == hundredths
    )


@pytest.mark.parametrize("value", ["-1", "1e19", "1e308"])
def test_impossible_launch_sizes_are_missing(value):
    lines = [
        "ID,Process ID,Kernel Name,launch__registers_per_thread,launch__shared_mem_config_size",
        ",,,register/thread,Kbyte",
        f"0,1,k,{value},{value}",
    ]
    (profile,) = ncu_output.read(lines).profiles
    assert (profile.kernel.registers, profile.kernel.carveout_bytes) == (None, None)


def test_a_profile_past_the_limit_is_refused(cli, tmp_path):
    with (tmp_path / "huge.csv").open("w") as file:
        file.write("==PROF== Connected to process 1\n" * 100_000)
        file.truncate(257 << 20)
    assert "limit of 256 MiB" in cli("classify", "huge.csv", status=1).stderr
