import gzip
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterd.base.errors import CounterdError
from counterd.collectors.formats import result, source
from counterd.inputs.importing import jobs
from counterd.inputs.importing.files import UnknownFormat

CSV = "1.000000000,CPU0,12.50,msec,task-clock,125,100.00,0.9,CPUs utilized\n"
SEEDS = [
    "# started on Sat Jan  2 10:01:03 2027\n Performance counter stats for 'a b' (3 runs):\n"
    "S0  2   1,234.50 msec task-clock  # 1.0 CPUs\nS0  2  1,000      cycles  ( +- 1.0% ) (50.00%)\n"
    "   TopdownL1 (cpu_core)  #  60.5 %  tma_retiring\n 2.5 +- 0.1 seconds time elapsed\n",
    "#  time  counts unit events\n 1.000000000  1,000  cycles\n 2.000000000 <not counted>  x\n",
    "#  time  retiring  backend bound\n 1.000000000  10.0%  70.0%\n 2.000000000  10.0%  70.0%\n",
    CSV + CSV.replace("1.0", "2.0", 1) + "2.000000000,CPU0,,,,,5.0,%  tma_retiring\n",
    "core,cpus,retiring,backend bound,\nS0-C0,1,10.0,70.0,\n",
    "1,n/a,cycles\n2,ns,duration_time\n",
    '{"interval" : 1.000000000, "cpu" : "0", "counter-value" : "7.000000", "unit" : "", '
    '"event" : "cycles", "event-runtime" : 9, "pcnt-running" : 90.00}\n',
    "CPU name:\tX\nRegion a, Group 1: B\n| Region Info | Core 0 |\n| RDTSC Runtime [s] | 1 |\n"
    "| Event | Counter | Core 0 |\n| INSTR | FIXC0 | 1 |\n"
    "| Metric | Core 0 |\n| Retiring [%] | 5 |\n",
    "TABLE,Region a,Group 1 Raw,B,1\nEvent,Counter,Core 0\n"
    "Runtime (RDTSC) [s],TSC,1\nINSTR,PMC0,1\n",
    "# GID|EventCount|CpuCount|Total runtime [s]|INSTR\n1 1 2 0.5 1.0 2.0\n",
    "# 4.8 on X [skl]\n1.5 C0 FE Frontend_Bound % Slots 20.0 [50.0%]\n"
    "2.5 C0 BE ...Memory % Slots 1\n",
    '1.5,C0,Retiring,20.0,% Slots,"a",,0.0,100.0,,Y\nArea,Node,C0,Description\nA,Retiring,0.1,\n',
    "job,time,cpu,event,value,unit\na,1,0,cycles,1,\na,2,0,cycles,2,%\na,2,0,elapsed_s,2,\n",
    "job,cycles,instructions\na,1,2\n",
    "event,a,b\ncycles,1,2\n",
]
ODDITIES = [*'\n\0",;|#%(){}-. \t\u00b2\u0663\x1f', "", "nan", "inf", "1e999", "-1", "0", "9" * 400]


@st.composite
def damaged(draw):
    words = re.findall(r"\w+|\W", draw(st.sampled_from(SEEDS)))
    for _ in range(draw(st.integers(1, 5))):
        at = draw(st.integers(0, len(words)))
        words[at : at + draw(st.integers(0, 3))] = [draw(st.sampled_from(ODDITIES + words))]
    return "".join(words) + draw(st.sampled_from(["", "", *SEEDS]))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_seeds_are_valid(load, seed):
    assert load(seed)[0].counts


@settings(max_examples=500)
@given(damaged() | st.binary(max_size=100))
def test_a_damaged_file_gives_jobs_or_one_line(load, content):
    try:
        imported = load(content)
    except CounterdError as error:
        assert "input.txt" in str(error) and "\n" not in str(error)
        return
    for job, counts, _ in imported:
        assert job.info.name
        assert list(job.tick_ends) == sorted(job.tick_ends)
        assert all(abs(value) < float("inf") for value in counts.values() if value)


@pytest.mark.parametrize(
    "content",
    ["", "hello\n", "size,seconds\n1,2\n", "10,foo\n", b"\x01\x02\x03\x04\0\0"],
)
def test_other_files_are_told_what_is_read(load, content):
    with pytest.raises(UnknownFormat, match=r"perf stat.*likwid-perfctr.*toplev.*table"):
        load(content)


def test_a_failed_perf_run_is_explained(load):
    with pytest.raises(CounterdError, match="no counts"):
        load(" Performance counter stats for 'a':\n\n")


def test_a_run_time_alone_is_a_job(load):
    ((job, counts, _),) = load(" Performance counter stats for 'a':\n 1.5 seconds time elapsed\n")
    assert (job.info.name, job.info.elapsed_s, counts) == ("a", 1.5, {})


def test_packed_files(load, tmp_path):
    path = tmp_path / "perf.csv.gz"
    path.write_bytes(gzip.compress(CSV.encode()))
    assert load(path)[0].counts == {"task-clock": 12.5}
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(CounterdError, match="cannot be unpacked"):
        load(path)


def test_a_file_past_the_limit_is_refused_unread(load, tmp_path):
    with (tmp_path / "huge").open("w") as file:
        file.truncate(source.MAX_BYTES + 1)
    with pytest.raises(CounterdError, match="larger than 2 GB"):
        load(tmp_path / "huge")


@pytest.mark.parametrize(
    ("module", "limit", "what"),
    [
        (result, "MAX_EVENTS", "events"),
        (result, "MAX_VALUES", "values"),
        (jobs, "MAX_JOBS", "jobs"),
    ],
)
def test_the_other_limits(load, monkeypatch, module, limit, what):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(CounterdError, match=f"more than 1 {what}"):
        load("1,,cycles,10,100.00\n1,,branches,10,100.00\n" * 2)
