import gzip
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.base.errors import CounterdError
from counterd.base.file_kinds import CSV
from counterd.base.outputs import check_output
from counterd.inputs.tables import files
from counterd.inputs.tables.columns import find_column, group_rows, numbers
from counterd.inputs.tables.files import read_table
from counterd.report.spreadsheet import save_csv


def read(text):
    return read_table("t.csv", text=text)


@pytest.mark.parametrize(
    "text",
    [
        "p,time\n1024,1234.5\n2,0.25\n",
        "p\ttime\n1024\t1234.5\n2\t0.25",
        "p;time\n1.024;1.234,5\n2;0,25\n",
        "p;time\n1 024;1'234,5\n2;0,25\n",
        'p,time\n"1,024","1,234.5"\n2,0.25\n',
        'p,time\n1024,"1234,5"\n2,"0,25"\n',
        "sep=;\np;time\n1024;1234.5\n2;0.25\n",
        "Runs on node 3, May\n\n P , Time \n1024, 1234.5\n\n,\n2, 2.5e-1\n",
        "Results,,\nRuns:,2,\np,time,\n1024,1234.5,\n2,0.25,\n",
        "p,time\n,(s)\n1024,1234.5\n2,0.25\nTotal,1234.75\n",
        "# p time\n1024   1234.5\n# again\n   2 0.25\n",
        "p,time\n1024,1234.5\np,time\n2,0.25\n",
        ",p,time\n0,1024,1234.5\n1,2,0.25\n",
        "Machine,zen5\nRuns,2\n\np,time\n1024,1234.5\n2,0.25\n",
        '"p\n","\ntime"\n1024,1234.5\n2,0.25\n',
        'A 5" disk\n"p","time"\n1024,1234.5\n2,0.25\n',
        "| p | time |\n|---|--:|\n| 1024 | 1234.5 |\n| 2 | 0.25 |\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    table = read(text)
    assert numbers(table, "p").tolist() == [1024, 2]
    assert numbers(table, "time").tolist() == [1234.5, 0.25]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("1.5\n2.25\n", "value"),
        ("Run time\n1,5\n2,25\n", "Run time"),
        ("Node 3, May\n\nt\n(us)\n1,5\n2,25\n", "t"),
        ("t,\n1.5,\n2.25,\n", "t"),
    ],
)
def test_one_column(text, name):
    assert read(text).to_dict("list") == {name: [1.5, 2.25]}


def test_windows_files_and_gzip(tmp_path):
    path = tmp_path / "t.csv.gz"
    path.write_bytes(gzip.compress("p,name\r\n1,é\r\n".encode("utf-8-sig")))
    assert read_table(path).to_dict("list") == {"p": [1], "name": ["é"]}
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(CounterdError, match="cannot unpack"):
        read_table(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("p,t\n", "no rows"),
        ("p;t\n1;2\n2;1,234\n", "line 3: t is '1,234'.*thousands"),
        ("p;t\n1;2,5\n2;1.25\n", "'2,5' on line 2 but '1.25' on line 3"),
        ("1,5\n2,5\n", "line 1: '1,5' may be one number or two"),
        ("p,t\n1,2\n2,3,5\n3,4\n4,5\n", "line 3 has more cells"),
        ("p,t\n1,2,5\n2,3,5\n", "line 2 has more cells"),
        ("t,t\n1,2\n", "two columns are named 't'"),
        ("p,t\n1,2\n\n2,3 ms\n", "line 4: t is '3 ms'"),
        ("p,t\n1,2\n2,\n", "line 3: t is empty"),
        ("p,t\n1,2\n2,\N{ARABIC-INDIC DIGIT THREE}1\n", "line 3"),
        ("t\n#DIV/0!\n2.5\n", "line 2: t is '#DIV/0!'"),
        ("a,t\nx,#DIV/0!\ny,2\n", "line 2: t is '#DIV/0!'"),
        ("p,u\n1,2\n", "no column is named 't'; choose from: p, u"),
    ],
)
def test_problems_are_named(text, message):
    with pytest.raises(CounterdError, match=message):
        numbers(read(text), "t")


def test_names_in_an_unknown_encoding_stay_apart(tmp_path, caplog):
    (tmp_path / "t.csv").write_bytes(b"name,t\na\x81,1\na\x8d,2\n")
    assert read_table(tmp_path / "t.csv")["name"].nunique() == 2 and not caplog.records


def test_an_empty_file_gets_one_message(tmp_path, caplog):
    (tmp_path / "empty.csv").touch()
    with pytest.raises(CounterdError, match="the file is empty"):
        read_table(tmp_path / "empty.csv")
    assert not caplog.records


