import pytest

from counterd.base.errors import CounterdError

EXPECTED = {"a": {"cycles": 1000, "instructions": 500}, "b": {"cycles": 30, "instructions": None}}


@pytest.mark.parametrize(
    "text",
    [
        "job,event,value\na,cycles,1000\na,instructions,500\nb,cycles,30\nb,instructions,\n",
        "Results\n\nEvent;Count;Job;error\ncycles;1e3;a;1\ninstructions;500;a;2\ncycles;30;b;1\n"
        "instructions;<not counted>;b;3\n",
        ",job,event,value\n0,a,cycles,1000\n1,a,instructions,500\n2,b,cycles,30\n3,b,instructions,\n",
        "job,group,event,value\na,1,cycles,1000\na,2,instructions,500\nb,1,cycles,30\n"
        "b,2,instructions,\n",
        "job,cpu,event,value\na,0,cycles,400\na,1,cycles,600\na,0,instructions,500\n"
        "b,0,cycles,30\nb,0,instructions,NA\n",
        "job,time,event,value\na,1,cycles,400\na,2,cycles,600\na,2,instructions,500\n"
        "b,1,cycles,30\nb,1,instructions,\n",
        "job,threads,cycles,instructions\na,4,1000,500\nb,8,30,\n",
        "benchmark  cycles  instructions\na  1000  500\nb  30  -\n",
        "event\ta\tb\ncycles\t1000\t30\ninstructions\t500\t\n",
    ],
)
def test_every_shape_gives_the_same_jobs(load, text):
    assert {job.job.info.name: job.counts for job in load(text)} == EXPECTED


def test_settings_and_repeats_tell_jobs_apart(load):
    text = (
        "machine,workload,threads,event,value\n"
        "zen4,cg,1,PAPI_TOT_CYC,1\nzen4,cg,1,time_ms,1500\nzen4,cg,2,PAPI_TOT_CYC,2\n"
        "zen4,cg,2,PAPI_TOT_CYC,3\n"
    )
    jobs = load(text)
    assert [(job.job.info.name, job.counts["PAPI_TOT_CYC"]) for job in jobs] == [
        ("cg/1", 1),
        ("cg/2 #1", 2),
        ("cg/2 #2", 3),
    ]
    assert (jobs[0].job.info.elapsed_s, jobs[0].job.facts["processor"]) == (1.5, {"name": "zen4"})


def test_a_first_row_without_a_number_is_not_taken_for_the_header(load):
    with pytest.raises(CounterdError, match=r"first row|line 2"):
        load("job,event,value\na,cycles,#DIV/0!\na,instructions,12\nb,cycles,7\n")


def test_a_table_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr("counterd.inputs.importing.table.MAX_ROWS", 1)
    with pytest.raises(CounterdError, match="more than 1 rows"):
        load("job,cycles\na,1\nb,2\n")


def test_a_job_with_one_row_keeps_its_name(load):
    jobs = load("code,event,value\na,cycles,1\nb,cycles,2\n")
    assert [job.job.info.name for job in jobs] == ["a", "b"]


@pytest.mark.parametrize(
    "text", ["job,event,value\na,cycles,1\na,instructions,12 M\n", "job,cycles\na,1\nb,12 M\n"]
)
def test_a_bad_number_is_named(load, text):
    with pytest.raises(CounterdError, match=r"line 3: .*'12 M'"):
        load(text)
