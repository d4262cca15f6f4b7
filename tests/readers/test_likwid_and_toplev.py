import pytest

from counterd.base.errors import CounterdError

LIKWID_TEXT = """\
CPU name:\tSome Xeon
CPU type:\tIntel Skylake SP processor
| a table | of the program |
Region solve, Group 1: MEM
+-------------------+------------+------------+
|    Region Info    | HWThread 0 | HWThread 1 |
| RDTSC Runtime [s] |   1.000000 |   2.000000 |
|     call count    |          1 |          1 |

|       Event       | Counter | HWThread 0 | HWThread 1 |
| INSTR_RETIRED_ANY |  FIXC0  |         10 | 2.0000e+01 |
| INSTR_RETIRED_ANY |   PMC0  |         11 |         20 |
|   CAS_COUNT_RD    | MBOX0C0 |          3 |          0 |
|   CAS_COUNT_RD    | MBOX1C0 |          4 |          - |
|   CAS_COUNT_WR    | MBOX0C1 |          - |        nan |

|         Event          | Counter | Sum | Min | Max | Avg |
| INSTR_RETIRED_ANY STAT |  FIXC0  |  30 |  10 |  20 |  15 |

|        Metric       | HWThread 0 | HWThread 1 |
| Runtime (RDTSC) [s] |          1 |          2 |
|     Back End [%]    |         40 |         60 |
"""
LIKWID_CSV = """\
STRUCT,Info,3,
CPU name:,Some Xeon,,
CPU type:,Intel Skylake SP processor,,
TABLE,Region solve,Group 1 Raw,MEM,5
Region Info,HWThread 0,HWThread 1,
RDTSC Runtime [s],1.000000,2.000000,
Event,Counter,HWThread 0,HWThread 1
INSTR_RETIRED_ANY,FIXC0,10,20
INSTR_RETIRED_ANY,PMC0,11,20
CAS_COUNT_RD,MBOX0C0,3,0
CAS_COUNT_RD,MBOX1C0,4,-
CAS_COUNT_WR,MBOX0C1,-,nan
TABLE,Region solve,Group 1 Raw STAT,MEM,5
Event,Counter,Sum,Min,Max,Avg
INSTR_RETIRED_ANY STAT,FIXC0,30,10,20,15
TABLE,Region solve,Group 1 Metric,MEM,2
Metric,HWThread 0,HWThread 1,
Back End [%],40,60,
"""


@pytest.mark.parametrize("text", [LIKWID_TEXT, LIKWID_CSV, LIKWID_CSV.replace(",", ";")])
def test_likwid_sums_threads_and_channels_but_not_a_doubled_event(load, text):
    ((job, counts, _),) = load(text)
    assert counts == {
        "INSTR_RETIRED_ANY": 30,
        "CAS_COUNT_RD": 7,
        "Back End": 50,
        "CAS_COUNT_WR": None,
    }
    assert (job.info.name, job.info.elapsed_s, job.info.cpus) == ("solve", 2, 2)
    assert job.facts["processor"] == {"name": "Some Xeon", "type": "Intel Skylake SP processor"}


def test_each_likwid_group_is_a_job(load):
    jobs = load(LIKWID_TEXT + LIKWID_TEXT.replace("Group 1: MEM", "Group 2: L3"))
    assert [job.job.info.name for job in jobs] == ["solve MEM", "solve L3"]


def test_a_likwid_timeline(load):
    header = "# HWThreads: 0|1\n# GID|EventCount|CpuCount|Total runtime [s]|INSTR|CLK\n"
    ((job, counts, _),) = load(header + "1 2 2 0.5 1.0 2.0 30 40\noutput\n1 2 2 1.0 1 2 30 40\n")
    assert (counts, list(job.tick_ends)) == ({"INSTR": 6, "CLK": 140}, [0.5, 1])
    with pytest.raises(CounterdError, match="rates but no counts"):
        load(header.replace("EventCount", "MetricsCount"))


@pytest.mark.parametrize(
    "text",
    [
        "FE   Frontend_Bound  % Slots   20.0 <  [50.0%]\n\tThis category is 5 % of it\n"
        "BE/Mem   Backend_Bound.Memory_Bound  % Slots   60.0  <==\nInfo.Thread IPC Metric 0.17\n",
        "S0-C0 FE  Frontend_Bound:   20.00 +-  0.00 % Slots below\n"
        "S0-C0-T1BE/Mem  Backend_Bound.Memory_Bound:  60.00%\n",
        "1.000200000 C0 FE  Frontend_Bound  % Slots  10.0\n"
        "2.000200000 C0 FE  Frontend_Bound  % Slots  30.0\n"
        "2.000200000 C0 BE  Backend_Bound.Memory_Bound  % Slots  60.0\n"
        "SUMMARY     C0 FE  Frontend_Bound  % Slots  99.0\n",
        "FE   Frontend_Bound   10.0 ?   30.0 *  % Slots\n"
        "BE   Backend_Bound.Memory_Bound  50.0    70.0   % Slots\n",
        'C0;Frontend_Bound;20.0;% Slots;"a; b";;0.0;100.0;;\nC1;Frontend_Bound;90;%;;;0;100;;Y\n'
        "C0;Backend_Bound.Memory_Bound;60.0;% Slots;;;0.0;100.0;<==;\n",
        "Area,Node,C0,C1,Description,Sample,Stddev,Multiplex\nFE,Frontend_Bound,0.1,0.3,,,,\n"
        "BE/Mem,Backend_Bound.Memory_Bound,0.5,0.7,,,,\n",
    ],
)
def test_toplev_layouts(load, text):
    ((job, counts, _),) = load(f"# 4.8-full on Some Xeon [clx/skylake]\n{text}")
    assert counts == pytest.approx({"Frontend_Bound": 20, "Backend_Bound.Memory_Bound": 60})
    assert job.facts["processor"] == {"name": "Some Xeon", "type": "clx/skylake"}


def test_shares_that_toplev_left_out_do_not_inflate_the_mean(load):
    ((job, counts, _),) = load("C0 FE Frontend_Bound % Slots 60\nC1 BE Backend_Bound % Slots 70\n")
    assert counts == {"Frontend_Bound": 30, "Backend_Bound": 35}
    assert "lower bounds" in job.notes[0].text


def test_a_mean_does_not_hide_an_impossible_share(load):
    ((_, counts, _),) = load("C0 RET Retiring % Slots 150.0\nC1 RET Retiring % Slots 10.0\n")
    assert counts == {"Retiring": 150}
