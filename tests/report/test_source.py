"""Whose text may reach a page."""

import os
from pathlib import Path

import pytest

from counterd.report.source import excerpts

TEXT = "".join(f"line {number}\r\n" for number in range(1, 21))
NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="giving a file away needs root")


def stamp(path):
    return path.stat().st_size, path.stat().st_mtime_ns


@pytest.fixture
def source(tmp_path):
    (tmp_path / "job.db").touch()
    (tmp_path / "main.c").write_bytes(TEXT.encode())
    return tmp_path / "main.c"


def excerpt(path, as_run, lines=(2,)):
    (found,) = excerpts(
        [(str(path), n) for n in lines], {str(path): as_run}, path.parent / "job.db"
    )
    assert bool(found.lines) != bool(found.withheld)
    return found


def test_only_the_lines_around_the_hot_ones_are_taken(source):
    found = excerpt(source, stamp(source), [19, 2, 3, 900])
    assert list(found.lines.items()) == [(n, f"line {n}") for n in (*range(1, 7), *range(16, 21))]


def replace_by_link(path):
    path.symlink_to(path.rename(path.with_name("secret.c")))


def replace_by_pipe(path):
    path.unlink()
    os.mkfifo(path)


def lengthen_keeping_the_time(path):
    before = path.stat().st_mtime_ns
    path.write_text(TEXT * 2)
    os.utime(path, ns=(before, before))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda path: os.utime(path, (1, 1)), "it has changed"),
        (lengthen_keeping_the_time, "it has changed"),
        (Path.unlink, "cannot be read"),
        (replace_by_link, "not a regular file"),
        (replace_by_pipe, "not a regular file"),
        pytest.param(
            lambda path: os.chown(path, NOBODY, -1), "it is somebody else's", marks=as_root
        ),
        pytest.param(
            lambda path: os.chown(path.with_name("job.db"), NOBODY, -1),
            "the job file is",
            marks=as_root,
        ),
    ],
)
def test_a_file_that_is_not_regular_unchanged_and_ours_is_withheld(source, change, reason):
    as_run = stamp(source)
    change(source)
    assert reason in excerpt(source, as_run).withheld


@as_root
def test_a_job_file_that_the_service_wrote_is_trusted(source, monkeypatch):
    os.chown(source.with_name("job.db"), NOBODY, -1)
    monkeypatch.setattr("counterd.report.source.service_uid", lambda: NOBODY)
    assert excerpt(source, stamp(source)).lines[2] == "line 2"


def test_a_job_file_cannot_name_a_file_that_is_no_source(source):
    other = source.rename(source.with_name("passwords"))
    assert "not that of a source file" in excerpt(other, stamp(other)).withheld
    other.write_bytes(b"#!/usr/bin/python3\n\xff" + b"x" * 999)
    assert excerpt(other, stamp(other)).lines[2] == "\ufffd" + "x" * 239


def test_a_file_that_the_job_does_not_vouch_for_is_withheld(source):
    assert "by the end of the job" in excerpt(source, None).withheld
    assert "cannot be read" in excerpt(source.with_name("a\0.c"), (1, 1)).withheld