def test_missing_cells_and_groups():
    table = read("Kind,n,Time (s)\na,1,n/a\nb,1,2\na,1,3\n")
    assert find_column(table, "time_s") == "Time (s)"
    np.testing.assert_equal(numbers(table, "time s", missing=True), [np.nan, 2, 3])
    groups = group_rows(table, ["kind", "n"])
    assert {name: rows.tolist() for name, rows in groups.items()} == {"a/1": [0, 2], "b/1": [1]}


def test_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 100)
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"1\n" * 100))
    with pytest.raises(CounterdError, match="larger than the limit"):
        read_table(tmp_path / "t.gz")


@given(st.lists(st.floats(-1e18, 1e18), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_numbers_survive_exactly(values, separator):
    table = pd.DataFrame({"name": "a b", "t": [*values, 0.5]})
    text = table.to_csv(sep=separator, decimal="," if separator == ";" else ".", index=False)
    assert numbers(read(text), "t").tolist() == [*values, 0.5]


@given(st.text('12,;.\t" \na#-', max_size=30))
def test_any_text_gives_a_table_or_a_message(text):
    try:
        assert len(read(text)) > 0
    except CounterdError as error:
        assert str(error).startswith("t.csv: ")


def test_a_wrapped_header_keeps_the_line_numbers():
    table = read('p,"Time\n(s)"\n1,2.5\n2,3.5\n')
    assert table[find_column(table, "time_s")].to_dict() == {3: 2.5, 4: 3.5}


def test_a_first_row_that_starts_with_a_word_is_kept():
    assert read("p,t\nserial,9\n2,5\n4,3\n8,2\n")["t"].tolist() == [9, 5, 3, 2]


@pytest.mark.parametrize(("width", "rows"), [(1, 20_000_001), (1000, 40_001)])
def test_too_many_rows_or_cells_are_refused(width, rows):
    start = ",".join(f"c{i}" for i in range(width)) + "\n" + "1.5," * (width - 1) + "1.5"
    with pytest.raises(CounterdError, match="over the limit"):
        read(start + "\n" * rows)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("cell", ["zcat in.gz | wc -l", "cd x; ./a 1", "a, b", "a\tb", "x;1|2,3"])
def test_a_cell_may_hold_any_separator(separator, cell):
    table = pd.DataFrame({"command": [cell] * 3, "p": [1, 2, 4], "time": [4.5, 2.5, 1.5]})
    for each in (table, table.iloc[:, ::-1]):
        assert read(each.to_csv(sep=separator, index=False)).to_dict("list") == each.to_dict("list")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("id", ["812_100", "812_101"]),
        ("id", ["4242.10", "4242.20"]),
        ("case", ["0007", "0008"]),
        ("python", ["3.1", "3.10"]),
        ("python", ["3.10", "3.11"]),
        ("flag", ["NA", "null", "none"]),
    ],
)
def test_names_stay_as_they_are_written(name, cells):
    table = read(f"{name},t\n" + "".join(f"{cell},1\n" for cell in cells * 2))
    assert list(group_rows(table, [name])) == cells


def test_what_looks_like_a_name_is_a_number_where_one_is_needed():
    assert numbers(read("n,t\n1_000,1\n0007,2\n"), "n").tolist() == [1000, 7]


def test_durations():
    table = read("p|Elapsed\n1|1-02:03:04\n2|02:03:04\n4|3:04.5\n8|3m4,5s\n16|7\n")
    assert numbers(table, "elapsed").tolist() == [93784, 7384, 184.5, 184.5, 7]
    assert numbers(read("00:01:40\n00:01:41\n"), "value").tolist() == [100, 101]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_encodings(tmp_path, encoding):
    (tmp_path / "t.csv").write_text("fall,t\nSüd,1\nSäd,2\n", encoding=encoding, newline="\r\n")
    assert read_table(tmp_path / "t.csv").to_dict("list") == {"fall": ["Süd", "Säd"], "t": [1, 2]}


def test_round_thousands_between_tabs_are_asked_about():
    with pytest.raises(CounterdError, match="may be decimal or for thousands"):
        read("n\tt\n1.000\t12\n2.000\t24\n")
    assert read("n\tt\n1\t1.234\n2\t2.500\n")["t"].tolist() == [1.234, 2.5]


def test_a_sum_is_no_run_but_a_job_may_be_called_so():
    assert len(read("run,t\na,1\nb,2\nc,6\nSum,9\nMean,3\n")) == 3
    assert len(read("kernel,t\ncopy,1\nscale,2\ntriad,6\nsum,5\n")) == 4


@given(st.lists(st.text("-=+@a1 ;,|\"'ü", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_what_is_exported_is_read_back(tmp_path_factory, cells):
    cells = ["-O2", *(cell for cell in cells if not re.search(r"(^|;)'", cell))]
    table = pd.DataFrame({"flag": cells, "n": range(len(cells)), "time": 1.5})
    save_csv(table, check_output(path := tmp_path_factory.mktemp("export") / "t.csv", CSV))
    assert read_table(path).to_dict("list") == table.to_dict("list")
