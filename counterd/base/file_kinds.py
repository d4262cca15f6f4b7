"""The kinds of file that counterd writes, and how to tell each by its first bytes."""

import re
from collections.abc import Callable
from typing import NamedTuple

HEAD_BYTES = 65_536
SQLITE_MAGIC = b"SQLite format 3\0"
JOB_APPLICATION_ID = b"cntd"
_APPLICATION_ID_OFFSET = 68  # sqlite.org/fileformat
_CSV_HEADER = re.compile(rb"\w[\w.-]*(,\w[\w.-]*)+\r?\n")  # names as we write them, not prose


class FileKind(NamedTuple):
    name: str  # as in "it is not a job file"
    recognises: Callable[[bytes, str], bool]  # given a file's first bytes and its suffix
    may_be_input: bool = False  # such a file is read when its folder is named
    may_be_piped: bool = True


def _is_job_file(head: bytes, _suffix: str) -> bool:
    is_ours = head.startswith(JOB_APPLICATION_ID, _APPLICATION_ID_OFFSET)
    return head.startswith(SQLITE_MAGIC) and is_ours


def _is_page(head: bytes, _suffix: str) -> bool:
    return head.lstrip().lower().startswith((b"<!doctype html", b"<html"))


def _is_csv(head: bytes, suffix: str) -> bool:
    return b"\0" not in head and (suffix == ".csv" or bool(_CSV_HEADER.match(head)))


def _is_json(head: bytes, suffix: str) -> bool:
    return head.lstrip().startswith((b"{", b"[") if suffix == ".json" else b'{"')


def _is_folded(head: bytes, suffix: str) -> bool:
    """Other text can end in a number too, so it takes our suffix or a stack of several frames."""
    lines = head.split(b"\n")[:-1]
    is_stacks = suffix == ".folded" or b";" in head
    return is_stacks and bool(lines) and all(line.rpartition(b" ")[2].isdigit() for line in lines)


def _is_svg(head: bytes, _suffix: str) -> bool:
    return head.lstrip().startswith(b"<") and b"<svg" in head


JOB_FILE = FileKind("a job file", _is_job_file, may_be_input=True, may_be_piped=False)
PAGE = FileKind("a web page", _is_page)
CSV = FileKind("a CSV table", _is_csv, may_be_input=True)
JSON = FileKind("a JSON document", _is_json, may_be_input=True)
PARQUET = FileKind("a Parquet table", lambda head, _: head.startswith(b"PAR1"))
FOLDED = FileKind("a file of folded stacks", _is_folded)
SPEEDSCOPE = FileKind("a speedscope file", lambda head, _: b"speedscope.app/file-format" in head)
PNG = FileKind("a PNG image", lambda head, _: head.startswith(b"\x89PNG"))
SVG = FileKind("an SVG image", _is_svg)
PDF = FileKind("a PDF document", lambda head, _: head.startswith(b"%PDF"))

PLOT_KINDS = {".png": PNG, ".svg": SVG, ".pdf": PDF, ".html": PAGE}
