import csv
import io
import json
import shutil
import subprocess

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd import CounterdError, classify_all
from counterd.base.escapes import spreadsheet_safe
from counterd.inputs.merging import import_files
from counterd.inputs.tables.files import read_table
from counterd.store.files import JobFile
from counterd.studies.export.study import export
from tests.report.stories import tell

FORMULA = '=HYPERLINK("x";"y")'
COUNTS = {FORMULA: {"cycles": 4 * 10**9, "instructions": 9 * 10**9}, "b": {"@cycles": 7}}
VIEWS = "SELECT name FROM sqlite_master WHERE type = 'view'"


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    with (folder / "table.csv").open("w") as file:
        rows = [(job, *pair) for job, counts in COUNTS.items() for pair in counts.items()]
        csv.writer(file).writerows([("job", "event", "value"), *rows])
    import_files(folder / "table.csv", folder / "jobs.db")
    return folder / "jobs.db"


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_the_summary_in_each_format(jobs, tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    assert export(jobs, path) == 2
    if suffix == "json":
        frame = pd.DataFrame(json.loads(path.read_text())["summary"])
    else:
        frame = getattr(pd, f"read_{suffix}")(path)
    mark = "'" if suffix == "csv" else ""
    assert list(frame["job"]) == [mark + FORMULA, "b"]
    assert (frame["ipc"][0], frame["cycles"][0], frame[f"{mark}@cycles"][1]) == (2.25, 4e9, 7)
    assert frame[["ipc", "cycles", "elapsed_s"]].iloc[1].isna().all()


@given(st.text("=+-@;,\t\r\n \"'a1"))
def test_no_cell_starts_a_formula_whatever_the_separator(text):
    line = io.StringIO()
    csv.writer(line).writerow(["a", spreadsheet_safe(text)])
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(line.getvalue(), newline=""), delimiter=separator)
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row)


def test_negative_numbers_stay_numbers(tmp_path):
    with JobFile.create(tmp_path / "job.db") as store:
        tell(store, exit_code=-9)
    export(tmp_path / "job.db", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["exit_code"][0] == -9


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_exports_can_be_read_again(jobs, tmp_path, suffix):
    export(jobs, path := tmp_path / f"counts.{suffix}", table="counts")
    assert classify_all(path)[0].counts == COUNTS[FORMULA]
    export(jobs, path := tmp_path / f"summary.{suffix}")
    table = read_table(path)
    assert (list(table["job"]), table["ipc"].iloc[0]) == ([FORMULA, "b"], 2.25)


@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_an_export_that_is_cut_short_is_refused(jobs, tmp_path, suffix):
    export(jobs, path := tmp_path / f"out.{suffix}")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(CounterdError, match="cut short or damaged"):
        read_table(path)


@pytest.mark.parametrize("table", ["summary", "counts"])
def test_an_export_among_its_job_files_adds_no_job(jobs, tmp_path, table):
    (tmp_path / "week").mkdir()
    shutil.copy(jobs, tmp_path / "week")
    export(tmp_path, tmp_path / "out.csv", table=table)
    assert len(classify_all(tmp_path)) == len(classify_all(tmp_path / "out.csv")) == 2


def test_inputs_and_earlier_exports_survive_a_mistake(jobs, tmp_path):
    for path in (jobs, jobs.with_name("table.csv")):
        with pytest.raises(CounterdError, match="would be lost"):
            export(path, path, format="csv")
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(CounterdError, match=r"no table .*choose from: summary.*counter_values"):
        export(jobs, tmp_path / "out.csv", table="jobs; DROP TABLE jobs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
    with pytest.raises(CounterdError, match=r"\.parquet"):
        export(jobs, tmp_path / "out.xlsx")


def test_every_view_exports_what_the_sqlite3_shell_shows(cli, tmp_path):
    if not shutil.which("sqlite3"):
        pytest.skip("the sqlite3 shell is not installed")

    def shell(query):
        command = ["sqlite3", "-readonly", "-json", tmp_path / "job.db", query]
        return json.loads(subprocess.check_output(command) or "[]")

    cli("run", "-q", "-o", "job.db", "--", "sh", "-c", "head -c 30000000 /dev/zero | sha256sum")
    assert shell("SELECT * FROM usage_by_time")
    for view in (row["name"] for row in shell(VIEWS)):
        shown = pd.DataFrame(shell(f"SELECT * FROM {view}"))
        assert export(tmp_path / "job.db", tmp_path / "view.parquet", table=view) == len(shown)
        exported = pd.read_parquet(tmp_path / "view.parquet")
        for column in shown.select_dtypes("number").columns.drop("job", errors="ignore"):
            assert exported[column].sum() == pytest.approx(shown[column].sum()), (view, column)
    phases = json.loads(cli("export", "job.db", "--table", "phases", "--json").stdout)["phases"]
    assert (phases[0]["job"], phases[0]["start_s"]) == ("sh", 0)
