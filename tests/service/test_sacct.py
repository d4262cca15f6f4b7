"""sacct's output as a JOB. The files in slurm-22.05/ are one day of the guests' own Slurm."""

import csv
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import counterd
from counterd.base.errors import CounterdError
from counterd.inputs.sacct.table import read_accounting
from counterd.report.terminal import title

SAVED = Path(__file__).with_name("slurm-22.05")
GIB = 2**30
HEADER = "JobID|State|Elapsed|Timelimit|AllocCPUS|NNodes|NTasks|ReqMem|TotalCPU|MaxRSS"


def judged(tmp_path, *rows, header=HEADER):
    (path := tmp_path / "sacct.txt").write_text("\n".join([header, *rows, ""]))
    return counterd.classify_all(path)


def by_id(path):
    verdicts = counterd.classify_all(path)
    return {(v.request.allocation.spoken_id, v.request.allocation.state): v for v in verdicts}


def seconds(clock):
    return sum(float(part) * 60**place for place, part in enumerate(clock.split(":")[::-1]))


def test_cpu_efficiency_is_slurms_total_over_its_cpu_time():
    found = by_id(SAVED / "all.txt")
    with (SAVED / "all.txt").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="|") if None not in row]
    jobs = [row for row in rows if "." not in row["JobID"] and int(row["CPUTimeRAW"] or 0)]
    assert len(jobs) >= 7
    for row in jobs:
        efficiency = found[row["JobID"], row["State"].split()[0]].request.efficiency
        assert efficiency.cpus == pytest.approx(seconds(row["TotalCPU"]) / int(row["CPUTimeRAW"]))


def test_endings_names_and_attempts_are_slurms():
    found = by_id(SAVED / "all.txt")
    assert (found["3", "TIMEOUT"].ended, found["3", "TIMEOUT"].exit_code) == ("timeout", None)
    assert (found["4", "FAILED"].name, found["4", "FAILED"].exit_code) == ("fail|ed", 3)
    assert found["5", "OUT_OF_MEMORY"].ended == "out-of-memory"
    assert found["7", "CANCELLED"].ended == "cancelled"
    attempts = [found["8", state].request.allocation.attempt for state in ("REQUEUED", "COMPLETED")]
    assert attempts == [1, 2]
    assert [each.id for each in found["2", "COMPLETED"].findings] == ["unused-cpus"]
    assert found["2", "COMPLETED"].request.next.nodes == 1


def test_json_tells_the_same_as_text():
    text, document = by_id(SAVED / "all.txt"), by_id(SAVED / "jobs.json.gz")
    assert document.keys() == text.keys()
    for key, verdict in document.items():
        assert verdict.request.allocation._replace(started_at=0) == text[
            key
        ].request.allocation._replace(started_at=0)
        assert verdict.cpu_seconds == pytest.approx(text[key].cpu_seconds, abs=0.01)
        assert verdict.peak_memory == text[key].peak_memory


def test_the_json_of_slurm_24_keeps_a_requeued_attempt_and_its_idle_node(tmp_path):
    job = {
        "job_id": 3,
        "derived_exit_code": {},
        "state": {"current": ["PENDING", "REQUEUED"]},
        "time": {"elapsed": 42},
        "tres": {"allocated": [{"type": "node", "count": 2}]},
        "steps": [
            {"step": {"id": f"3.{name}", "name": name}, "nodes": {"count": count}}
            for name, count in (("batch", 1), ("extern", 2))
        ],
    }
    (tmp_path / "jobs.json").write_text(json.dumps({"jobs": [job]}))
    request = counterd.classify(tmp_path / "jobs.json").request
    assert (request.allocation.state, request.efficiency.nodes) == ("REQUEUED", 0.5)


@pytest.mark.parametrize("extern", ["extern", "ex+"])
def test_the_extern_step_touches_no_node(tmp_path, extern):
    (job,) = judged(
        tmp_path,
        "12345678|COMPLETED|01:00:00|02:00:00|8|2||8G|04:00:00|",
        "12345678.ba+|COMPLETED|01:00:00||4|1|1||04:00:00|1G",
        f"12345678.{extern}|COMPLETED|01:00:00||8|2|2||00:00.001|1M",
    )
    assert job.request.next.nodes == 1


@pytest.mark.parametrize("name", ["long.txt", "default.txt", "allocations.txt"])
def test_what_the_columns_do_not_tell_is_missing(name):
    whole, found = by_id(SAVED / "all.txt"), by_id(SAVED / name)
    assert len(found) >= 9
    for key, verdict in found.items():
        assert verdict.request.allocation.cpus == whole[key].request.allocation.cpus
        assert verdict.elapsed_s in (None, whole[key].elapsed_s)
        assert verdict.cpu_seconds is None and verdict.findings == ()


