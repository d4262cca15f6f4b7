"""What an output may replace, and who may read it."""

import os
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.base.errors import CounterdError
from counterd.base.escapes import spreadsheet_safe, without_spreadsheet_escapes
from counterd.base.file_kinds import CSV, JOB_FILE, JSON, PAGE, PARQUET, PDF, PNG, SVG
from counterd.base.outputs import check_output, files_named_in

SAMPLES = {
    JOB_FILE: b"SQLite format 3\0".ljust(68, b"\0") + b"cntd",
    PAGE: b"\n<!DOCTYPE html>",
    CSV: b"job,run\r\na,1\r\n",
    JSON: b'{"summary": []}',
    PARQUET: b"PAR1\0",
    PNG: b"\x89PNG\r\n",
    SVG: b'<?xml version="1.0"?><svg/>',
    PDF: b"%PDF-1.4",
}
FOREIGN = [b"int main(void) {}\n", b"SQLite format 3\0".ljust(100, b"\0"), b"\x7fELF\0"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = os.umask(0o022)
    yield
    os.umask(usual)


@pytest.mark.parametrize("kind", SAMPLES, ids=lambda kind: kind.name)
def test_only_an_empty_file_or_one_of_the_same_kind_is_replaced(tmp_path, kind):
    path = tmp_path / "out"
    for content in (b"", *SAMPLES.values(), *FOREIGN):
        path.write_bytes(content)
        if content in (b"", SAMPLES[kind]):
            check_output(path, kind)
        else:
            with pytest.raises(CounterdError, match="choose another name"):
                check_output(path, kind)


@pytest.mark.parametrize("output", ["in/a.csv", "in/../in/a.csv", "soft.csv", "hard.csv", "b.csv"])
def test_an_input_is_known_by_any_spelling_or_link(tmp_path, output):
    (tmp_path / "in").mkdir()
    for name in ("in/a.csv", "b.csv"):
        (tmp_path / name).write_text("a,b\n")
    (tmp_path / "soft.csv").symlink_to("in/a.csv")
    (tmp_path / "hard.csv").hardlink_to("in/a.csv")
    (tmp_path / "in/link").symlink_to("../b.csv")
    check_output(output, CSV)
    for inputs in (["in"], [tmp_path / "in/a.csv", "in/link"]):
        with pytest.raises(CounterdError, match="is an input"):
            check_output(output, CSV, inputs)


@pytest.mark.parametrize(
    "command",
    [["prog", "in.db"], ["prog", "--in=in.db"], ["sh", "-c", "prog <'in.db'|wc", "x" * 5000]],
)
def test_a_command_names_files_in_words_options_and_scripts(tmp_path, command):
    (tmp_path / "in.db").write_bytes(SAMPLES[JOB_FILE])
    check_output("in.db", JOB_FILE, files_named_in(["prog", ".", "main.db"]))
    with pytest.raises(CounterdError, match="is an input"):
        check_output("in.db", JOB_FILE, files_named_in(command))


def test_a_pipe_is_written_into_and_stays(tmp_path):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        check_output("pipe", CSV).write(b"a,b\n")
        assert reader.read() == b"a,b\n"
    assert (tmp_path / "pipe").is_fifo()
    with pytest.raises(CounterdError, match="not a plain file"):
        check_output("pipe", JOB_FILE)


def test_a_device_stays(tmp_path):
    try:
        os.mknod("null", stat.S_IFCHR | 0o600, os.makedev(1, 3))
        (tmp_path / "null").write_bytes(b"")
    except PermissionError:
        pytest.skip("devices cannot be made here")
    check_output("null", CSV).write(b"a,b\n")
    assert (tmp_path / "null").is_char_device()
    with pytest.raises(CounterdError, match="not a plain file"):
        check_output("null", JOB_FILE)


@pytest.mark.parametrize(
    ("path", "cause"), [(".", "is a folder"), ("no/a", "no folder"), ("x" * 300, "too long")]
)
def test_a_place_that_cannot_be_written_is_refused_at_once(path, cause):
    with pytest.raises(CounterdError, match=cause):
        check_output(path, CSV)


@pytest.mark.parametrize(
    ("source", "earlier", "expected"),
    [
        (0o644, None, 0o644),
        (0o600, None, 0o600),
        (0o640, None, 0o600),  # the output's group may be another
        (0o644, 0o600, 0o600),
        (0o644, 0o664, 0o664),
        (0o600, 0o644, 0o600),
    ],
)
@pytest.mark.parametrize("named", ["in", "in/job.db"])
def test_an_output_is_as_private_as_its_sources_and_its_predecessor(
    tmp_path, named, source, earlier, expected
):
    (tmp_path / "in").mkdir()
    for name, mode in (("in/job.db", source), ("out.csv", earlier)):
        if mode:
            (tmp_path / name).touch()
            (tmp_path / name).chmod(mode)
    check_output("out.csv", CSV, [named]).write(b"a,b\n")
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == expected


@given(st.text('=+-@;,\t\r\n "a1'))
def test_the_spreadsheet_escape_can_be_undone(text):
    assert without_spreadsheet_escapes(spreadsheet_safe(text)) == text


def test_a_redirected_stream_is_added_to_and_stays(tmp_path):
    with (tmp_path / "log").open("a") as log:
        print("before", file=log, flush=True)
        check_output(f"/dev/fd/{log.fileno()}", CSV).write(b"a,b\n")
        print("after", file=log)
    assert (tmp_path / "log").read_text() == "before\na,b\nafter\n"


def test_prose_with_commas_is_no_table(tmp_path):
    (tmp_path / "letter.txt").write_text("Dear Bob, see you soon, or later\n")
    with pytest.raises(CounterdError, match="not a CSV"):
        check_output("letter.txt", CSV)


def test_a_source_in_a_private_folder_is_private(tmp_path):
    (tmp_path / "own").mkdir(0o700)
    (tmp_path / "own/in.csv").touch()
    (tmp_path / "own/in.csv").chmod(0o644)
    assert check_output("out.csv", CSV, ["own/in.csv"]).is_private
    assert not check_output("own/out.csv", CSV, ["own/in.csv"]).is_private
