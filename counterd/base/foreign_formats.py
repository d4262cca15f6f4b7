"""Formats that people bring and counterd does not read, each with the way out."""

import re

_SAVE = "save it as CSV"
_UNPACK = "unpack it, or pack it with gzip"
_FOLD = "convert it to folded stacks"
_FORMATS = (
    (rb"PK\x03\x04.*(xl/|\[Content_Types])", f"an Excel workbook; {_SAVE}"),
    (rb"PK\x03\x04.*opendocument", f"an OpenDocument file; {_SAVE}"),
    (rb"\xd0\xcf\x11\xe0", f"an Excel workbook; {_SAVE}"),
    (rb"PK\x03\x04", "a zip archive; unpack it"),
    (rb"\x1f\x8b", "packed with gzip; end its name in .gz"),
    (rb"BZh\d1AY", f"packed with bzip2; {_UNPACK}"),
    (rb"\xfd7zXZ", f"packed with xz; {_UNPACK}"),
    (rb"\x28\xb5\x2f\xfd", f"packed with zstd; {_UNPACK}"),
    (rb".{257}ustar", "a tar archive, as Score-P's profiles are too; give a table or a job file"),
    (rb"ARROW1", f"an Arrow table; {_SAVE}"),
    (rb"\x89HDF", f"an HDF5 file; {_SAVE}"),
    (rb"\x93NUMPY", f"a NumPy array; {_SAVE}"),
    (rb"%PDF-", "a PDF document; give the figures as CSV"),
    (rb"\x7fELF", "a program; record it with `counterd run -- PROGRAM`"),
    (rb"gmon\x01", "gprof's gmon.out; record the program with `counterd run`"),
    (rb"# callgrind format|version: 1\ncreator: callgrind", f"a Callgrind profile; {_FOLD}"),
    (rb"[{\xfb][)\xa9]\x03", "a cProfile file; record the program with `counterd run`"),
    (rb"NVIDIA Tegra Profiler", "an Nsight Systems report; use `counterd run --gpu trace`"),
    (rb'\s*\{.*"traceEvents"', f"a Chrome trace; {_FOLD}"),
    (rb'\s*\{\s*"parameters".*"measurements"', "Extra-P's JSON; give its text format"),
    (rb"# To display the perf\.data header", "the text of `perf report`; give perf.data itself"),
    (
        rb"(\s*(real|user|sys)\s+\d[\dms.,]*){3,}\s*$",
        "from a shell's `time`; use `/usr/bin/time -v`",
    ),
    (rb"# ?Entity +[A-Z]", "the output of `dcgmi dmon`; record the job with `counterd run`"),
)


def foreign_format(head: bytes) -> str | None:
    """By a file's first bytes. It completes "it is ..."."""
    return next((said for start, said in _FORMATS if re.match(start, head[:4096], re.DOTALL)), None)