@pytest.mark.parametrize("memory", ["32G", "32768M", "16Gn", "4Gc", "4096Mc", "33554432K"])
def test_old_and_new_spellings_of_memory_agree(tmp_path, memory):
    (job,) = judged(
        tmp_path,
        f"9|COMPLETED|1-00:00:00|2-00:00:00|8|2||{memory}|4-00:00:00|",
        "9.batch|COMPLETED|1-00:00:00||4|1|1||00:01.500|10M",
        "9.0|COMPLETED|1-00:00:00||8|2|8||3-23:59:58|1G",
    )
    assert job.request.allocation.memory == 32 * GIB
    assert job.request.efficiency == (0.5, 0.25, None, 1.0, 0.5)
    assert job.request.next.memory == 5 * GIB


@pytest.mark.parametrize("rule", ["", "|" * 9, "|".join(["---"] * 10), "=" * 40])
def test_a_rule_between_a_job_and_its_steps_is_no_row(tmp_path, rule):
    rows = "9|COMPLETED|01:00:00||8|2||8G|58:00|", "9.batch|COMPLETED|01:00:00||4|1|1||58:00|2G"
    (job,) = judged(tmp_path, rule, rows[0], rule, rows[1], rule)
    assert (job.request.used.nodes, job.request.used.memory) == (1, 2 * GIB)


def test_a_wasteful_job_gets_findings_that_agree_with_its_next_request(tmp_path):
    (job,) = judged(
        tmp_path,
        "9|COMPLETED|01:00:00|10:00:00|8|1||64G|00:58:00|",
        "9.batch|COMPLETED|01:00:00||8|1|1||00:58:00|2G",
    )
    fixes = {each.id: each.fix for each in job.findings}
    assert "Ask for 1 CPU." in fixes["unused-cpus"] and "--mem=2600M" in fixes["unused-memory"]
    assert job.sections["Next time"] == ("`--cpus-per-task=1 --mem=2600M --time=2:00:00`",)


def test_a_job_that_used_its_request_keeps_it(tmp_path):
    (job,) = judged(
        tmp_path,
        "9|COMPLETED|01:00:00|01:30:00|8|1||8G|07:40:00|",
        "9.batch|COMPLETED|01:00:00||8|1|1||07:40:00|6G",
    )
    assert job.findings == ()
    assert job.sections["Next time"] == ("`--mem=8G --time=1:30:00`",)


def test_an_array_asks_for_its_largest_task_and_pending_tasks_are_left_out(tmp_path):
    small, large = judged(
        tmp_path,
        "5_1|COMPLETED|00:10:00|10:00:00|1|1||64G|00:10:00|",
        "5_1.batch|COMPLETED|00:10:00||1|1|1||00:10:00|1G",
        "5_2|COMPLETED|02:00:00|10:00:00|1|1||64G|02:00:00|",
        "5_2.batch|COMPLETED|02:00:00||1|1|1||02:00:00|8G",
        "5_[3-9%2]|PENDING|00:00:00|10:00:00|1|1||64G|00:00:00|",
    )
    assert small.request.next == large.request.next
    assert (small.request.next.memory, small.request.next.time_s) == (10 * GIB, 3 * 3600)
    assert "--mem=10G" in small.findings[0].fix


@pytest.mark.parametrize(("busy", "ids"), [(0, ["unused-gpu"]), (190, [])])
def test_idle_gpus_are_a_finding(tmp_path, busy, ids):
    (job,) = judged(
        tmp_path,
        "9|COMPLETED|01:00:00|cpu=1,gres/gpu=2,node=1|01:00:00|",
        f"9.batch|COMPLETED|01:00:00|cpu=1|01:00:00|gres/gpuutil={busy}",
        header="JobID|State|Elapsed|AllocTRES|TotalCPU|TRESUsageInTot",
    )
    assert job.request.efficiency.gpus == pytest.approx(busy / 200)
    assert [each.id for each in job.findings] == ids


@pytest.mark.parametrize(
    "text",
    [
        'jobid,state,elapsed,alloctres,totalcpu\n9,COMPLETED,10:00,"cpu=4,mem=1G",10:00\nTotal,,,,',
        '"JobID";"State";"Elapsed";"NCPUS";"TotalCPU"\n"9";"COMPLETED";"10:00";"4";"10:00"',
        "JobID | State | Elapsed | NCPUS | TotalCPU\n9 | COMPLETED | 10:00 | 4 | 10:00",
    ],
)
def test_a_table_that_was_saved_again_reads_the_same(tmp_path, text):
    (job,) = judged(tmp_path, header=text)
    assert (job.request.allocation.job, job.request.efficiency.cpus) == ("9", 0.25)


