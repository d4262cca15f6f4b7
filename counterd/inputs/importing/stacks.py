"""Other profilers' stacks, as a job."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import count

from counterd.collectors.formats.result import FormatError
from counterd.collectors.formats.stacks import Called, Stacks, read_perf_script
from counterd.collectors.stacks import ownership
from counterd.inputs.importing.jobs import ImportedJobs
from counterd.store import stacks as rows
from counterd.store.rows import JobInfo, TickEnd
from counterd.store.writer import storable

PERF_DATA = b"PERFILE2"


def add_perf_data(jobs: ImportedJobs) -> None:
    """Through the user's own perf, which knows where the programs' symbols are."""
    if not shutil.which("perf"):
        raise FormatError(
            "perf.data is read through perf; install it, or give `perf script`'s text"
        )
    command = ["perf", "script", "--no-inline", "-i", str(jobs.path.absolute())]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, errors="replace") as perf,
    ):
        stacks = read_perf_script(perf.stdout or ())
        if perf.wait():
            errors.seek(0)
            said = " ".join(errors.read(300).split())
            raise FormatError(f"perf cannot read it ({said}); give `perf script`'s text")
    add_job(stacks, "perf script", jobs)


def add_job(stacks: Stacks, tool: str, jobs: ImportedJobs) -> None:
    if not stacks:
        raise FormatError("it holds no samples; record for longer")
    content = hashlib.sha256(ascii(stacks).encode()).digest()
    writer = jobs.new(JobInfo(jobs.path.name, tool), tool, content)
    number = count(1).__next__
    modules, frames = defaultdict[str, int](number), defaultdict[Called, int](number)
    symbols = defaultdict[tuple[str, str | None, bool], int](number)
    nodes, samples = defaultdict[tuple[int, int], int](number), []
    for stack, weight in stacks.items():
        node = 0
        for called in stack:
            node = nodes[node, frames[called]]
        samples.append(rows.StackSampleRow(0, node, 0, 0, weight))
    lines = [
        rows.FrameLineRow(frame, 0, symbols[each.function, each.file, _is_own(each)], each.line)
        for each, frame in frames.items()
    ]
    native = [
        rows.FrameRow(n, modules[each.module], 0) for each, n in frames.items() if each.module
    ]
    writer.append("ticks", [TickEnd(0, 0)])
    writer.append(
        "modules", [rows.ModuleRow(n, storable(m), None, None) for m, n in modules.items()]
    )
    writer.append("symbols", [rows.SymbolRow(n, *key) for key, n in symbols.items()])
    writer.append("frames", native)
    writer.append("frame_lines", lines)
    writer.append("stacks", [rows.StackRow(n, *key) for key, n in nodes.items()])
    writer.append("stack_samples", samples)
    writer.set_fact(rows.NAMING, rows.Naming((), ()))
    writer.set_fact(rows.UNTIMED, True)


def _is_own(called: Called) -> bool:
    if called.module:
        is_installed = ownership.is_installed_by_name(called.module)
        return not is_installed and ownership.is_own_function(called.function)
    if not called.file or not ownership.is_own_source(called.file):
        return False
    # py-spy cuts a path down to its package's.
    is_in_a_package = "/" in called.file and called.file[0] != "/"
    return not (is_in_a_package or called.file.removesuffix(".py") in sys.stdlib_module_names)
