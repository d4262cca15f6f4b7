"""Our offsets, line tables and symbols, against each Python's own."""

import json
import os
import shutil
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.collectors.python.builds import build_of
from counterd.collectors.python.codes import Source
from counterd.collectors.python.exports import Exports
from counterd.collectors.python.layouts import BY_MINOR_VERSION
from tests.python.running import code_of


def build_in(job):
    job.held()
    builds = ((build_of(job.pid, mapping), mapping) for mapping in code_of(job.pid))
    return next((build, mapping) for build, mapping in builds if build)


def fields_of(minor):
    """C expressions for the numbers of a Layout, in the order of `numbers_of`."""
    frame = "_PyInterpreterFrame" if minor >= 11 else "PyFrameObject"
    current = "current_frame" if minor >= 13 else "cframe" if minor >= 11 else "frame"
    if minor >= 11:
        in_frame = (
            "previous f_executable instr_ptr" if minor >= 13 else "previous f_code prev_instr"
        )
        more_in_thread = "native_thread_id datastack_chunk datastack_top"
        in_code = "co_qualname co_linetable ob_base.ob_size co_code_adaptive"
    else:
        in_frame, more_in_thread = "f_back f_code f_lasti", ""
        in_code = "co_name co_lnotab co_code" if minor == 9 else "co_name co_linetable co_code"
    members = [
        ("_PyRuntimeState", "interpreters.head"),
        ("PyInterpreterState", "next threads.head" if minor >= 11 else "next tstate_head"),
        ("PyThreadState", f"next {current} thread_id {more_in_thread}"),
        (frame, f"{in_frame} owner" if minor >= 12 else in_frame),
        ("PyObject", "ob_type"),
        ("PyCodeObject", f"co_flags co_firstlineno co_filename {in_code}"),
        ("_PyCFrame", "current_frame" if current == "cframe" else ""),
    ]
    offsets = [f"offsetof({kind}, {name})" for kind, names in members for name in names.split()]
    return [*offsets, "sizeof(PyASCIIObject)", "sizeof(PyCompactUnicodeObject)"]


def numbers_of(layout):
    offsets = [*layout[:3], *layout.thread.offsets, *layout.frame.offsets, *layout.code.offsets]
    optional = (layout.bytecode_at or None, layout.frame_in_cframe)
    return [*offsets, *(offset for offset in optional if offset is not None), *layout.text_at]


def test_offsets_are_those_of_the_headers(python, start, tmp_path):
    ask = "import sys, sysconfig; print(sys.version_info[1], sysconfig.get_path('include'))"
    minor, include = subprocess.check_output([python, "-c", ask], text=True).split()
    if not shutil.which("cc") or not Path(include, "Python.h").exists():
        pytest.skip("no C compiler, or no headers")
    names = ["runtime", "interp", "frame", "interpframe"]
    internal = [f"internal/pycore_{name}.h" for name in names]
    headers = [h for h in ["Python.h", "frameobject.h", *internal] if Path(include, h).exists()]
    layout = build_in(start(python, "HOLD"))[0].layout
    pairs = zip(fields_of(int(minor)), numbers_of(layout), strict=True)
    lines = [f"#include <{header}>" for header in ["stddef.h", *headers]]
    lines += [f'_Static_assert({field} == {number}, "{field}");' for field, number in pairs]
    folders = [f"-I{include}{below}" for below in ("", "/internal", "/internal/mimalloc")]
    command = ["cc", "-DPy_BUILD_CORE", "-fsyntax-only", "-w", *folders, "-xc", "-"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)


def test_lines_are_those_that_python_finds_in_its_own_library(python):
    ask = """if True:
        import argparse, asyncio.base_events, dis, json, sys
        codes = [compile(open(m.__file__).read(), "", "exec") for m in (argparse, asyncio.base_events)]
        for code in codes:
            codes += [inner for inner in code.co_consts if hasattr(inner, "co_code")]
        name = "co_linetable" if hasattr(code, "co_linetable") else "co_lnotab"
        lines = lambda code: [(at, line) for at, line in dis.findlinestarts(code) if line]
        print(json.dumps([sys.version_info[1], [(getattr(c, name).hex(), c.co_firstlineno, lines(c)) for c in codes]]))
    """
    minor, codes = json.loads(subprocess.check_output([python, "-c", ask]))
    assert len(codes) > 200
    for table, first_line, starts in codes:
        source = Source(
            "", "", BY_MINOR_VERSION[minor].decode_lines(bytes.fromhex(table), first_line)
        )
        assert [[at, source.frame_at(at).line] for at, _ in starts] == starts


@given(
    st.sampled_from(sorted(BY_MINOR_VERSION)),
    st.binary(),
    st.integers(-(2**31), 2**31 - 1),
    st.integers(0, 9999),
)
def test_a_torn_line_table_still_gives_a_line(minor, table, first_line, offset):
    runs = BY_MINOR_VERSION[minor].decode_lines(table, first_line)
    assert Source("", "", runs).frame_at(offset).line > 0


def test_the_loop_and_its_cold_part_are_where_the_symbol_table_has_them(python, start):
    build, mapping = build_in(start(python, "HOLD"))
    if not shutil.which("nm"):
        pytest.skip("no nm")
    listing = subprocess.run(["nm", "-S", mapping.path], capture_output=True, text=True).stdout
    names = ("_PyEval_EvalFrameDefault", "_PyEval_EvalFrameDefault.cold")
    rows = [words for words in map(str.split, listing.splitlines()) if words[-1] in names]
    if not rows:
        pytest.skip("it is stripped")
    parts = {int(start, 16): int(size, 16) for start, size, _, _ in rows}
    large = {start for start, size in parts.items() if size > 4096}
    assert large <= {part.start for part in build.loop} <= parts.keys()
    assert all(0 <= len(part) - parts[part.start] < 64 for part in build.loop)


@given(st.lists(st.tuples(st.integers(-2500, 1000), st.integers(0, 255)), max_size=40))
def test_a_damaged_file_raises_only_one_kind_of_error(changes):
    data = bytearray(Path(os.path.realpath(sys.executable)).read_bytes())
    for place, byte in changes:
        data[place] = byte
    with suppress(struct.error):
        exports = Exports(lambda offset, size: bytes(data[offset : offset + size]))
        exports.functions_at([exports.contents(exports.find("_start") or range(9)).count(0)])