def test_only_pending_jobs_are_an_error(tmp_path):
    with pytest.raises(CounterdError, match="no job that has started"):
        judged(tmp_path, "9|PENDING|00:00:00|10:00|1|1||1G|00:00:00|")


def test_json_that_is_cut_short_is_an_error(tmp_path):
    document = json.dumps({"meta": "sacct", "jobs": [{"job_id": 1}, {"job_id": 2}]})
    (tmp_path / "cut.json").write_text(document[:-8])
    with pytest.raises(CounterdError, match="cut short"):
        read_accounting(tmp_path / "cut.json")


@given(st.integers(1, 9), st.text("0123456789:-.KGcne+ _[", max_size=12))
def test_any_cell_gives_a_verdict(tmp_path_factory, column, cell):
    cells = "9|COMPLETED|01:00:00|10:00:00|8|1|1|64G|00:58:00|1G".split("|")  # noqa: SIM905
    cells[column] = cell
    (job,) = judged(tmp_path_factory.mktemp("cell"), "|".join(cells))
    assert "nan" not in str(job) and json.dumps(job.to_dict(), allow_nan=False)


@pytest.mark.parametrize("mark", [",", ".", " ", "'", "\N{NARROW NO-BREAK SPACE}"])
def test_thousands_separators_change_nothing(tmp_path, mark):
    header = "JobID|User|ElapsedRaw|TimelimitRaw|AllocCPUS|NTasks|ReqMem|TotalCPU|MaxRSS"
    rows = [
        "12|ann|60|10|1||1G|00:30.000|",
        "12.345||60||1|1||00:30.000|1.024G",
        "12_345|ann|60|10|1||1G|00:30.000|",
        "4~242|bob|86~400|2~880|1~024||4~000|100-00:00:00|",
        "4242.batch||86~400||1~024|1||100-00:00:00|2~097~152",
        "1~234~567|bob|1~000|60|2||1G|10:00.000|",
    ]
    clean, grouped = (
        [v.request for v in judged(tmp_path, *(r.replace("~", m) for r in rows), header=header)]
        for m in ("", mark)
    )
    assert grouped == clean
    told = {request.allocation.spoken_id: request for request in grouped}
    assert told.keys() == {"12", "12_345", "4242", "1234567"}
    assert (told["4242"].allocation.cpus, told["4242"].used.time_s) == (1024, 86400)
    assert (told["4242"].used.memory, told["12"].used.memory) == (2 << 20, round(1.024 * GIB))


@pytest.mark.parametrize("date", ["01/03/2026 10:00", "1.3.2026", "1 Mar 2026", "46082.41667"])
def test_a_spreadsheets_date_is_refused(tmp_path, date):
    with pytest.raises(CounterdError, match=f"{date}. is no date"):
        judged(tmp_path, f"1|{date}|00:10:00|2", header="JobID|Start|Elapsed|AllocCPUS")


def test_what_a_failed_node_never_reported_is_not_unused(tmp_path):
    lost, _ = judged(
        tmp_path,
        "8|NODE_FAIL|01:00:00|02:00:00|8|1||8G|00:02.000|",
        "8.batch|CANCELLED|01:00:00||8|1|1||00:00:00|",
        "8.0|COMPLETED|00:00:02||8|1|1||00:02.000|1M",
        "9|COMPLETED|01:00:00|02:00:00|1|1||8G|01:00:00|",
    )
    assert lost.request.efficiency[:2] == (None, None) and lost.findings == ()
    assert counterd.fleet(tmp_path / "sacct.txt").unused_core_hours == 0


@pytest.mark.parametrize("state", ["CANCELLED", "PREEMPTED", "REQUEUED"])
def test_the_title_tells_why_slurm_stopped_a_job(tmp_path, state):
    (job,) = judged(tmp_path, f"9|{state}|01:00:00|02:00:00|1|1||8G|01:00:00|")
    assert title(job).endswith(state.lower())


def test_a_name_that_the_locale_cannot_spell_is_read(tmp_path, cli):
    judged(tmp_path, "9|COMPLETED|01:00:00|1|Zoë", header="JobID|State|Elapsed|NCPUS|JobName")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "1 CPU" in cli("classify", "sacct.txt", env=os.environ | ascii_only).stdout
    done = cli("classify", "--json", "sacct.txt", env=os.environ | ascii_only)
    assert json.loads(done.stdout)["jobs"][0]["name"] == "Zoë"
